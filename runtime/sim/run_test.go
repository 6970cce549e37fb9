package sim_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func TestWorkedByHand(t *testing.T) {
	after := func(stage sim.Stage, link time.Duration, above ...int) sim.Stage {
		stage.Link, stage.After = link, above
		return stage
	}
	change := func(flow sim.Flow, share, slope float64) sim.Flow {
		flow.Share, flow.Cost = share, qos.Linear(slope)
		return flow
	}
	tests := []struct {
		name   string
		policy policies.Policy
		model  sim.Model
		want   []time.Duration // each flow's mean delay
	}{
		{"an idle share passes on", policies.Sharing(), sim.Model{Flows: []sim.Flow{
			change(once("x", 0, 1, fixed("a", 30*ms)), 3, 1), once("y", 0, 1, fixed("a", 30*ms)),
		}}, []time.Duration{40 * ms, 60 * ms}},
		{"a static share does not", sim.StaticSharing(), sim.Model{Flows: []sim.Flow{
			change(once("x", 0, 1, fixed("a", 30*ms)), 3, 1), once("y", 0, 1, fixed("a", 30*ms)),
		}}, []time.Duration{40 * ms, 120 * ms}},
		{"a message uses at most one worker", policies.Sharing(), sim.Model{Servers: []sim.Server{{Name: "a", Workers: 3}}, Flows: []sim.Flow{
			change(once("x", 0, 1, fixed("a", 100*ms)), 100, 1), once("y", 0, 4, fixed("a", 10*ms)),
		}}, []time.Duration{100 * ms, 15 * ms}},
		{"later stages run first", policies.Sharing(), sim.Model{Flows: []sim.Flow{
			once("x", 0, 2, fixed("a", 10*ms), fixed("a", 10*ms)),
		}}, []time.Duration{30 * ms}},
		{"a message runs to completion", policies.DQC(), sim.Model{Flows: []sim.Flow{
			once("x", 0, 1, fixed("a", 100*ms)), change(once("y", 15*ms, 1, fixed("a", 5*ms)), 1, 9),
		}}, []time.Duration{100 * ms, 90 * ms}},
		{"or to the end of its slice", policies.DQC(), sim.Model{Slice: 10 * ms, Flows: []sim.Flow{
			once("x", 0, 1, fixed("a", 100*ms)), change(once("y", 15*ms, 1, fixed("a", 5*ms)), 1, 9),
		}}, []time.Duration{105 * ms, 10 * ms}},
		{"a diamond delivers by both ways", policies.FIFO(), sim.Model{Flows: []sim.Flow{once("x", 0, 1,
			fixed("a", ms), after(fixed("b", 10*ms), 2*ms, 0), after(fixed("c", 20*ms), 0, 0), after(fixed("d", 4*ms), 0, 1, 2),
		)}}, []time.Duration{(17 + 25) * ms / 2}},
	}
	for _, test := range tests {
		test.model.For = time.Second
		for i, flow := range run(t, test.model, test.policy).Flows {
			near(t, test.name+": "+flow.Name, flow.Mean, test.want[i], 1e-6)
		}
	}
}

func TestPhasesAndBursts(t *testing.T) {
	flow := simple("f", qos.Linear(1), 100*ms, 10*ms)
	flow.Arrivals.Phases = []sim.Phase{{For: time.Second, Factor: 0}, {For: 2 * time.Second, Factor: 3}}
	flow.Arrivals.Bursts = []sim.Burst{{At: 4 * time.Second, For: time.Second, Factor: 7}}
	flow.Arrivals.Regular = true
	result := run(t, sim.Model{For: 30 * time.Second, Flows: []sim.Flow{flow}}, nil)
	near(t, "regular messages", result.Flows[0].Emitted, 10*60+6*30, 0)
	near(t, "load", result.Servers[0].Load, 0.2, 1e-9)
	near(t, "peak load", result.Servers[0].PeakLoad, 2.1, 1e-9)

	// Phases far shorter than a gap must not be stepped through one by one.
	flow.Arrivals = sim.Arrivals{Every: time.Second, Phases: []sim.Phase{{For: 1, Factor: 4}, {For: 1}}}
	result = run(t, sim.Model{For: time.Hour, Flows: []sim.Flow{flow}}, nil)
	near(t, "Poisson messages", result.Flows[0].Emitted, 7200, 0.04)
}

