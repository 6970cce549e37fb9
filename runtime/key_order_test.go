package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type (
	sale  struct{ Item, Serial int }
	tally = flow.Change[int, int]
)

// saleBurst emits so many sales of 20 items, twice as fast as a totalsTable takes them.
func saleBurst(f *flow.Flow, n int) flow.Stream[sale] {
	random, sales := rand.New(rand.NewPCG(1, 1)), make([]sale, n)
	for i := range sales {
		sales[i] = sale{random.IntN(20), i}
	}
	return flow.Map(flow.FromSlice(f, "sales", sales), "pace", func(_ context.Context, s sale) (sale, error) {
		time.Sleep(500 * time.Microsecond)
		return s, nil
	})
}

func countSales(in flow.Stream[sale], opts ...flow.Option) flow.Stream[tally] {
	return flow.Aggregate(flow.KeyBy(in, func(s sale) int { return s.Item }), "totals", func(n int, _ sale) int { return n + 1 }, opts...)
}

// fifthIsGold gives a fifth of the values a class that is more urgent.
func fifthIsGold[T any](in flow.Stream[T], number func(T) int) flow.Stream[T] {
	classOf := func(v T) string { return map[int]string{0: "gold"}[number(v)%5] }
	return flow.Classes(in, classOf, map[string]qos.Func{"gold": qos.Linear(100)})
}

func serialOf(s sale) int { return s.Serial }

// totalsTable takes each key's changes, and counts those that do not follow from the last.
type totalsTable struct {
	mu               sync.Mutex
	totals           map[int]int
	written, wrongly int
	calls, mostCalls int
}

func (table *totalsTable) writeAll(_ context.Context, changes []tally) error {
	table.mu.Lock()
	table.calls++
	table.mostCalls = max(table.mostCalls, table.calls)
	table.mu.Unlock()
	time.Sleep(time.Duration(len(changes)) * time.Duration(1+changes[0].New*7%5) * 400 * time.Microsecond)
	table.mu.Lock()
	defer table.mu.Unlock()
	table.calls--
	if table.totals == nil {
		table.totals = map[int]int{}
	}
	for _, c := range changes {
		if table.totals[c.Key] != c.Old {
			table.wrongly++
		}
		table.totals[c.Key] = c.New
		table.written++
	}
	return nil
}

func (table *totalsTable) write(ctx context.Context, c tally) error {
	return table.writeAll(ctx, []tally{c})
}

func (table *totalsTable) check(t *testing.T, written int) {
	t.Helper()
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.written != written || table.wrongly > 0 {
		t.Errorf("%d changes were written, %d of them out of order; want %d, all in order", table.written, table.wrongly, written)
	}
}

func TestResultsOfOneKeyKeepTheirOrder(t *testing.T) {
	makers := map[string]func(flow.Stream[sale]) flow.Stream[tally]{
		"classes above": func(in flow.Stream[sale]) flow.Stream[tally] {
			return countSales(fifthIsGold(in, serialOf), flow.Parallel(2))
		},
		"classes below": func(in flow.Stream[sale]) flow.Stream[tally] {
			return fifthIsGold(flow.Map(countSales(in), "between", identity), func(c tally) int { return c.New })
		},
		"tenants and classes": func(in flow.Stream[sale]) flow.Stream[tally] {
			return countSales(flow.FairBy(fifthIsGold(in, serialOf), func(s sale) string { return fmt.Sprint(min(s.Serial%11, 3)) }))
		},
		"timers": func(in flow.Stream[sale]) flow.Stream[tally] {
			type counts struct{ Seen, Told int }
			tell := func(_ context.Context, s *flow.Slot[int, counts], emit func(tally)) error {
				for ; s.State.Told < s.State.Seen; s.State.Told++ {
					emit(tally{Key: s.Key, Old: s.State.Told, New: s.State.Told + 1})
				}
				return nil
			}
			see := func(ctx context.Context, s *flow.Slot[int, counts], v sale, emit func(tally)) error {
				s.State.Seen++
				if v.Serial%5 == 0 {
					return tell(ctx, s, emit)
				}
				s.WakeAt(s.Now().Add(3 * time.Millisecond))
				return nil
			}
			return flow.ProcessTimed(flow.KeyBy(fifthIsGold(in, serialOf), func(s sale) int { return s.Item }), "totals", see, tell)
		},
	}
	ways := map[string]func(flow.Stream[tally], *totalsTable, flow.Option){
		"a sink": func(in flow.Stream[tally], table *totalsTable, at flow.Option) {
			flow.Sink(in, "write", table.write, at)
		},
		"short queues": func(in flow.Stream[tally], table *totalsTable, at flow.Option) {
			flow.Sink(flow.Map(in, "pass", identity, flow.Queue(2), at), "write", table.write, flow.Queue(2), at)
		},
		"replicas that retry": func(in flow.Stream[tally], table *totalsTable, at flow.Option) {
			var failed sync.Map
			flaky := func(_ context.Context, c tally) (tally, error) {
				time.Sleep(time.Duration(c.New%4) * time.Millisecond)
				if _, again := failed.LoadOrStore(c, true); c.New%9 == 1 && !again {
					return c, errors.New("not yet")
				}
				return c, nil
			}
			flow.Sink(flow.Map(in, "flaky", flaky, flow.Parallel(3), flow.Retry(1, 20*time.Millisecond), at), "write", table.write)
		},
		"batches": func(in flow.Stream[tally], table *totalsTable, at flow.Option) {
			flow.Sink(flow.Batch(in, "batch", 16, 30*time.Millisecond), "write", table.writeAll, at)
		},
		"batches taken apart": func(in flow.Stream[tally], table *totalsTable, at flow.Option) {
			flow.Sink(flow.FlatMap(flow.Batch(in, "batch", 16, 30*time.Millisecond), "split", func(_ context.Context, all []tally, emit func(tally)) error {
				for _, c := range all {
					emit(c)
				}
				return nil
			}), "write", table.write, at)
		},
	}
	for made, makeResults := range makers {
		for way, addSink := range ways {
			inEachPlace(t, made+", "+way, func(t *testing.T, at flow.Option) {
				var table totalsTable
				atSite(t, func(string) *flow.Flow {
					f := newFlow("shop")
					addSink(makeResults(saleBurst(f, 300)), &table, at)
					return f
				}, func(s *site) {
					s.start("a", "b")
					s.finish(s.deploy())
					table.check(s.t, 300)
				})
			})
		}
	}
}

