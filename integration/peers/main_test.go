package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(senderEnv) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// The trials check their own sums, so this shows that every peer does the same work.
func TestEveryTrialRunsOnEveryPeer(t *testing.T) {
	var out strings.Builder
	if err := run([]string{"--rounds", "1", "--scale", "0.005"}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, trial := range trials() {
		if label := trial.figures[0].label; !strings.Contains(out.String(), label) {
			t.Errorf("no row for %q in:\n%s", label, &out)
		}
	}
}