func TestFeedbackHelps(t *testing.T) {
	through := simple("through", qos.Sigmoid(100, 200*ms, 10*ms), 25*ms, 10*ms)
	through.Stages = append(through.Stages, sim.Stage{Server: "b", Service: 10 * ms, Link: 120 * ms})
	model := sim.Model{Messages: 20_000, Flows: []sim.Flow{through, simple("local", qos.Linear(20), 25*ms, 10*ms)}}
	costs := map[feedback.Mode]float64{}
	for _, mode := range []feedback.Mode{feedback.None, feedback.Queueing} {
		result, err := sim.Run(t.Context(), model, sim.Config{Policy: policies.DQC(), Feedback: mode})
		if err != nil {
			t.Fatal(err)
		}
		costs[mode] = result.MeanCost
	}
	if costs[feedback.Queueing] > 0.7*costs[feedback.None] {
		t.Errorf("knowing of the slow link should cut the cost; got %v", costs)
	}
}

func TestOverloadFinishesAndSaysSo(t *testing.T) {
	flow := simple("f", qos.Sigmoid(1, 50*ms, 10*ms), 5*ms, 10*ms)
	flow.Unordered = true
	model := sim.Model{Messages: 3000, Flows: []sim.Flow{flow}}
	for _, policy := range []policies.Policy{policies.FIFO(), policies.Lookahead(), policies.Sharing()} {
		result := run(t, model, policy)
		if !result.Servers[0].Overloaded || result.Flows[0].Delivered != 3000 {
			t.Errorf("%s: got %+v", policy.Name(), result)
		}
	}
	model.Flows = []sim.Flow{simple("large", qos.Linear(1), 10*ms, 6*ms), simple("small", qos.Linear(1), 10*ms, ms)}
	if run(t, model, policies.Sharing()).Servers[0].Overloaded || !run(t, model, sim.StaticSharing()).Servers[0].Overloaded {
		t.Error("a flow that needs 60% should overload a static half share, and not a dynamic one")
	}
}

