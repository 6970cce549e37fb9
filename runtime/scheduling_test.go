package runtime_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// These tests run in virtual time, where work is a sleep. They use a named
// server of one worker, "core", since the CPU server would give a sleeper a spare.
var (
	oneCore = runtime.WithServer("core", 1)
	onCore  = flow.Defaults(flow.Server("core"))
)

// endlessBulk returns a flow that always has a millisecond of work waiting.
func endlessBulk(name string, opts ...flow.FlowOption) *flow.Flow {
	f := flow.New(name, qos.Linear(0.01), append(opts, onCore)...)
	flow.Sink(flow.FromSeq(f, "in", endless), "out", taking(time.Millisecond), flow.Queue(64))
	return f
}

func working(d time.Duration) func(context.Context, int) (int, error) {
	return func(_ context.Context, v int) (int, error) { time.Sleep(d); return v, nil }
}

// besideBulk runs a flow to its end beside endless bulk work.
func besideBulk(t *testing.T, f *flow.Flow, opts ...runtime.Option) runtime.FlowReport {
	t.Helper()
	node := startNode(t, append(opts, oneCore)...)
	deployFlow(t, node, endlessBulk("bulk"))
	job := deployFlow(t, node, f)
	if err := job.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	return job.Report()
}

func TestUrgentWorkGoesFirst(t *testing.T) {
	for _, c := range []struct {
		policy policies.Policy
		onTime bool
	}{{policies.Lookahead(), true}, {policies.EDF(), true}, {policies.LLS(), true}, {policies.Sharing(), true}, {policies.FIFO(), false}} {
		t.Run(c.policy.Name(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := flow.New("alerts", qos.Deadline(10*time.Millisecond, 100), onCore)
				first := flow.Map(paced(f, "in", 100, 7*time.Millisecond), "first", working(100*time.Microsecond))
				flow.Sink(first, "out", taking(100*time.Microsecond))
				report := besideBulk(t, f, runtime.WithPolicy(c.policy))
				if (c.onTime && report.OnTime != 100) || (!c.onTime && report.OnTime != 0) {
					t.Fatalf("%d of 100 were on time; the slowest took %v", report.OnTime, report.Max)
				}
			})
		})
	}
}

func TestADeadlineFlowCatchesUpAfterAStall(t *testing.T) {
	for _, capacity := range []int{1, 16, 1024} {
		t.Run(fmt.Sprint("queues of ", capacity), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const every, deadline = 2 * time.Millisecond, 20 * time.Millisecond
				f := flow.New("alerts", qos.Deadline(deadline, 100), onCore, flow.Defaults(flow.Queue(capacity)))
				stalling := flow.Map(paced(f, "in", 4000, every), "stall", func(_ context.Context, v int) (int, error) {
					if v == 100 {
						time.Sleep(3 * time.Second)
					}
					return v, nil
				}, flow.Server("cpu"))
				began, lastLate := time.Now(), 0
				flow.Sink(flow.Map(stalling, "work", working(200*time.Microsecond)), "out", func(_ context.Context, v int) error {
					time.Sleep(200 * time.Microsecond)
					if time.Since(began) > time.Duration(v+1)*every+deadline {
						lastLate = v
					}
					return nil
				})
				besideBulk(t, f)
				// The stall ends at message 1,600. With the whole core, the backlog is gone by 1,975.
				if lastLate < 1600 || lastLate > 2400 {
					t.Fatalf("message %d was the last to be late", lastLate)
				}
			})
		})
	}
}

func TestARareAlertBehindAFilterIsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("readings", qos.Linear(0), onCore)
		hot := flow.Filter(paced(f, "in", 10_000, 500*time.Microsecond), "hot", func(v int) bool {
			time.Sleep(100 * time.Microsecond)
			return v == 9_000
		})
		flow.Sink(hot, "page", taking(time.Millisecond), flow.Cost(qos.Deadline(10*time.Millisecond, 100)))
		if report := besideBulk(t, f); report.Delivered != 1 || report.OnTime != 1 {
			t.Fatalf("the alert took %v\n%v", report.Max, report)
		}
	})
}

