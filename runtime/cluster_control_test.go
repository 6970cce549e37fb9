package runtime_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/feedback"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// everyPeriod emits size(i) values at the start of period i, born then.
func everyPeriod(f *flow.Flow, period time.Duration, periods int, size func(i int) int) flow.Stream[int] {
	return flow.Source(f, "source", func(ctx context.Context, e *flow.Emitter[int]) error {
		start := time.Now()
		for i := range periods {
			due := start.Add(time.Duration(i) * period)
			time.Sleep(time.Until(due))
			for range size(i) {
				if err := e.EmitAt(ctx, i, due); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func sleeping(d time.Duration) func(context.Context, int) (int, error) {
	return func(_ context.Context, v int) (int, error) {
		time.Sleep(d)
		return v, nil
	}
}

// runAll has each flow's owner deploy it, and returns a's report when all have ended.
func (s *site) runAll(owners ...string) runtime.Report {
	var jobs []*runtime.Job
	for i, owner := range owners {
		job, err := s.nodes[owner].Deploy(s.patience(), s.flows(owner)[i])
		s.must(err)
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		s.finish(job)
	}
	return s.nodes["a"].Report()
}

// Two flows share a server on a. The one with the later deadline has less time
// to spare, but only its far node knows that.
func TestClusterFeedbackFromTheFarNodeLowersTheCost(t *testing.T) {
	costs := map[feedback.Mode]float64{}
	for _, mode := range []feedback.Mode{feedback.None, feedback.Queueing} {
		atSite(t, nil, func(s *site) {
			s.options = []runtime.Option{
				runtime.WithPolicy(policies.LLS()), runtime.WithFeedback(mode), runtime.WithServer("shared", 1),
				runtime.WithServer("short", 4), runtime.WithServer("long", 4),
			}
			s.flows = func(string) (flows []*flow.Flow) {
				for _, c := range []struct {
					name          string
					deadline, far time.Duration
				}{{"short", 100 * time.Millisecond, 0}, {"long", 140 * time.Millisecond, 90 * time.Millisecond}} {
					f := flow.New(c.name, qos.Deadline(c.deadline, 1))
					near := flow.Map(everyPeriod(f, 250*time.Millisecond, 40, func(int) int { return 4 }), "near", sleeping(10*time.Millisecond), flow.Server("shared"))
					flow.Sink(flow.Map(near, "far", sleeping(c.far), flow.On("b"), flow.Server(c.name)), "sink", discard, flow.On("b"))
					flows = append(flows, f)
				}
				return flows
			}
			s.start("a", "b")
			costs[mode] = s.runAll("a", "a").MeanCost
		})
	}
	if t.Logf("mean costs: %v", costs); costs[feedback.Queueing] > costs[feedback.None]/2 {
		t.Error("feedback did not halve the cost")
	}
}

func TestClusterOptimizerSetsSharesOnTheFarNode(t *testing.T) {
	atSite(t, nil, func(s *site) {
		s.options = []runtime.Option{runtime.WithPolicy(policies.SMBS()), runtime.WithServer("far", 1)}
		s.flows = func(string) (flows []*flow.Flow) {
			for i, name := range []string{"cheap", "dear"} {
				// The flows differ only at their sinks, which are not where they compete.
				f := flow.New(name, qos.Linear(1))
				far := flow.Map(everyPeriod(f, 100*time.Millisecond, 60, func(int) int { return 4 }), "far", sleeping(10*time.Millisecond), flow.On("b"), flow.Server("far"))
				flow.Sink(far, "sink", discard, flow.Cost(qos.Linear(float64(1+99*i))))
				flows = append(flows, f)
			}
			return flows
		}
		s.start("a", "b", "c")
		var shares map[string]float64
		time.AfterFunc(5*time.Second, func() {
			servers := s.nodes["b"].Report().Servers
			s.Set(func() {
				shares = servers[slices.IndexFunc(servers, func(r runtime.ServerReport) bool { return r.Name == "far" })].Shares
			})
		})
		s.runAll("a", "c")
		s.Set(func() {
			if shares["dear"] < 3*shares["cheap"] {
				s.t.Errorf("shares on b = %v", shares)
			}
		})
	})
}

// A flow of node a bursts into a server on b, where it would make a flow of b's own late.
func TestClusterBurstCheckSeesFarServers(t *testing.T) {
	for size, wantLimit := range map[int]bool{3: false, 20: true} {
		atSite(t, nil, func(s *site) {
			s.options = []runtime.Option{
				runtime.WithPolicy(policies.FIFO()), runtime.WithServer("far", 1), runtime.WithBurstControl(burst.Config{Slot: time.Second}),
			}
			s.flows = func(string) []*flow.Flow {
				bursty, steady := flow.New("bursty", qos.Linear(1), flow.Sheddable()), flow.New("steady", qos.Deadline(2*time.Second, 1))
				rise := func(i int) int { return map[bool]int{false: 1, true: size}[i >= 140] }
				for f, sizes := range map[*flow.Flow]func(int) int{bursty: rise, steady: func(int) int { return 1 }} {
					far := flow.Map(everyPeriod(f, 500*time.Millisecond, 160, sizes), "far", sleeping(100*time.Millisecond), flow.On("b"), flow.Server("far"))
					flow.Sink(far, "sink", discard, flow.On("b"))
				}
				return []*flow.Flow{bursty, steady}
			}
			s.start("a", "b")
			report := s.runAll("a", "b")
			limited := slices.ContainsFunc(report.Burst.Decisions, func(d burst.Decision) bool {
				return d.Action == burst.Limit && strings.Contains(d.Reason, "b/far") && strings.Contains(d.Reason, "steady")
			})
			if limited != wantLimit || (report.Flows[0].Dropped > 0) != wantLimit {
				s.t.Errorf("at %d a period, dropped %d after %+v", size, report.Flows[0].Dropped, report.Burst.Decisions)
			}
		})
	}
}
