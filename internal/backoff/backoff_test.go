package backoff_test

import (
	"math"
	"testing"
	"time"

	"github.com/actord/actord/internal/backoff"
)

func TestPausesDoubleUpToTheLimitAndStartAgainAfterASuccess(t *testing.T) {
	b := backoff.Backoff{First: time.Second, Limit: 5 * time.Second}
	for range 100 {
		for _, longest := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
			if pause := b.Next(); pause < longest/2 || pause > longest {
				t.Fatalf("paused for %v, and want from %v to %v", pause, longest/2, longest)
			}
		}
		b.Reset()
	}
}

func TestManyFailuresDoNotOverflow(t *testing.T) {
	for _, failures := range []int{63, 64, 65, 1 << 30} {
		if pause := backoff.Pause(time.Second, math.MaxInt64, failures); pause < math.MaxInt64/2 {
			t.Errorf("after %d failures it paused for %v", failures, pause)
		}
	}
}
