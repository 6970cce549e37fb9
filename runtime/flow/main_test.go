package flow_test

import (
	"flag"
	"testing"

	"go.uber.org/goleak"

	"github.com/actord/actord/internal/race"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override these
	_ = flag.Set("rapid.checks", race.Choose("100", "20"))
	goleak.VerifyTestMain(m)
}
