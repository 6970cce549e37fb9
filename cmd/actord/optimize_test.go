package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/markovpredict"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func simulateAtLength(t *testing.T, model sim.Model, messages int64, policy policies.Policy) sim.Result {
	t.Helper()
	if os.Getenv("ACTORD_LONG") == "" {
		t.Skip("takes a minute; set ACTORD_LONG=1")
	}
	model.Messages = messages
	result, err := sim.Run(t.Context(), model, sim.Config{Policy: policy, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// The references are the cost, against FIFO's, of the best shares that a grid search found in an independent simulator.
func TestOptimizeReachesTheBestFixedShares(t *testing.T) {
	for _, c := range []struct {
		name          string
		best, allowed float64
	}{
		{"linear", 0.171, 0.05}, {"convex", 0.377, 0.15}, {"concave", 0.950, 0.05}, {"sigmoid", 0.701, 0.05},
		{"mixed", 0.423, 0.05}, {"network-wide", 0.384, 0.05}, {"network-steep", 0.916, 0.05},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := "../../../shared/scenarios/" + c.name + ".json"
			if _, err := os.Stat(path); err != nil {
				t.Skipf("the reference scenario is absent: %v", err)
			}
			model, err := scenario.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			const messages = 4_000_000
			ratio := simulateAtLength(t, model.Model, messages, policies.SMBS()).MeanCost / simulateAtLength(t, model.Model, messages, policies.FIFO()).MeanCost
			t.Logf("%.3f of FIFO's cost, reference %.3f (%+.1f%%)", ratio, c.best, 100*(ratio/c.best-1))
			if ratio > c.best*(1+c.allowed) {
				t.Errorf("more than %.0f%% above the reference", 100*c.allowed)
			}
		})
	}
}

func TestPredictMatchesALongSimulationOf64Flows(t *testing.T) {
	// Tenfold differences: spread evenly on a logarithmic scale, and all at the two ends.
	for name, spread := range map[string]func(float64) float64{"even": func(x float64) float64 { return x }, "extremes": math.Round} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			draw := func() float64 { return math.Pow(10, spread(random.Float64())) }
			var model sim.Model
			for i := range 64 {
				model.Flows = append(model.Flows, sim.Flow{
					Name: fmt.Sprint(i), Cost: qos.Linear(1), Share: draw(),
					Arrivals: sim.Arrivals{Every: time.Duration(1e8 * draw())},
					Stages:   []sim.Stage{{Server: "a", Service: time.Duration(1e6 * draw())}},
				})
			}
			model, err := model.AtLoad(0.9)
			if err != nil {
				t.Fatal(err)
			}
			simulated := simulateAtLength(t, model, 50_000_000, policies.Sharing())
			problem, shares, err := model.Problem()
			if err != nil {
				t.Fatal(err)
			}
			predicted, err := smbs.Predict(t.Context(), problem, shares, markovpredict.Options{Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			var worst, sum float64
			for i, f := range predicted.Flows {
				gap := math.Abs(f.MeanDelay.Seconds()/simulated.Flows[i].Mean.Seconds() - 1)
				worst, sum = max(worst, gap), sum+gap
			}
			t.Logf("mean delays differ by %.1f%% on average, and %.1f%% at worst", 100*sum/64, 100*worst)
			if worst > 0.1 {
				t.Error("that is more than 10%")
			}
		})
	}
}
