package smbs

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/markovpredict"
	"github.com/actord/actord/qos"
)

var delay = qos.Linear(1)

func TestReplayMeetsClosedForms(t *testing.T) {
	changed := func(f Flow, change func(*Flow)) Problem {
		change(&f)
		return Problem{Flows: []Flow{f}, Workers: map[string]int{"pair": 2}}
	}
	half := func(servers ...string) Flow { return pipeline("f", 500, delay, ms, servers...) }
	double := qos.Linear(2)
	for name, c := range map[string]struct {
		Problem
		want float64 // milliseconds
	}{
		"M/M/1":              {problem(half("a")), 2},
		"M/M/2":              {changed(half("pair"), func(f *Flow) { f.Sources[0].Rate = 1000 }), 1 / 0.75},
		"one replica":        {changed(half("pair"), func(f *Flow) { f.Stages[0].Replicas = 1 }), 2},
		"M/D/1":              {changed(half("a"), func(f *Flow) { f.Stages[0].Shape = math.Inf(1) }), 1.5},
		"D/M/1":              {changed(half("a"), func(f *Flow) { f.Sources[0].Regular = true }), 1.255},
		"batches":            {changed(half("a"), func(f *Flow) { f.Sources[0].Batch = 3 }), 4},
		"tandem with a link": {changed(half("a", "b"), func(f *Flow) { f.Stages[1].Link = 5 * ms }), 9},
		"a filter":           {changed(half("a", "b"), func(f *Flow) { f.Stages[0].Selectivity = 0.4 }), 2 + 1.25},
		// Later stages first makes one queue, with Erlang service.
		"two stages on a server": {problem(pipeline("f", 500, delay, ms/2, "a", "a")), 1.75},
		"a split to a dearer sink": {changed(half("a", "b", "c"), func(f *Flow) {
			f.Stages[0].Next, f.Stages[1].Next, f.Stages[2].Cost = []int{1, 2}, nil, &double
		}), (4 + 2*4) / 2},
		// Slow phases are two M/M/1 queues, of which the busier has three messages in four.
		"phases": {changed(half("a"), func(f *Flow) {
			f.Sources[0].Phases = []Phase{{time.Hour, 1.2}, {time.Hour, 0.4}}
		}), 0.75/0.4 + 0.25/0.8},
	} {
		near(t, name, 1000*costs(t, Replay(), c.Problem, 60_000, nil)[0], c.want, 0.05)
	}
}

func TestReplayAgreesWithTheChain(t *testing.T) {
	for workers := 1; workers <= 3; workers += 2 {
		scale := float64(workers)
		p := problem(pipeline("x", 300*scale, qos.Linear(0), ms, "a"), pipeline("y", 100*scale, delay, 3*ms, "a"))
		p.Workers = map[string]int{"a": workers}
		shares := Shares{"a": {"x": 1, "y": 4}}
		near(t, "the replayed cost", costs(t, Replay(), p, 100_000, shares)[0], costs(t, CostOfMean(), p, 1e6, shares)[0], 0.04)
	}
}

func TestSparseSourcesKeepTheirRate(t *testing.T) {
	f := pipeline("f", 1, delay, ms, "a")
	f.Sources = slices.Repeat(f.Sources, 5000)
	n, err := newNetwork(problem(f))
	if err != nil {
		t.Fatal(err)
	}
	near(t, "the number of arrivals", float64(len(newWorkload(n, Trial{Visits: 5000}).arrivals)), 5000, 0.05)
}

func TestModelledCostsOfASquare(t *testing.T) {
	// An M/M/1 queue's delay is exponential, so its mean square is twice its squared mean.
	p := problem(pipeline("f", 5, qos.Convex(1, 2), 100*ms, "a"))
	near(t, "the cost of the mean", costs(t, CostOfMean(), p, 50_000, nil)[0], 0.04, 1e-3)
	near(t, "the exponential cost", costs(t, Exponential(), p, 50_000, nil)[0], 0.08, 1e-3)
	near(t, "the histogram's cost", costs(t, Histogram(), p, 50_000, nil)[0], 0.08, 0.05)
}

func TestPredictAddsUpAlongFlows(t *testing.T) {
	f := pipeline("f", 500, delay, ms/2, "a", "a", "b")
	f.Stages[1].Selectivity, f.Stages[2].Link = 0.8, 3*ms
	got, err := Predict(t.Context(), problem(f), nil, markovpredict.Options{})
	if err != nil {
		t.Fatal(err)
	}
	near(t, "the delay", got.Flows[0].MeanDelay.Seconds(), 0.002+0.003+0.0005/0.8, 1e-4)
	near(t, "the queue", got.Flows[0].MeanQueue, 1+0.25, 1e-4)
	near(t, "the second server's load", got.Servers[1].Load, 0.2, 1e-9)

	f.Sources[0].Rate = 1000
	_, err = Predict(t.Context(), problem(f), nil, markovpredict.Options{})
	if !errors.Is(err, markovpredict.ErrOverloaded) || !strings.Contains(err.Error(), `server "a"`) {
		t.Errorf("at full load: %v", err)
	}
}

func TestManyServersShareThePredictionsEffort(t *testing.T) {
	var p Problem
	for i := range 256 {
		p.Flows = append(p.Flows, pipeline(strconv.Itoa(i), 1, delay, ms, strconv.Itoa(i)))
	}
	p.Flows = append(p.Flows, pipeline("x", 450, delay, ms, "0"), pipeline("y", 450, delay, ms, "0"))
	got, err := Predict(t.Context(), p, nil, markovpredict.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if busy, quiet := got.Servers[0].Method, got.Servers[1].Method; busy != markovpredict.Sampled || quiet != markovpredict.Exact {
		t.Errorf("the busy server was %s, and a quiet one %s", busy, quiet)
	}
	near(t, "the delay", got.Flows[256].MeanDelay.Seconds(), 0.0101, 0.05)
}
