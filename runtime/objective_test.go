package runtime_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// poisson adds an endless source whose rate depends on the time since it started.
func poisson(f *flow.Flow, seed uint64, perSecond func(time.Duration) float64) flow.Stream[int] {
	return flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
		random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
		for i, due := 0, began; ; i++ {
			due = due.Add(time.Duration(random.ExpFloat64() / perSecond(due.Sub(began)) * float64(time.Second)))
			time.Sleep(time.Until(due))
			if err := e.EmitAt(ctx, i, due); err != nil {
				return err
			}
		}
	})
}

func always(rate float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return rate }
}

// timely has two stages, which take 4 ms together.
func timely(name string, cost qos.Func, perSecond func(time.Duration) float64) *flow.Flow {
	f := flow.New(name, cost, onCore)
	flow.Sink(flow.Map(poisson(f, uint64(len(name)), perSecond), "first", working(2*time.Millisecond)), "out", taking(2*time.Millisecond))
	return f
}

func bulkAt(slope float64) *flow.Flow {
	f := flow.New("bulk", qos.Linear(slope), onCore)
	flow.Sink(flow.FromSeq(f, "in", endless), "out", taking(5*time.Millisecond), flow.Queue(64))
	return f
}

// onTimeOver waits, and returns the part of each job's deliveries meanwhile that was on time, and their number.
func onTimeOver(d time.Duration, jobs ...*runtime.Job) (parts []float64, counts []int64) {
	var before []runtime.FlowReport
	for _, job := range jobs {
		before = append(before, job.Report())
	}
	time.Sleep(d)
	for i, job := range jobs {
		now := job.Report()
		counts = append(counts, now.Delivered-before[i].Delivered)
		parts = append(parts, float64(now.OnTime-before[i].OnTime)/float64(counts[i]))
	}
	return parts, counts
}

func TestAnObjectiveIsMetWhateverBulkWorkCosts(t *testing.T) {
	for _, slope := range []float64{1e6, 1000, 1, 0.001}[:race.Choose(4, 1)] {
		t.Run(fmt.Sprint(slope), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := startNode(t, oneCore)
				bulk := deployFlow(t, node, bulkAt(slope))
				job := deployFlow(t, node, timely("api", qos.SLO(0.99, 50*time.Millisecond), func(since time.Duration) float64 {
					return float64(50 + 50*min(since/time.Minute, 1))
				}))
				time.Sleep(10 * time.Second)
				for at := 20; at <= 120; at += 10 { // an oscillation would miss in some of these
					if parts, counts := onTimeOver(10*time.Second, job, bulk); !(parts[0] >= 0.99) || counts[1] < 1100 {
						t.Errorf("up to %d s, %.3f were on time, beside %d of bulk: %+v", at, parts[0], counts[1], job.Report().Objective)
					}
				}
				if o := job.Report().Objective; o.Unmet || o.Achieved < 0.99 || o.Penalty > 1e4*slope {
					t.Errorf("%+v", o)
				}
			})
		})
	}
}

func TestTwoObjectivesThatCanBothBeMetAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := startNode(t, oneCore)
		deployFlow(t, node, bulkAt(1000))
		tight := deployFlow(t, node, timely("tight", qos.SLO(0.99, 25*time.Millisecond), always(60)))
		loose := deployFlow(t, node, timely("looser", qos.SLO(0.99, 150*time.Millisecond), always(140)))
		time.Sleep(20 * time.Second)
		if parts, _ := onTimeOver(time.Minute, tight, loose); !(parts[0] >= 0.99 && parts[1] >= 0.99) {
			t.Errorf("%.4f were on time:\n%v", parts, node.Report())
		}
	})
}

func TestAnObjectiveThatCannotBeMetIsReportedAndStarvesNobody(t *testing.T) {
	for name, f := range map[string]func() *flow.Flow{
		"too short": func() *flow.Flow { return timely("api", qos.SLO(0.99, 3*time.Millisecond), always(100)) },
		"too many":  func() *flow.Flow { return timely("api", qos.SLO(0.99, 50*time.Millisecond), always(400)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := startNode(t, oneCore)
				bulk, job := deployFlow(t, node, bulkAt(1)), deployFlow(t, node, f())
				other := deployFlow(t, node, timely("other", qos.SLO(0.99, 50*time.Millisecond), always(10)))
				time.Sleep(15 * time.Second)
				parts, counts := onTimeOver(15*time.Second, bulk, other)
				if !job.Report().Objective.Unmet || !strings.Contains(node.Report().String(), "cannot be met") || counts[0] < 300 || parts[1] < 0.99 {
					t.Errorf("bulk had %d, and the other objective %.3f:\n%v", counts[0], parts[1], node.Report())
				}
			})
		})
	}
}

func TestAClassHasAnObjectiveOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("api", qos.Linear(1e9), onCore)
		in := flow.Classes(poisson(f, 1, always(300)), tierOf, map[string]qos.Func{"gold": qos.SLO(0.99, 30*time.Millisecond)})
		flow.Sink(in, "out", taking(4*time.Millisecond), flow.Queue(100), flow.OnFull(flow.DropOldest))
		job := deployFlow(t, startNode(t, oneCore), f)
		time.Sleep(10 * time.Second)
		before := classRow(job.Report(), "gold")
		time.Sleep(20 * time.Second)
		if gold := classRow(job.Report(), "gold"); gold.Delivered-before.Delivered < 500 || (gold.Delivered-gold.OnTime)-(before.Delivered-before.OnTime) > 5 {
			t.Errorf("%v", job.Report())
		}
	})
}

func TestGoldLosesNothingWhileItsPenaltyIsBeingFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		f := flow.New("api", qos.Deadline(100*ms, 1), flow.CallerContext(), flow.DropExpired())
		service := flow.NewService(f, "calls", func(in flow.Stream[int]) flow.Stream[int] {
			return backend(steady(10*ms), flow.Server("db"), flow.Unordered())(flow.Classes(in, tierOf, map[string]qos.Func{"gold": qos.SLO(0.99, 50*ms)}))
		})
		job := deployFlow(t, startNode(t, runtime.WithServer("db", 4)), f)
		all, began := &callers{perSecond: 600, patience: 100 * ms, length: 30 * time.Second}, time.Now()
		all.run(1, func(ctx context.Context, i int) error {
			_, err := service.Call(ctx, i)
			if err != nil && tierOf(i) == "gold" {
				t.Errorf("after %v: %v, at %+v", time.Since(began), err, classRow(job.Report(), "gold").Objective)
			}
			return err
		})
	})
}
