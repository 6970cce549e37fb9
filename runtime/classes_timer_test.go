package runtime_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A stage that spins keeps virtual time from passing, so this fails by the test's timeout.
func TestTimersBelowClassesOutlastABacklog(t *testing.T) {
	const n = 1500
	tier := func(i int) string { return map[int]string{0: "gold"}[i%50] }
	sorters := map[string]func(flow.Stream[int]) flow.Stream[int]{
		"Classes": func(in flow.Stream[int]) flow.Stream[int] {
			return flow.Classes(in, tier, map[string]qos.Func{"gold": qos.Deadline(50*time.Millisecond, 100)})
		},
		"FairBy": func(in flow.Stream[int]) flow.Stream[int] { return flow.FairBy(in, tier) },
	}
	// Each emits numbers that add up to n, and calls hiccup while it has a backlog and a timer.
	stages := map[string]func(in flow.Stream[int], hiccup func()) flow.Stream[int]{
		"Batch": func(in flow.Stream[int], hiccup func()) flow.Stream[int] {
			return flow.Map(flow.Batch(in, "batch", 100, 20*time.Millisecond), "size", func(_ context.Context, all []int) (int, error) {
				hiccup()
				time.Sleep(5 * time.Millisecond)
				return len(all), nil
			}, flow.Queue(1))
		},
		"Window": func(in flow.Stream[int], hiccup func()) flow.Stream[int] {
			count := func(n, _ int) int { hiccup(); return n + 1 }
			panes := flow.Window(flow.KeyBy(in, tier), "count", flow.Tumbling(100*time.Millisecond), count)
			return flow.Map(panes, "value", func(_ context.Context, p flow.Pane[string, int]) (int, error) { return p.Value, nil })
		},
		"ProcessTimed": func(in flow.Stream[int], hiccup func()) flow.Stream[int] {
			return flow.ProcessTimed(flow.KeyBy(in, func(i int) int { return i }), "watch",
				func(_ context.Context, s *flow.Slot[int, int], _ int, _ func(int)) error {
					s.WakeAt(s.Now().Add(100 * time.Millisecond))
					hiccup()
					return nil
				},
				func(_ context.Context, _ *flow.Slot[int, int], emit func(int)) error { emit(1); return nil }, flow.StateTTL(time.Millisecond))
		},
		"StateTTL": func(in flow.Stream[int], hiccup func()) flow.Stream[int] {
			return flow.Process(flow.KeyBy(in, func(i int) int { return i }), "seen", func(_ context.Context, _ int, _ *int, _ int, emit func(int)) error {
				hiccup()
				emit(1)
				return nil
			}, flow.StateTTL(10*time.Millisecond))
		},
	}
	for _, policyName := range policies.Names() {
		for sorter, sort := range sorters {
			for stage, add := range stages {
				t.Run(policyName+"/"+sorter+"/"+stage, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						policy, err := policies.ByName(policyName)
						if err != nil {
							t.Fatal(err)
						}
						f := newFlow("f")
						var once sync.Once
						var sum atomic.Int64
						hiccup := func() { once.Do(func() { time.Sleep(500 * time.Millisecond) }) }
						flow.Sink(add(sort(flow.FromSlice(f, "in", upTo(n))), hiccup), "sum", func(_ context.Context, n int) error {
							sum.Add(int64(n))
							return nil
						})
						runFlow(t, f, runtime.WithPolicy(policy))
						if sum.Load() != n {
							t.Errorf("%d of %d values were delivered", sum.Load(), n)
						}
					})
				})
			}
		}
	}
}

func TestABatchLeavesOnTimeBesideAnotherClassesBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		gold := flow.Source(f, "gold", func(ctx context.Context, e *flow.Emitter[int]) error {
			time.Sleep(time.Second)
			return e.Emit(ctx, -1)
		})
		classOf := func(i int) string { return map[bool]string{true: "gold"}[i < 0] }
		in := flow.Classes(flow.Merge(gold, flow.FromSlice(f, "bulk", upTo(1000))), classOf, map[string]qos.Func{"gold": qos.Linear(100)})
		flow.Sink(flow.Batch(in, "batch", 10, 20*time.Millisecond), "store", func(context.Context, []int) error {
			time.Sleep(50 * time.Millisecond)
			return nil
		}, flow.Queue(2))
		if class := runFlow(t, f).Classes[1]; class.Delivered != 1 || class.Max > 120*time.Millisecond {
			t.Errorf("gold has %d deliveries, after up to %v", class.Delivered, class.Max)
		}
	})
}
