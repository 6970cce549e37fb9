package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

var errBusy = errors.New("busy")

// failingOnce fails the first attempt at every twentieth value.
func failingOnce() func(context.Context, int) (int, error) {
	var tried sync.Map
	return func(_ context.Context, v int) (int, error) {
		time.Sleep(time.Millisecond)
		if _, again := tried.LoadOrStore(v, true); v%20 == 0 && !again {
			return 0, errBusy
		}
		return v, nil
	}
}

func TestOnlyTheMessageThatBacksOffIsLateInAnUnorderedStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("api", qos.Deadline(50*time.Millisecond, 1))
		flow.Sink(flow.Map(paced(f, "in", 300, 2*time.Millisecond), "call", failingOnce(), flow.Unordered(), flow.Retry(1, 200*time.Millisecond)), "out", discard)
		if report := runFlow(t, f); report.Delivered != 300 || report.Late != 15 {
			t.Errorf("15 were retried:\n%v", report)
		}
	})
}

func TestABackoffHoldsUpOnlyItsOwnClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("api")
		odd := func(v int) string { return []string{"free", "gold"}[v%2] }
		got := collect(flow.Map(flow.Classes(paced(f, "in", 300, 2*time.Millisecond), odd, tiers), "call", failingOnce(), flow.Retry(1, 200*time.Millisecond)), "out")
		report := runFlow(t, f)
		if free := slices.DeleteFunc(got.all(), func(v int) bool { return v%2 == 1 }); len(free) != 150 || !slices.IsSorted(free) || classRow(report, "gold").OnTime != 150 {
			t.Errorf("the free values came as %v:\n%v", free, report)
		}
	})
}

func TestASlowCallDoesNotHoldUpItsTrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("api", qos.Deadline(50*time.Millisecond, 1))
		flow.Sink(flow.FromSlice(f, "in", upTo(5000)), "out", func(_ context.Context, v int) error {
			if v == 3000 {
				time.Sleep(time.Second)
			}
			return nil
		}, flow.Unordered(), flow.Parallel(2))
		if report := runFlow(t, f); report.Delivered != 5000 || report.Late != 1 {
			t.Errorf("one was slow:\n%v", report)
		}
	})
}

func TestBackoffGrowsAndAPermanentErrorIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, attempts := newFlow("api"), map[int][]time.Time{}
		flow.Sink(flow.FromSlice(f, "in", upTo(2)), "out", func(_ context.Context, v int) error {
			if attempts[v] = append(attempts[v], time.Now()); v == 1 {
				return fmt.Errorf("storing: %w", flow.Permanent(errBusy))
			}
			return errBusy
		}, flow.Retry(8, time.Second), flow.GrowBackoff(16*time.Second), flow.OnError(flow.Skip))
		report, pauses := runFlow(t, f), map[time.Duration]bool{}
		if len(attempts[0]) != 9 || len(attempts[1]) != 1 || report.Failed != 2 || flow.Permanent(nil) != nil || !errors.Is(flow.Permanent(errBusy), errBusy) {
			t.Fatalf("%v:\n%v", attempts, report)
		}
		for i := range 8 {
			pause, most := attempts[0][i+1].Sub(attempts[0][i]), time.Second<<min(i, 4)
			if pauses[pause] = true; pause < most/2 || pause > most {
				t.Errorf("pause %d took %v", i, pause)
			}
		}
		if len(pauses) < 6 {
			t.Errorf("the pauses have no jitter: %v", pauses)
		}
	})
}

func TestEachValueOfABatchHasItsOwnDelay(t *testing.T) {
	for _, c := range []struct {
		options []flow.Option
		late    int64
	}{{nil, 750}, {[]flow.Option{flow.InTime()}, 0}} {
		synctest.Test(t, func(t *testing.T) {
			f := flow.New("writes", qos.Deadline(50*time.Millisecond, 1))
			flow.Sink(flow.Batch(paced(f, "in", 1000, time.Millisecond), "batch", 200, time.Second, c.options...), "out",
				func(context.Context, []int) error { time.Sleep(time.Millisecond); return nil })
			if report := runFlow(t, f); report.Late != c.late || report.MeanCost != float64(c.late)/1000 || report.Delivered > 30 {
				t.Errorf("%d values should be late:\n%v", c.late, report)
			}
		})
	}
}
