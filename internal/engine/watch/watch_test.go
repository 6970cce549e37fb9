package watch

import (
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/feedback"
)

func TestBlockingIsToldFromComputing(t *testing.T) {
	const slice = 10 * time.Millisecond
	for name, c := range map[string]struct {
		cores              Cores
		wasBlocked, blocks bool
		patience           time.Duration
	}{
		"one of two calls sleeps":               {cores: Cores{Count: 2, Busy: 1, Calls: 2}, blocks: true},
		"one computes, beside an idle core":     {cores: Cores{Count: 2, Busy: 1, Calls: 1}},
		"both cores compute":                    {cores: Cores{Count: 2, Busy: 2, Calls: 2}, patience: slice},
		"spares already queue for the cores":    {cores: Cores{Count: 2, Busy: 5, Calls: 5}, patience: 4 * slice},
		"the idle core is a worker's breath":    {cores: Cores{Count: 2, Busy: 1, Calls: 1, Breathing: 1}, patience: slice},
		"a sleeper stays one beside computing":  {cores: Cores{Count: 2, Busy: 2, Calls: 3, Blocked: 1}, wasBlocked: true, blocks: true, patience: slice},
		"and its neighbour is not taken for it": {cores: Cores{Count: 2, Busy: 2, Calls: 3, Blocked: 1}, patience: slice},
		"a sleeper has begun to compute":        {cores: Cores{Count: 2, Busy: 3, Calls: 3, Blocked: 1}, wasBlocked: true, patience: 2 * slice},
		"other goroutines hide a sleeper":       {cores: Cores{Count: 2, Busy: 2, Calls: 1}, patience: slice},
	} {
		if v := c.cores.Judge(); v.Blocks(c.wasBlocked) != c.blocks || v.Patience != c.patience {
			t.Errorf("%s: %+v, want blocks=%v after %v", name, v, c.blocks, c.patience)
		}
	}
}

func TestTrainsShortenAtOnceAndLengthenByDoubling(t *testing.T) {
	var p Pace
	for _, want := range []int{1, 2, 4, 8, 16, 32, 50, 50} {
		if p.Size() != want {
			t.Fatalf("a train of %d, want %d", p.Size(), want)
		}
		p.Observe(want, time.Duration(want)*time.Microsecond)
	}
	if !p.Observe(50, 50*time.Millisecond) || p.Size() != 1 {
		t.Errorf("after slow calls, a train of %d", p.Size())
	}
}

func TestALastingChangeStopsBeingASurprise(t *testing.T) {
	var p Pace
	surprises := 0
	for i := range 200 {
		if p.Observe(1, time.Millisecond<<(i/100*7)) {
			surprises++
		}
	}
	if surprises < 2 || surprises > 20 {
		t.Errorf("%d surprises", surprises)
	}
}

func TestSlowCallsCountOnlyWhileTheyRecur(t *testing.T) {
	const quick = time.Millisecond
	var e Estimate
	observe := func(rounds int, slow time.Duration) time.Duration {
		for range rounds {
			e.Observe(feedback.Sample{Elapsed: 100 * quick, Served: 50, Service: 49*quick + slow}, min(int64(slow/quick)-1, 1), slow-slow%(2*quick))
		}
		return e.Service().Round(quick / 10)
	}
	if got := []time.Duration{observe(10, quick), observe(1, time.Second), observe(100, 52*quick), observe(5, quick)}; !slices.Equal(got, []time.Duration{quick, quick, 2 * quick, quick}) {
		t.Errorf("at first, after one slow call, while they recur, and afterwards: %v", got)
	}
}
