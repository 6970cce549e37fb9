package runtime_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// In these tests a value is its own size.
func ownSize(v int) int { return v }

func TestQueueBytesBoundsWhatAFlowHolds(t *testing.T) {
	const limit, size, stages = 100, 10, 3
	for name, source := range map[string]func(*flow.Flow) flow.Stream[int]{
		"Emit": func(f *flow.Flow) flow.Stream[int] {
			return flow.FromSeq(f, "in", slices.Values(slices.Repeat([]int{size}, 5000)))
		},
		"slice": func(f *flow.Flow) flow.Stream[int] { return flow.FromSlice(f, "in", slices.Repeat([]int{size}, 5000)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var made, delivered, most atomic.Int64
			f := newFlow("large", flow.Defaults(flow.QueueBytes(limit, ownSize)))
			loaded := flow.Map(source(f), "load", func(_ context.Context, v int) (int, error) {
				most.Store(max(most.Load(), made.Add(1)-delivered.Load()))
				return v, nil
			})
			flow.Sink(flow.Map(loaded, "pass", identity[int]), "out", func(context.Context, int) error {
				if delivered.Add(1)%500 == 0 {
					time.Sleep(time.Second)
				}
				return nil
			})
			runFlow(t, f)
			// A stage holds a queue, a train and its output.
			if bound := int64(3 * stages * limit / size); most.Load() > bound || delivered.Load() != 5000 {
				t.Errorf("%s: it held %d values at once, want at most %d, and delivered %d", name, most.Load(), bound, delivered.Load())
			}
			time.Sleep(time.Second)
		})
	}
}

func TestQueueBytesLosesNothingWhateverTheSizes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{-5, 0, 1, 30, 100, 101, 1 << 30}), 0, 600).Draw(rt, "sizes")
		replicas, server := rapid.SampledFrom([]int{1, 3, 40}).Draw(rt, "replicas"), rapid.SampledFrom([]string{"cpu", "db"}).Draw(rt, "server")
		f := newFlow("sizes", flow.Defaults(flow.QueueBytes(100, ownSize)))
		thrice := flow.FlatMap(flow.FromSlice(f, "in", sizes), "thrice", func(_ context.Context, v int, emit func(int)) error {
			for range 3 {
				emit(v)
			}
			return nil
		}, flow.Server(server))
		out := collect(flow.Process(flow.KeyBy(thrice, ownSize), "keyed", func(_ context.Context, _ int, _ *int, v int, emit func(int)) error {
			emit(v)
			return nil
		}, flow.Parallel(replicas), flow.Server(server)), "out")
		runFlow(t, f, runtime.WithServer("db", 1))
		if got, want := slices.Sorted(slices.Values(out.all())), slices.Sorted(slices.Values(slices.Repeat(sizes, 3))); !slices.Equal(got, want) {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAQueueThatIsFullOfBytesDrops(t *testing.T) {
	for overflow, want := range map[flow.Overflow][]int{flow.DropOldest: {1, 42, 43}, flow.DropNewest: {1, 40, 41}} {
		synctest.Test(t, func(t *testing.T) {
			f, got := newFlow("drops"), new(collected[int])
			in := flow.FromSeq(f, "in", func(yield func(int) bool) {
				for _, v := range []int{1, 40, 41, 42, 43} {
					yield(v)
					synctest.Wait()
				}
			}, flow.QueueBytes(100, ownSize), flow.OnFull(overflow))
			flow.Sink(in, "out", func(ctx context.Context, v int) error {
				time.Sleep(time.Second)
				return got.add(ctx, v)
			})
			if report := runFlow(t, f); !slices.Equal(got.all(), want) || report.Dropped != 2 {
				t.Errorf("%v: got %v and dropped %d, want %v", overflow, got.all(), report.Dropped, want)
			}
			time.Sleep(time.Second)
		})
	}
}

func TestQueueBytesIsRefusedForAnotherType(t *testing.T) {
	f := newFlow("wrong")
	collect(flow.FromSlice(f, "in", upTo(3)), "out", flow.QueueBytes(100, func(s string) int { return len(s) }))
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), "QueueBytes(100) of string") {
		t.Errorf("got %v", err)
	}
}

func TestASizeFunctionThatPanicsFailsItsJob(t *testing.T) {
	f := newFlow("wrong")
	collect(flow.Map(flow.FromSlice(f, "in", upTo(3)), "pass", identity[int]), "out", flow.QueueBytes(100, func(v int) int { return 1 / v }))
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), "divide by zero") {
		t.Errorf("got %v", err)
	}
}
