package markovpredict

import (
	"context"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func predict(t rapid.TB, s Server, o Options) Prediction {
	t.Helper()
	p, err := Predict(context.Background(), s, o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func near(t rapid.TB, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= within) {
		t.Errorf("%s is %.6g, want %.6g within %g", what, got, want, within)
	}
}

// varied makes flows whose rates, services and shares differ up to spread times.
func varied(seed uint64, flows, workers int, load, spread float64) Server {
	random := rand.New(rand.NewPCG(seed, 1))
	draw := func() float64 { return math.Pow(spread, random.Float64()) }
	s := Server{Workers: workers}
	for range flows {
		s.Flows = append(s.Flows, Flow{draw(), time.Duration(1e6 * draw()), draw()})
	}
	scale := load / s.Load()
	for i := range s.Flows {
		s.Flows[i].Rate *= scale
	}
	return s
}

func TestClosedForms(t *testing.T) {
	for name, c := range map[string]struct {
		server Server
		delays []float64 // seconds
	}{
		"M/M/1":       {Server{Flows: []Flow{{9, 100 * ms, 0}}}, []float64{1}},
		"M/M/2":       {Server{2, []Flow{{16, 100 * ms, 0}}}, []float64{0.1 / (1 - 0.8*0.8)}},
		"alike flows": {Server{Flows: []Flow{{2, 100 * ms, 3}, {2, 100 * ms, 3}, {2, 100 * ms, 3}}}, []float64{0.25, 0.25, 0.25}},
		"alike flows on two workers": {
			Server{2, []Flow{{8, 100 * ms, 1}, {8, 100 * ms, 1}}}, []float64{0.1 / 0.36, 0.1 / 0.36},
		},
		"preemptive priority": {
			Server{Flows: []Flow{{10, 30 * ms, 1e9}, {5, 100 * ms, 1}}},
			[]float64{0.03 / 0.7, 0.1/0.7 + (0.3*0.03+0.5*0.1)/(0.7*0.2)},
		},
	} {
		for method, within := range map[Method]float64{Exact: 1e-4, Sampled: 0.05} {
			p := predict(t, c.server, Options{Method: method, Transitions: 300_000})
			for i, q := range p.Queues {
				near(t, name+", "+string(method), q.MeanDelay.Seconds(), c.delays[i], within)
				near(t, name+": length", q.MeanLength, c.server.Flows[i].Rate*q.MeanDelay.Seconds(), 1e-6)
			}
		}
	}
}

func TestSettingsOfThesisTable42(t *testing.T) {
	p := predict(t, Server{Flows: []Flow{{1 / 0.19, 100 * ms, 4}, {4, 70 * ms, 7}}}, Options{})
	near(t, "the first delay", p.Queues[0].MeanDelay.Seconds(), 0.6165, 1e-4)
	near(t, "the second delay", p.Queues[1].MeanDelay.Seconds(), 0.1731, 3e-4)
	if p.Method != Exact || p.CutMass <= 0 || p.CutMass > 1e-6 {
		t.Errorf("solved by %s with %g at the cut", p.Method, p.CutMass)
	}
}

func TestExactAgreesWithDenseLU(t *testing.T) {
	for _, s := range []Server{varied(1, 2, 1, 0.7, 10), varied(2, 3, 1, 0.4, 10), varied(3, 2, 3, 0.6, 10)} {
		c, _ := newChain(s)
		k := newCut(c, 5)
		g := newGrid(c, k)
		p, err := g.stationary(t.Context(), k, maxRounds)
		if err != nil {
			t.Fatal(err)
		}
		want := denseLengths(t, c, k)
		for i, q := range g.summarize(p).Queues {
			near(t, "a mean length", q.MeanLength, want[i], 1e-7)
		}
	}
}

func drawServer(t *rapid.T) Server {
	return varied(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(2, 3).Draw(t, "flows"), rapid.IntRange(1, 3).Draw(t, "workers"),
		rapid.Float64Range(0.01, 0.55).Draw(t, "load"), rapid.Float64Range(1, 20).Draw(t, "spread"))
}

func TestWorkIsConserved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := predict(t, drawServer(t), Options{Method: Exact})
		if p.ConservationError > 1e-4 || p.CutMass > 1e-5 {
			t.Errorf("conservation is off by %g, with %g at the cut", p.ConservationError, p.CutMass)
		}
	})
}

