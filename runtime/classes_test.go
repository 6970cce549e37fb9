package runtime_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

var tiers = map[string]qos.Func{"gold": qos.Deadline(50*time.Millisecond, 100), "free": qos.Deadline(500*time.Millisecond, 1)}

// tierOf makes one value in ten gold.
func tierOf(v int) string {
	if v%10 == 0 {
		return "gold"
	}
	return "free"
}

func classRow(f runtime.FlowReport, name string) runtime.ClassReport {
	if i := slices.IndexFunc(f.Classes, func(c runtime.ClassReport) bool { return c.Name == name }); i >= 0 {
		return f.Classes[i]
	}
	return runtime.ClassReport{}
}

func TestGoldOvertakesABacklogThroughEveryStage(t *testing.T) {
	for _, policy := range []policies.Policy{policies.Lookahead(), policies.EDF(), policies.LLS()} {
		t.Run(policy.Name(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFlow("orders", onCore)
				costs := map[string]qos.Func{"gold": tiers["gold"], "free": qos.Linear(0.1)}
				first := flow.Map(flow.Classes(paced(f, "in", 1000, time.Millisecond), tierOf, costs), "first", working(time.Millisecond))
				flow.Sink(first, "out", taking(time.Millisecond))
				report := runFlow(t, f, oneCore, runtime.WithPolicy(policy))
				if gold, free := classRow(report, "gold"), classRow(report, "free"); gold.OnTime != 100 || free.Delivered != 900 || free.Max < 900*time.Millisecond {
					t.Errorf("%v", report)
				}
			})
		})
	}
}

func TestClassesAndTenantsKeepOrderStateAndWindows(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		n, classes, tenants := rapid.IntRange(0, 600).Draw(t, "n"), rapid.IntRange(1, 5).Draw(t, "classes"), rapid.IntRange(1, 4).Draw(t, "tenants")
		options := func() []flow.Option {
			return []flow.Option{flow.Parallel(rapid.IntRange(1, 3).Draw(t, "replicas")), flow.Queue(rapid.SampledFrom([]int{1, 3, 1024}).Draw(t, "queue"))}
		}
		costs := map[string]qos.Func{}
		for c := range classes - 1 { // the last is unknown
			costs[strconv.Itoa(c)] = qos.Linear(float64(1 + 100*c))
		}
		f := newFlow("mixed")
		timed := flow.EventTime(flow.FromSlice(f, "in", upTo(n)), func(v int) time.Time { return time.Unix(int64(v), 0) }, 0)
		in := flow.FairBy(flow.Classes(timed, func(v int) string { return strconv.Itoa(v % classes) }, costs), func(v int) string { return strconv.Itoa(v / 7 % tenants) })
		mapped := flow.Map(in, "map", identity, options()...)
		byKey := flow.KeyBy(mapped, func(v int) int { return v % 2 })
		inOrder := collect(mapped, "in order")
		counts := collect(flow.Process(byKey, "count", func(_ context.Context, key int, count *int, _ int, emit func(int)) error {
			emit(2**count + key)
			*count++
			return nil
		}, options()...), "counts")
		panes := collect(flow.Window(byKey, "window", flow.Tumbling(10*time.Second), func(count, _ int) int { return count + 1 }, options()...), "panes")
		report, err := runtime.Run(outer.Context(), []*flow.Flow{f})
		if err != nil || report.Flows[0].Dropped > 0 || len(inOrder.all()) != n {
			t.Fatalf("%v:\n%v", err, report)
		}
		checkAccounts(t, report.Flows[0])
		last := map[[2]int]int{}
		for _, v := range inOrder.all() {
			if whose := [2]int{v % classes, v / 7 % tenants}; v < last[whose] {
				t.Fatalf("%d came after %d", v, last[whose])
			} else {
				last[whose] = v
			}
		}
		if got := slices.Sorted(slices.Values(counts.all())); !slices.Equal(got, upTo(n)) {
			t.Fatalf("the keys' counts are %v", got)
		}
		for _, p := range panes.all() {
			if n -= p.Value; p.Value > 5 {
				t.Fatalf("a window has %+v", p)
			}
		}
		if n != 0 {
			t.Fatalf("the windows lack %d values", n)
		}
	})
}

