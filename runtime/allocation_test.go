package runtime_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/actord/actord/runtime/flow"
)

// Rounds of feedback allocate, and how many there are depends on how long the run
// takes. In virtual time it takes none.
func TestAMessageCostsNoAllocation(t *testing.T) { synctest.Test(t, countAllocations) }

func countAllocations(t *testing.T) {
	const messages = 200_000
	node, values := startNode(t), upTo(messages)
	for name, source := range map[string]func(*flow.Flow) flow.Stream[int]{
		"slice": func(f *flow.Flow) flow.Stream[int] { return flow.FromSlice(f, "in", values) },
		"emit": func(f *flow.Flow) flow.Stream[int] {
			return flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
				for v := 0; v < messages && err == nil; v++ {
					err = e.Emit(ctx, v)
				}
				return err
			})
		},
	} {
		f := newFlow(name)
		even := flow.Filter(flow.Map(source(f), "map", identity), "even", func(v int) bool { return v%2 == 0 })
		flow.Sink(flow.Process(flow.KeyBy(even, func(v int) int { return v % 10 }), "count",
			func(_ context.Context, _ int, count *int, _ int, emit func(int)) error {
				*count++
				emit(*count)
				return nil
			}), "out", discard)
		// Deploying allocates.
		allocations := testing.AllocsPerRun(1, func() {
			if err := deployFlow(t, node, f).Wait(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > messages/100 {
			t.Errorf("%s: %v allocations for %d messages", name, allocations, messages)
		}
	}
}