func TestMoreShareNeverHurts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawServer(t)
		before := predict(t, s, Options{}).Queues[0].MeanLength
		s.Flows[0].Share *= 4
		if after := predict(t, s, Options{}).Queues[0].MeanLength; after > before*(1+1e-4) {
			t.Errorf("the queue grew from %g to %g", before, after)
		}
	})
}

func TestSampledIsWithinItsErrorOfExact(t *testing.T) {
	for workers := 1; workers <= 2; workers++ {
		s := varied(7, 3, workers, 0.7, 10)
		exact := predict(t, s, Options{Method: Exact})
		for i, q := range predict(t, s, Options{Method: Sampled, Transitions: 400_000}).Queues {
			if q.StandardError <= 0 || q.StandardError > 0.03 {
				t.Errorf("the standard error is %g", q.StandardError)
			}
			near(t, "a sampled length", q.MeanLength, exact.Queues[i].MeanLength, 4*q.StandardError)
		}
	}
}

func TestManyFlowsAreSampled(t *testing.T) {
	s, o := varied(1, 64, 1, 0.9, 10), Options{Transitions: 200_000}
	p := predict(t, s, o)
	if p.Method != Sampled || len(p.Queues) != 64 {
		t.Fatalf("got %d queues by %s", len(p.Queues), p.Method)
	}
	if !reflect.DeepEqual(p, predict(t, s, o)) {
		t.Error("a second prediction differs")
	}
	for _, s := range []Server{s, varied(1, 6, 1, 0.95, 1)} {
		if _, err := Predict(t.Context(), s, Options{Method: Exact, MaxStates: 10_000}); !errors.Is(err, ErrTooLarge) {
			t.Errorf("forcing the exact method gave %v", err)
		}
	}
}

func TestRareFlow(t *testing.T) {
	s := Server{Flows: []Flow{{500, ms, 1}, {1e-6, ms / 100, 1}}}
	// It finds the other flow at work half the time, and then runs at half speed.
	near(t, "the exact delay", predict(t, s, Options{}).Queues[1].MeanDelay.Seconds(), 15e-6, 0.02)
	q := predict(t, s, Options{Method: Sampled, Transitions: 100_000}).Queues[1]
	near(t, "the estimated delay", q.MeanDelay.Seconds(), 15e-6, 0.02)
	near(t, "its standard error", q.StandardError, 1, 0)
}

func TestRefusals(t *testing.T) {
	fine := []Flow{{1, ms, 1}}
	for want, c := range map[string]struct {
		Server
		Options
	}{
		"no flows":                    {},
		"-1 workers":                  {Server: Server{-1, fine}},
		"flow 0: the rate is NaN":     {Server: Server{1, []Flow{{math.NaN(), ms, 1}}}},
		"flow 0: the service time":    {Server: Server{1, []Flow{{1, 0, 1}}}},
		"flow 0: the share is -2":     {Server: Server{1, []Flow{{1, ms, -2}}}},
		"overloaded: the load is 1,":  {Server: Server{2, []Flow{{2000, ms, 1}}}},
		"overloaded: the load is 1.5": {Server: Server{1, []Flow{{1500, ms, 1}}}},
		`unknown method "guess"`:      {Server{1, fine}, Options{Method: "guess"}},
		"MaxStates is -1":             {Server{1, fine}, Options{MaxStates: -1}},
		"-1 transitions":              {Server{1, fine}, Options{Transitions: -1}},
	} {
		_, err := Predict(t.Context(), c.Server, c.Options)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrOverloaded) != strings.HasPrefix(want, "overloaded") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, method := range []Method{Exact, Sampled} {
		if _, err := Predict(ctx, varied(1, 2, 1, 0.8, 10), Options{Method: method}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", method, err)
		}
	}
}