func TestASinksCallsOverlapOnlyForDifferentKeys(t *testing.T) {
	for _, classes := range []bool{false, true} {
		for _, batches := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				f := newFlow("shop")
				sales := saleBurst(f, 1000)
				if classes {
					sales = fifthIsGold(sales, serialOf)
				}
				var table totalsTable
				if batches {
					flow.Sink(flow.Batch(countSales(sales), "batch", 2, time.Second), "write", table.writeAll, flow.Server("db"))
				} else {
					flow.Sink(countSales(sales), "write", table.write, flow.Server("db"))
				}
				runFlow(t, f, runtime.WithServer("db", 4))
				table.check(t, 1000)
				if table.mostCalls < 3 {
					t.Errorf("at most %d calls overlapped", table.mostCalls)
				}
			})
		}
	}
}

func TestUrgentResultsOvertakeThoseOfOtherKeys(t *testing.T) {
	for _, batches := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFlow("shop")
			totals := countSales(fifthIsGold(saleBurst(f, 1000), func(s sale) int { return s.Item }))
			var table totalsTable
			if batches {
				flow.Sink(flow.Batch(totals, "batch", 4, 5*time.Millisecond), "write", table.writeAll)
			} else {
				flow.Sink(totals, "write", table.write)
			}
			var goldDone, allDone time.Duration
			report := runFlow(t, f)
			table.check(t, 1000)
			for _, class := range report.Classes {
				allDone = max(allDone, class.Max)
				if class.Name == "gold" {
					goldDone = class.Max
				}
			}
			// All are born at once, and the last is paced until 500 ms.
			if goldDone == 0 || goldDone > 550*time.Millisecond || allDone < time.Second {
				t.Errorf("batches %v: gold was done after %v, and all after %v", batches, goldDone, allDone)
			}
		})
	}
}

func TestResultsThatWaitInACheckpointKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		var last [2]sync.Map
		var wrongly, written atomic.Int64
		deploy := func(run int) (*runtime.Node, *runtime.Job) {
			f := newFlow("shop", flow.Durable())
			flow.Sink(countSales(fifthIsGold(saleBurst(f, 600), serialOf)), "write", func(_ context.Context, c tally) error {
				time.Sleep(10 * time.Millisecond)
				if before, seen := last[run].Swap(c.Key, c.New); seen && before != c.Old {
					wrongly.Add(1)
				}
				written.Add(int64(run))
				return nil
			})
			node := startNode(t, runtime.WithDataDir(dir))
			return node, deployFlow(t, node, f)
		}
		node, _ := deploy(0)
		time.Sleep(2500 * time.Millisecond)
		_ = node.Shutdown(expiredContext())
		time.Sleep(time.Second)
		_, job := deploy(1)
		if err := job.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		if report := job.Report(); wrongly.Load() > 0 || written.Load() < 300 || report.Emitted > 0 {
			t.Errorf("%d of %d restored changes were out of order, and %d sales were read again", wrongly.Load(), written.Load(), report.Emitted)
		}
	})
}