func TestGivenShares(t *testing.T) {
	model := sim.Model{For: time.Second, Flows: []sim.Flow{once("x", 0, 1, fixed("a", 30*ms)), once("y", 0, 1, fixed("a", 30*ms))}}
	config := sim.Config{Policy: policies.SMBS(), Shares: smbs.Shares{"a": {"y": 3}}}
	result, err := sim.Run(t.Context(), model, config)
	if err != nil {
		t.Fatal(err)
	}
	near(t, "delay", result.Flows[1].Mean, 40*ms, 1e-6)

	config.Shares["a"]["z"] = 1
	if _, err := sim.Run(t.Context(), model, config); err == nil || !strings.Contains(err.Error(), `no flow "z"`) {
		t.Errorf("got %v for the share of an unknown flow", err)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	model := sim.Model{Messages: 1e12, Flows: []sim.Flow{simple("f", qos.Linear(1), ms, ms/2)}}
	if _, err := sim.Run(ctx, model, sim.Config{Progress: func(float64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func drawModel(t *rapid.T) sim.Model {
	span := func(label string, least, most int) time.Duration {
		return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * ms
	}
	costs := []qos.Func{qos.Linear(1), qos.Convex(1, 2), qos.Deadline(20*ms, 1), qos.Sigmoid(1, 30*ms, 5*ms)}
	model := sim.Model{
		Messages: rapid.Int64Range(1, 60).Draw(t, "messages"), Slice: span("slice", 0, 3),
		Servers: []sim.Server{{Name: "a", Workers: rapid.IntRange(1, 3).Draw(t, "workers")}},
	}
	for range rapid.IntRange(1, 3).Draw(t, "flows") {
		flow := sim.Flow{
			Cost: rapid.SampledFrom(costs).Draw(t, "cost"), Share: rapid.Float64Range(0.1, 10).Draw(t, "share"),
			Unordered: rapid.Bool().Draw(t, "unordered"),
			Arrivals:  sim.Arrivals{Every: span("every", 1, 20), Regular: rapid.Bool().Draw(t, "regular"), Batch: rapid.IntRange(1, 4).Draw(t, "batch")},
		}
		for i := range rapid.IntRange(1, 4).Draw(t, "stages") {
			flow.Stages = append(flow.Stages, sim.Stage{
				Server: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "server"), Service: span("service", 1, 5), Link: span("link", 0, 2),
				Distribution: sim.Distribution(rapid.IntRange(0, 3).Draw(t, "distribution")),
				Selectivity:  rapid.SampledFrom([]float64{1, 0.5, 1.5}).Draw(t, "selectivity"),
				After:        rapid.SliceOfNDistinct(rapid.IntRange(sim.Source, i-1), 0, 2, rapid.ID).Draw(t, "after"),
			})
		}
		model.Flows = append(model.Flows, flow)
	}
	return model
}

// Whatever the policy, a run repeats exactly, delivers the same messages and does the same work.
func TestAllPoliciesMeetTheSameMessages(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		model := drawModel(rt)
		policy := rapid.SampledFrom(append(indexPolicies(), policies.Sharing(), sim.StaticSharing())).Draw(rt, "policy")
		summary := func(r sim.Result) (lines []string) {
			for _, f := range r.Flows {
				lines = append(lines, fmt.Sprint(f.Emitted, f.Delivered))
			}
			for _, s := range r.Servers {
				if s.Utilization > 1+1e-9 {
					rt.Errorf("server %s did more than it can: %v", s.Name, s.Utilization)
				}
				lines = append(lines, time.Duration(s.Utilization*float64(r.Elapsed)+0.51).String())
			}
			return lines
		}
		result := run(t, model, policy)
		if diff := cmp.Diff(result, run(t, model, policy)); diff != "" {
			rt.Errorf("a second run differs:\n%s", diff)
		}
		if diff := cmp.Diff(summary(run(t, model, policies.FIFO())), summary(result)); diff != "" {
			rt.Errorf("it differs from fifo:\n%s", diff)
		}
	})
}

func TestCostOverflowIsAnError(t *testing.T) {
	model := sim.Model{Messages: 10, Flows: []sim.Flow{simple("f", qos.Deadline(0, 1e308), 10*ms, ms)}}
	if _, err := sim.Run(t.Context(), model, sim.Config{}); err == nil || !strings.Contains(err.Error(), "scale the cost functions down") {
		t.Errorf("got %v", err)
	}
}

func TestAModelsMethodsResolveIt(t *testing.T) {
	model := sim.Model{Flows: []sim.Flow{simple("f", qos.Linear(1), 40*ms, 10*ms)}}
	busier, err := model.AtLoad(0.5)
	if err != nil || busier.Flows[0].Arrivals.Every != 20*ms {
		t.Errorf("at a load of 0.5: %+v, %v", busier, err)
	}
	server := model.Flows[0].Stages[0].Server
	if loads, err := model.Loads(); err != nil || loads[server] != 0.25 {
		t.Errorf("the loads are %v, %v", loads, err)
	}
	if problem, _, err := model.Problem(); err != nil || len(problem.Flows[0].Sources[0].Next) != 1 {
		t.Errorf("the problem is %+v, %v", problem, err)
	}
	_, loadsErr := sim.Model{}.Loads()
	_, emptyErr := sim.Model{}.AtLoad(1)
	_, zeroErr := model.AtLoad(0)
	_, _, problemErr := sim.Model{}.Problem()
	if loadsErr == nil || emptyErr == nil || zeroErr == nil || problemErr == nil {
		t.Errorf("want four errors; got %v, %v, %v and %v", loadsErr, emptyErr, zeroErr, problemErr)
	}
}
