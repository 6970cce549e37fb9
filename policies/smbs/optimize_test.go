package smbs

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
)

func TestLinearCostsGetPriorityByCostOverService(t *testing.T) {
	// The slow flow is dearer by the message, but cheaper by the second of service.
	p := problem(pipeline("slow", 40, qos.Linear(2), 10*ms, "a"), pipeline("quick", 300, qos.Linear(1), ms, "a"))
	for _, e := range []Evaluator{Replay(), CostOfMean(), Exponential(), Histogram()} {
		if got := optimize(t, p, Options{Evaluator: e, Visits: 150_000}).Shares["a"]["quick"]; got < 0.95 {
			t.Errorf("%T gave the quick flow %.3f", e, got)
		}
	}
}

// bowl is an evaluator whose least cost is at known shares.
type bowl Shares

func (b bowl) Costs(_ context.Context, _ Problem, candidates []Shares, _ Trial) (costs []float64, _ error) {
	for _, shares := range candidates {
		cost := 0.0
		for server, flows := range shares {
			for flow, share := range flows {
				cost += math.Pow(math.Log(share/b[server][flow]), 2)
			}
		}
		costs = append(costs, cost)
	}
	return costs, nil
}

func TestSearchFindsTheLeastOfItsEvaluator(t *testing.T) {
	p := problem(pipeline("x", 1, delay, ms, "a", "b"), pipeline("y", 1, delay, ms, "a", "b"), pipeline("z", 1, delay, ms, "a"))
	best := bowl{"a": {"x": 0.7, "y": 0.02, "z": 0.28}, "b": {"x": 0.1, "y": 0.9}}
	for server, flows := range optimize(t, p, Options{Evaluator: best}).Shares {
		for flow, share := range flows {
			near(t, flow+" on "+server, share, best[server][flow], 0.15)
		}
	}
	// Shares in force that are the best there are stay as they are.
	if got := optimize(t, p, Options{Evaluator: best, Current: Shares(best)}); got.MeanCost > 1e-20 {
		t.Errorf("moved to %v", got.Shares)
	}
}

func TestMatchesAGridSearch(t *testing.T) {
	// Squares want neither flow starved, so the best share is well inside the range.
	p := problem(pipeline("x", 350, qos.Convex(3, 2), ms, "a"), pipeline("y", 350, qos.Convex(1, 2), ms, "a"))
	candidates := []Shares{optimize(t, p, Options{Visits: 500_000}).Shares}
	for _, share := range []float64{0.5, 0.6, 0.7, 0.8, 0.9, 0.99} {
		candidates = append(candidates, Shares{"a": {"x": share, "y": 1 - share}})
	}
	found := costs(t, Replay(), p, 50_000, candidates...)
	near(t, "the cost", found[0], slices.Min(found[1:]), 0.03)
}

func TestOverloadFallsOnTheCheapestFlow(t *testing.T) {
	p := problem(pipeline("bulk", 900, qos.Deadline(50*ms, 1), ms, "a"), pipeline("orders", 700, qos.Deadline(50*ms, 30), ms, "a"))
	got := optimize(t, p, Options{Visits: 200_000})
	if !slices.Equal(got.Overloaded, []string{"a"}) || got.Shares["a"]["orders"] < 0.75 || got.MeanCost > got.EqualCost/5 {
		t.Errorf("got %+v", got)
	}
}

func TestRareFlowCountsBesideAFlood(t *testing.T) {
	flood := pipeline("flood", 900_000, qos.Linear(1e-3), ms/1000, "a")
	alerts := pipeline("alerts", 5, qos.Deadline(3*ms, 1000), ms, "a")
	if got := optimize(t, problem(flood, alerts), Options{Visits: 200_000}); got.Shares["a"]["alerts"] < 0.9 {
		t.Errorf("got %+v", got)
	}
}

func TestSharesInForceWinTies(t *testing.T) {
	never := qos.Deadline(1e6*ms, 1)
	p := problem(pipeline("x", 1, never, ms, "a"), pipeline("y", 1, never, ms, "a"), pipeline("idle", 0, never, ms, "b"))
	got := optimize(t, p, Options{Current: Shares{"a": {"x": 3}}, Visits: 1000})
	if want := (Shares{"a": {"x": 0.75, "y": 0.25}, "b": {"idle": 1}}); !reflect.DeepEqual(got.Shares, want) {
		t.Errorf("got %v, want %v", got.Shares, want)
	}
}