func TestNoFlowStarves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("worthless", qos.Linear(0), onCore)
		flow.Sink(flow.FromSlice(f, "in", upTo(20)), "out", taking(time.Millisecond))
		// At 1% of the core, 20 ms of work takes 2 s.
		if report := besideBulk(t, f); report.Max < time.Second || report.Max > 3*time.Second {
			t.Fatalf("it took %v", report.Max)
		}
	})
}

func TestSharingSplitsAServerByShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := startNode(t, oneCore, runtime.WithPolicy(policies.Sharing()))
		small := deployFlow(t, node, endlessBulk("small"))
		large := deployFlow(t, node, endlessBulk("large", flow.Share(3)))
		time.Sleep(2 * time.Second)
		if split := float64(large.Report().Delivered) / float64(small.Report().Delivered); split < 2.85 || split > 3.15 {
			t.Fatalf("shares of 3 and 1 gave %.2f to 1", split)
		}
		if core := node.Report().Servers[0]; core.Utilization < 0.99 || core.Shares["large"] != 3 {
			t.Fatalf("%+v", core)
		}
	})
}

func TestAnUnorderedStageServesTheMostValuableMessageFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// On a concave cost the youngest message gains most.
		f, got := flow.New("f", qos.Concave(2, 1000, 1), onCore), new(collected[int])
		flow.Sink(paced(f, "in", 5, 10*time.Millisecond), "out", func(ctx context.Context, v int) error {
			time.Sleep(time.Second)
			return got.add(ctx, v)
		}, flow.Unordered())
		runFlow(t, f, oneCore, runtime.WithPolicy(policies.DQC()))
		if !slices.Equal(got.all(), []int{0, 4, 3, 2, 1}) {
			t.Fatal(got.all())
		}
	})
}

// Both flows have a deadline of 100 ms. One has 80 ms still to go on another
// server, which the first server knows only by feedback.
func TestFeedbackPutsFirstWhatHasFurthestToGo(t *testing.T) {
	for mode, wantOnTime := range map[feedback.Mode]bool{feedback.None: false, feedback.Service: true, feedback.Queueing: true} {
		t.Run(mode.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cost := qos.Deadline(100*time.Millisecond, 1)
				near, far := flow.New("near", cost, onCore), flow.New("far", cost, onCore)
				batches := flow.FlatMap(paced(near, "in", 50, 200*time.Millisecond), "batch", func(_ context.Context, v int, emit func(int)) error {
					for range 10 {
						emit(v)
					}
					return nil
				}, flow.Server("cpu"))
				flow.Sink(batches, "out", taking(5*time.Millisecond))
				behind := flow.Source(far, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
					time.Sleep(7 * time.Millisecond)
					for v := range 50 {
						time.Sleep(200 * time.Millisecond)
						_ = e.Emit(ctx, v)
					}
					return nil
				})
				first := flow.Map(behind, "first", working(5*time.Millisecond))
				flow.Sink(first, "out", taking(80*time.Millisecond), flow.Server("remote"))

				report, err := runtime.Run(t.Context(), []*flow.Flow{near, far}, oneCore, runtime.WithServer("remote", 1),
					runtime.WithPolicy(policies.LLS()), runtime.WithFeedback(mode))
				// Without feedback, only the share that guards against starvation saves any.
				if onTime := report.Flows[1].OnTime; err != nil || (wantOnTime && onTime < 47) || (!wantOnTime && onTime > 5) {
					t.Fatalf("%d of 50 were on time; error %v", onTime, err)
				}
			})
		})
	}
}

func TestYieldLetsUrgentWorkRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long, alerts := flow.New("long", qos.Linear(0.01), onCore), flow.New("alerts", qos.Deadline(5*time.Millisecond, 100), onCore)
		flow.Sink(flow.FromSlice(long, "in", upTo(1)), "out", func(ctx context.Context, _ int) error {
			for range 1000 {
				time.Sleep(time.Millisecond)
				flow.Yield(ctx)
			}
			return nil
		})
		flow.Sink(paced(alerts, "in", 50, 10*time.Millisecond), "out", taking(time.Millisecond))
		report, err := runtime.Run(t.Context(), []*flow.Flow{long, alerts}, oneCore)
		if err != nil || report.Flows[1].OnTime != 50 || report.Flows[0].Max != 1050*time.Millisecond {
			t.Fatal(err, "\n", report)
		}
	})
}

func TestYieldIsSafeFromAnyGoroutineAtAnyTime(t *testing.T) {
	flow.Yield(t.Context())
	var stop atomic.Bool
	f, stopped := newFlow("f", flow.Defaults(flow.Queue(2))), make(chan struct{}, 4)
	many := flow.FlatMap(flow.FromSlice(f, "in", upTo(20)), "many", func(ctx context.Context, v int, emit func(int)) error {
		if v < cap(stopped) {
			go func() {
				for !stop.Load() {
					flow.Yield(ctx)
					time.Sleep(10 * time.Microsecond)
				}
				flow.Yield(ctx) // its job has ended
				stopped <- struct{}{}
			}()
		}
		for i := range 300 {
			emit(300*v + i)
		}
		return nil
	}, flow.Parallel(2))
	got := collect(many, "out")
	runFlow(t, f, runtime.WithWorkers(2))
	stop.Store(true)
	for range cap(stopped) {
		<-stopped
	}
	if !slices.Equal(got.all(), upTo(6000)) {
		t.Fatal("values were lost or reordered")
	}
}

func TestAFlowIsBackAtItsShareWithinASecondOfASlowCall(t *testing.T) {
	for _, c := range []struct {
		first, calls int64
		slow         time.Duration
	}{{1, 1, 5 * time.Millisecond}, {1, 1, 3 * time.Second}, {2, 1, time.Second}, {1000, 1, 20 * time.Millisecond}, {1000, 1, time.Second}, {1000, 3, 300 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			node, over := startNode(t, oneCore), make(chan struct{})
			var calls atomic.Int64
			for i := range 3 {
				f := newFlow(fmt.Sprint(i), onCore)
				flow.Sink(flow.FromSeq(f, "in", endless), "out", func(context.Context, int) error {
					if time.Sleep(500 * time.Microsecond); i != 1 {
						return nil
					}
					if n := calls.Add(1) - c.first; n >= 0 && n < c.calls {
						if time.Sleep(c.slow); n == c.calls-1 {
							close(over)
						}
					}
					return nil
				}, flow.Queue(64))
				deployFlow(t, node, f)
			}
			<-over
			time.Sleep(time.Second)
			before := calls.Load()
			if time.Sleep(time.Second); calls.Load()-before < 600 {
				t.Errorf("after %+v it made %d calls a second, where 667 are its share", c, calls.Load()-before)
			}
		})
	}
}

func TestWorkersFollowGOMAXPROCSUnlessTheyWereSet(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		following, fixed := startNode(t), startNode(t, runtime.WithWorkers(1))
		var inside atomic.Int64
		f := newFlow("f")
		flow.Sink(flow.FromSeq(f, "in", endless), "out", func(context.Context, int) error {
			inside.Add(1)
			time.Sleep(time.Millisecond) // too short for a spare
			inside.Add(-1)
			return nil
		}, flow.Parallel(8))
		deployFlow(t, following, f)
		for _, cores := range []int{3, 2} {
			goruntime.GOMAXPROCS(cores)
			time.Sleep(300*time.Millisecond + time.Millisecond/2)
			if n := inside.Load(); n != int64(cores) || following.Report().Servers[0].Workers != cores || fixed.Report().Servers[0].Workers != 1 {
				t.Errorf("%d calls at once on %d cores: %+v", n, cores, following.Report().Servers)
			}
			time.Sleep(time.Millisecond / 2)
		}
	})
}
