package runtime_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestABlockedSinkDoesNotStallOtherFlows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blocked, lively := newFlow("blocked"), newFlow("lively")
		flow.Sink(flow.FromSlice(blocked, "in", upTo(3)), "out", taking(5*time.Second))
		flow.Sink(paced(lively, "in", 15_000, time.Millisecond), "out", discard)
		report, err := runtime.Run(t.Context(), []*flow.Flow{blocked, lively}, runtime.WithWorkers(1))
		if err != nil || report.Flows[1].Delivered != 15_000 || report.Flows[1].Max > 3*time.Millisecond {
			t.Fatal(err, "\n", report)
		}
	})
}

func TestParallelCallsThatBlockAllOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		flow.Sink(flow.FromSlice(f, "in", upTo(1000)), "call", taking(10*time.Millisecond), flow.Parallel(100))
		if report := runFlow(t, f, runtime.WithWorkers(1)); report.Max > 110*time.Millisecond {
			t.Fatalf("ten rounds of 10 ms took %v", report.Max)
		}
	})
}

func TestANamedServerUsesAllItsWorkersAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var inside, most int
		enter := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			inside += n
			most = max(most, inside)
		}
		query := func(_ context.Context, v int) (int, error) {
			enter(1)
			defer enter(-1)
			time.Sleep(time.Duration(1+v%3) * time.Second)
			return v, nil
		}
		f := newFlow("f", flow.Defaults(flow.Queue(4)))
		first := flow.Map(flow.FromSlice(f, "in", upTo(60)), "read", query, flow.Server("db"))
		got := collect(flow.Map(first, "write", query, flow.Server("db"), flow.Parallel(8)), "out")
		runFlow(t, f, runtime.WithServer("db", 3))
		if most != 3 || !slices.Equal(got.all(), upTo(60)) {
			t.Fatalf("%d calls overlapped; got %v", most, got.all())
		}
	})
}

func TestASlowSinkHoldsAnEndlessSourceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f", flow.Defaults(flow.Queue(8)))
		var produced atomic.Int64
		counted := flow.FromSeq(f, "in", func(yield func(int) bool) {
			endless(func(v int) bool { produced.Add(1); return yield(v) })
		})
		flow.Sink(flow.Map(counted, "map", identity), "out", taking(time.Millisecond))
		job := deployFlow(t, startNode(t), f)
		for range 10 {
			time.Sleep(time.Second)
			synctest.Wait()
			// Each stage holds at most its queue and one train; the source, two values.
			if report := job.Report(); produced.Load()-report.Delivered > 2*(8+8)+2 || report.Delivered < 999 {
				t.Fatalf("%d were produced\n%v", produced.Load(), report)
			}
		}
	})
}

func TestAFlatMapCanEmitAMillionValues(t *testing.T) {
	million := race.Choose[int64](1_000_000, 100_000)
	f := newFlow("f")
	var received atomic.Int64
	var mostAhead int64
	many := flow.FlatMap(flow.FromSlice(f, "in", upTo(1)), "many", func(_ context.Context, _ int, emit func(int64)) error {
		for v := range million {
			emit(v)
			mostAhead = max(mostAhead, v-received.Load())
		}
		return nil
	})
	flow.Sink(many, "out", func(_ context.Context, v int64) error {
		if received.Add(1) != v+1 {
			return errChosen
		}
		return nil
	})
	// With one worker, the sink runs only if emit hands it on.
	if report := runFlow(t, f, runtime.WithWorkers(1)); report.Delivered != million || mostAhead > 1024+2*256 {
		t.Fatalf("emit was up to %d ahead\n%v", mostAhead, report)
	}
}

func TestOutputIsNotHeldUpByAFunctionThatThenBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each value waits for the one before it to be delivered, from within the same train.
		f, delivered := newFlow("f"), make(chan int, 1)
		mapped := flow.Map(flow.FromSlice(f, "in", upTo(1000)), "map", func(_ context.Context, v int) (int, error) {
			if v == 900 {
				<-delivered
			}
			return v, nil
		})
		twice := flow.FlatMap(mapped, "twice", func(_ context.Context, v int, emit func(int)) error {
			emit(v)
			if v == 950 {
				<-delivered
				emit(-1)
				<-delivered
			}
			return nil
		})
		flow.Sink(twice, "out", func(_ context.Context, v int) error {
			if v == 899 || v == 950 || v == -1 {
				delivered <- v
			}
			return nil
		})
		if report := runFlow(t, f); report.Delivered != 1001 || report.Max > 10*time.Millisecond {
			t.Fatal(report.Max, report)
		}
	})
}