func TestResultsAreSoundAndRepeatable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		p := tangle(seed, rapid.IntRange(1, 5).Draw(t, "flows"), rapid.IntRange(2, 4).Draw(t, "servers"), rapid.Float64Range(0.1, 1.5).Draw(t, "load"))
		p.Workers = map[string]int{"0": rapid.IntRange(1, 3).Draw(t, "workers")}
		var progress []float64
		got := optimize(t, p, Options{Visits: 1000, Seed: seed, Parallel: 1, Progress: func(done float64) { progress = append(progress, done) }})
		if got.MeanCost > got.EqualCost || got.MeanCost > got.CurrentCost {
			t.Errorf("worse than where it began: %+v", got)
		}
		for server, flows := range got.Shares {
			sum := 0.0
			for _, share := range flows {
				sum += share
				if share < 0.99e-4/float64(len(flows)) {
					t.Errorf("a share of %g", share)
				}
			}
			near(t, "the sum on "+server, sum, 1, 1e-9)
		}
		if !slices.IsSorted(progress) || progress[len(progress)-1] != 1 {
			t.Errorf("progress went %v", progress)
		}
		if seed%4 == 0 && !reflect.DeepEqual(got, optimize(t, p, Options{Visits: 1000, Seed: seed, Parallel: 3})) {
			t.Error("three goroutines gave another result")
		}
	})
}

// meter is an evaluator that adds up the visits it is asked for.
type meter struct{ visits int }

func (m *meter) Costs(_ context.Context, _ Problem, candidates []Shares, t Trial) ([]float64, error) {
	m.visits += len(candidates) * t.Visits
	return make([]float64, len(candidates)), nil
}

func TestACrowdedServerGetsFewerVisits(t *testing.T) {
	const budget = 1_000_000
	visits := func(workers int) int {
		rate := 400 * float64(workers)
		p := problem(pipeline("x", rate, delay, ms, "a"), pipeline("y", rate, delay, ms, "a"))
		p.Workers = map[string]int{"a": workers}
		var m meter
		optimize(t, p, Options{Evaluator: &m, Visits: budget})
		return m.visits
	}
	near(t, "the visits on one worker", float64(visits(1)), budget, 0.01)
	if got := visits(64); got > budget/5 {
		t.Errorf("64 workers got %d visits of %d", got, budget)
	}
}

func TestAgendaKnowsTheSoonest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := newAgenda(rapid.IntRange(1, 20).Draw(t, "slots"))
		for range 50 {
			a.set(rapid.IntRange(0, len(a.times)-1).Draw(t, "slot"), rapid.SampledFrom([]float64{0, 1, 2, 3, math.Inf(1)}).Draw(t, "at"))
			if slot, at := a.soonest(); at != slices.Min(a.times) || a.times[slot] != at {
				t.Fatalf("slot %d at %v is not the soonest of %v", slot, at, a.times)
			}
		}
	})
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Optimize(ctx, tangle(1, 4, 2, 0.8), Options{Visits: 100_000, Progress: func(float64) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*Problem, *Flow, *Options){
		"no flows":                        func(p *Problem, _ *Flow, _ *Options) { p.Flows = nil },
		"the same name":                   func(p *Problem, f *Flow, _ *Options) { p.Flows = append(p.Flows, *f) },
		"-1 workers":                      func(p *Problem, _ *Flow, _ *Options) { p.Workers = map[string]int{"a": -1} },
		"at least one source":             func(_ *Problem, f *Flow, _ *Options) { f.Sources = nil },
		`flow "f": source 0: the rate is`: func(_ *Problem, f *Flow, _ *Options) { f.Sources[0].Rate = math.Inf(1) },
		"each phase":                      func(_ *Problem, f *Flow, _ *Options) { f.Sources[0].Phases = []Phase{{0, 1}} },
		"stage 1: it feeds stage 7":       func(_ *Problem, f *Flow, _ *Options) { f.Stages[1].Next = []int{7} },
		"a cycle":                         func(_ *Problem, f *Flow, _ *Options) { f.Stages[1].Next = []int{0} },
		"negative":                        func(_ *Problem, f *Flow, _ *Options) { f.Stages[0].Service = -1 },
		"selectivity":                     func(_ *Problem, f *Flow, _ *Options) { f.Stages[0].Selectivity = math.NaN() },
		"stage 1: ":                       func(_ *Problem, f *Flow, _ *Options) { f.Cost = qos.Linear(-1) },
		"a share of -1":                   func(_ *Problem, _ *Flow, o *Options) { o.Current = Shares{"a": {"f": -1}} },
	} {
		p, o := problem(pipeline("f", 1, delay, ms, "a", "b")), Options{}
		spoil(&p, &p.Flows[0], &o)
		if _, err := Optimize(t.Context(), p, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func BenchmarkOptimize16FlowsOn4Servers(b *testing.B) {
	p := tangle(1, 16, 4, 0.9)
	var got Result
	for b.Loop() {
		got = optimize(b, p, Options{})
	}
	b.ReportMetric(got.MeanCost/got.EqualCost, "cost/equal")
}