type tiered struct{ Tier, Tenant string }

func byTierAndTenant(in flow.Stream[tiered]) flow.Stream[tiered] {
	return flow.FairBy(flow.Classes(in, func(r tiered) string { return r.Tier }, tiers), func(r tiered) string { return r.Tenant })
}

func TestARateLimitedBackendIsSharedAndUsedInFull(t *testing.T) {
	const limit, length = 100, 20 * time.Second
	for name, options := range map[string][]flow.FlowOption{
		"expiring":            {flow.CallerContext(), flow.DropExpired()},
		"dropping the oldest": {flow.Defaults(flow.Queue(32), flow.OnFull(flow.DropOldest))},
		"holding back":        {flow.Defaults(flow.Queue(32))},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var starts []time.Time
				f := newFlow("api", options...)
				service := flow.NewService(f, "calls", func(in flow.Stream[tiered]) flow.Stream[tiered] {
					return flow.Map(flow.Map(byTierAndTenant(in), "check", identity), "vendor", func(_ context.Context, r tiered) (tiered, error) {
						mu.Lock()
						starts = append(starts, time.Now())
						mu.Unlock()
						time.Sleep(5 * time.Millisecond)
						return r, nil
					}, flow.Server("vendor"), flow.Parallel(8))
				})
				job := deployFlow(t, startNode(t, runtime.WithServer("vendor", 8), runtime.WithServerRate("vendor", limit)), f)
				loads := map[tiered]*callers{
					{"gold", "a"}: {perSecond: 15, patience: 50 * time.Millisecond}, {"free", "greedy"}: {perSecond: 3 * limit},
					{"free", "b"}: {perSecond: 10}, {"free", "c"}: {perSecond: 10}, {"free", "d"}: {perSecond: 5},
				}
				var all sync.WaitGroup
				for who, load := range loads {
					if load.length = length; load.patience == 0 {
						load.patience = 500 * time.Millisecond
					}
					all.Go(func() {
						load.run(uint64(who.Tenant[0]), func(ctx context.Context, _ int) error { _, err := service.Call(ctx, who); return err })
					})
				}
				all.Wait()
				report := drained(t, job)
				for who, load := range loads {
					if who.Tenant != "greedy" && load.inTime() < 0.99 {
						t.Errorf("%v: %.3f in time\n%v", who, load.inTime(), report)
					}
				}
				for i := 1; i < len(starts); i++ {
					if gap := starts[i].Sub(starts[i-1]); gap < time.Second/limit {
						t.Fatalf("two calls started %v apart", gap)
					}
				}
				if within := starts[limit*int(length.Seconds())-1].Sub(starts[0]); within > length+length/200 || report.Tenants[0].Name != "greedy" {
					t.Errorf("the calls that %v allows took %v:\n%v", length, within, report)
				}
			})
		})
	}
}

func TestIdleTenantsTakeNoMemory(t *testing.T) {
	const tenants = 100_000
	held := func() int64 {
		var m goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		f, values := newFlow("many"), make(chan int)
		flow.Sink(flow.FairBy(flow.FromChan(f, "in", values), func(v int) string { return fmt.Sprintf("%0100d", v) }), "out", discard)
		job := deployFlow(t, startNode(t), f)
		var before int64
		for v := range tenants + 5000 {
			if values <- v; v == 5000 {
				before = held()
			}
		}
		time.Sleep(time.Second)
		if grown := held() - before; grown > 10*tenants || job.Report().Delivered != tenants+5000 {
			t.Errorf("the heap grew by %d bytes:\n%v", grown, job.Report())
		}
	})
}

func TestTenantsShareTimeAndNotMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, spent := newFlow("jobs"), map[int]time.Duration{}
		var sources []flow.Stream[int]
		for _, ms := range []int{1, 8} {
			sources = append(sources, flow.FromSlice(f, fmt.Sprint("in", ms), slices.Repeat([]int{ms}, 10_000)))
		}
		flow.Sink(flow.FairBy(flow.Merge(sources...), strconv.Itoa), "out", func(_ context.Context, ms int) error {
			spent[ms] += time.Duration(ms) * time.Millisecond
			time.Sleep(time.Duration(ms) * time.Millisecond)
			return nil
		}, flow.Server("core"))
		job := deployFlow(t, startNode(t, oneCore), f)
		time.Sleep(10 * time.Second)
		job.Cancel()
		_ = job.Wait(t.Context())
		if (spent[1] - spent[8]).Abs() > time.Second {
			t.Errorf("the tenants had %v", spent)
		}
	})
}

func TestASequentialSourceWaitsAtAFullClassUnlessThatDrops(t *testing.T) {
	for _, onFull := range []flow.Overflow{flow.Block, flow.DropOldest} {
		synctest.Test(t, func(t *testing.T) {
			f := newFlow("feed")
			flow.Sink(flow.Classes(paced(f, "in", 1000, time.Millisecond), tierOf, tiers), "out", taking(2*time.Millisecond),
				flow.Server("core"), flow.Queue(16), flow.OnFull(onFull))
			report := runFlow(t, f, oneCore)
			gold, free := classRow(report, "gold"), classRow(report, "free")
			if drops := onFull != flow.Block; gold.Delivered != 100 || (gold.OnTime == 100) != drops || (free.Dropped > 0) != drops {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestADecisionAmongSixteenClassesAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const messages = 20_000
		names, costs := make([]string, 16), map[string]qos.Func{}
		for i := range names {
			names[i] = strconv.Itoa(i)
			costs[names[i]] = qos.Deadline(time.Duration(i+1)*time.Second, float64(i+1))
		}
		f := newFlow("classes")
		in := flow.FromSeq(f, "in", func(yield func(int) bool) {
			for v := 0; v < messages && yield(v); v++ {
				if v%160 == 0 {
					time.Sleep(200 * time.Microsecond)
				}
			}
		})
		// A server with a rate decides for each message.
		flow.Sink(flow.Classes(in, func(v int) string { return names[v%16] }, costs), "out", discard, flow.Server("core"))
		node := startNode(t, oneCore, runtime.WithServerRate("core", 1e6))
		if allocations := testing.AllocsPerRun(1, func() { _ = deployFlow(t, node, f).Wait(t.Context()) }); allocations > messages/10 {
			t.Errorf("%v allocations for %d decisions", allocations, messages)
		}
	})
}

func TestWrongUsesOfUrgencyAreRefused(t *testing.T) {
	many := map[string]qos.Func{}
	for i := range 65 {
		many[strconv.Itoa(i)] = qos.Linear(1)
	}
	for want, build := range map[string]func(flow.Stream[int]) flow.Stream[int]{
		"nil function":  func(in flow.Stream[int]) flow.Stream[int] { return flow.Classes(in, nil, tiers) },
		"FairBy with a": func(in flow.Stream[int]) flow.Stream[int] { return flow.FairBy(in, nil) },
		"limit is 64":   func(in flow.Stream[int]) flow.Stream[int] { return flow.Classes(in, tierOf, many) },
		"such as 0.99": func(in flow.Stream[int]) flow.Stream[int] {
			return flow.Classes(in, tierOf, map[string]qos.Func{"gold": qos.SLO(99, time.Second)})
		},
		"Batch": func(in flow.Stream[int]) flow.Stream[int] { return flow.Map(in, "map", identity, flow.InTime()) },
		"Retry": func(in flow.Stream[int]) flow.Stream[int] {
			return flow.Map(in, "map", identity, flow.Retry(1, 0), flow.GrowBackoff(time.Second))
		},
	} {
		f := newFlow("wrong")
		flow.Sink(build(flow.FromSlice(f, "in", upTo(1))), "out", discard)
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error should say %q, and is: %v", want, err)
		}
	}
	for _, option := range []runtime.Option{runtime.WithServerRate("core", 0), runtime.WithServerRate("nowhere", 1)} {
		if _, err := runtime.Start(t.Context(), oneCore, option); err == nil || !strings.Contains(err.Error(), "WithServerRate") {
			t.Errorf("a wrong rate gave: %v", err)
		}
	}
}