func TestASlowCallDoesNotAddToTheDelayOfThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		flow.Sink(flow.FromSlice(f, "in", upTo(1000)), "out", func(_ context.Context, v int) error {
			if v == 999 {
				time.Sleep(time.Minute)
			}
			return nil
		})
		if report := runFlow(t, f); report.P99 > 3*time.Millisecond || report.Max != time.Minute {
			t.Fatalf("p99 is %v, and the longest %v", report.P99, report.Max)
		}
	})
}

func TestAFullQueueDropsWhatItWasToldTo(t *testing.T) {
	for overflow, want := range map[flow.Overflow][]int{flow.DropOldest: {0, 7, 8, 9}, flow.DropNewest: {0, 1, 2, 3}} {
		synctest.Test(t, func(t *testing.T) {
			f, got := flow.New("f", qos.Deadline(time.Hour, 50)), new(collected[int])
			flow.Sink(paced(f, "in", 10, time.Millisecond), "out", func(ctx context.Context, v int) error {
				time.Sleep(time.Second)
				return got.add(ctx, v)
			}, flow.Queue(3), flow.OnFull(overflow))
			report := runFlow(t, f)
			// Six of ten cost the deadline's penalty.
			if !slices.Equal(got.all(), want) || report.Stages[1].DroppedBy["overflow"] != 6 || report.MeanCost != 30 {
				t.Fatalf("got %v, want %v, at a mean cost of %v\n%v", got.all(), want, report.MeanCost, report)
			}
		})
	}
}

func TestASourceIsNotStarvedByAnOperatorThatFeedsTheSameQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f", flow.Defaults(flow.Queue(1)))
		bulk := flow.Map(flow.FromSeq(f, "bulk", endless), "map", identity)
		flow.Sink(flow.Merge(bulk, flow.FromSlice(f, "few", upTo(10))), "out", taking(time.Millisecond))
		job := deployFlow(t, startNode(t), f)
		time.Sleep(30 * time.Millisecond)
		if report := job.Report(); report.Stages[2].Out != 10 {
			t.Fatal(report)
		}
	})
}

func TestEachWaitingEmitterHeedsItsOwnContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		var accepted atomic.Int64
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			var emitters sync.WaitGroup
			for i := range 20 {
				emitters.Go(func() {
					patience := []time.Duration{time.Millisecond, time.Hour}[i%2]
					ctx, cancel := context.WithTimeout(ctx, patience)
					defer cancel()
					began := time.Now()
					if err := e.Emit(ctx, i); err == nil {
						accepted.Add(1)
					} else if time.Since(began) != time.Millisecond {
						t.Errorf("%v after %v", err, time.Since(began))
					}
				})
			}
			emitters.Wait()
			return nil
		}, flow.Queue(1))
		flow.Sink(in, "out", taking(time.Second))
		if report := runFlow(t, f); report.Delivered != accepted.Load() || report.Delivered < 10 || report.Delivered > 13 {
			t.Fatal(accepted.Load(), report)
		}
	})
}

func TestStateTTLForgetsIdleKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		// Key 0 comes each second, and key 1 each third second.
		keys := flow.FlatMap(paced(f, "in", 7, time.Second), "keys", func(_ context.Context, v int, emit func(int)) error {
			emit(0)
			if v%3 == 0 {
				emit(1)
			}
			return nil
		})
		counts := map[int][]int{}
		collect(flow.Process(flow.KeyBy(keys, func(v int) int { return v }), "count",
			func(_ context.Context, key int, count *int, _ int, _ func(int)) error {
				*count++
				counts[key] = append(counts[key], *count)
				return nil
			}, flow.StateTTL(2*time.Second)), "out")
		runFlow(t, f)
		if !slices.Equal(counts[0], upTo(8)[1:]) || !slices.Equal(counts[1], []int{1, 1, 1}) {
			t.Fatal(counts)
		}
	})
}
