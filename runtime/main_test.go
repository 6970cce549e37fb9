package runtime_test

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	goleak.VerifyTestMain(m)
}

// endless yields 0, 1, 2… for as long as it is asked.
func endless(yield func(int) bool) {
	for i := 0; yield(i); i++ { //nolint:revive // the condition is the work
	}
}
