package scenario

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/sim"
)

const (
	referenceDir      = "../../../shared/scenarios"
	referenceMessages = 2_000_000
)

// TestReference sets the simulator beside the figures of an independent one.
// It takes minutes, so it runs only with ACTORD_LONG=1; -v prints every figure.
func TestReference(t *testing.T) {
	if os.Getenv("ACTORD_LONG") == "" {
		t.Skip("takes minutes; set ACTORD_LONG=1")
	}
	if _, err := os.Stat(referenceDir); err != nil {
		t.Skipf("the reference figures are absent: %v", err)
	}
	t.Run("expected", func(t *testing.T) {
		for _, row := range readRows(t, "expected.tsv") {
			t.Run(row[0]+"/"+strings.Join(row[1:4], ","), func(t *testing.T) { checkPolicy(t, row) })
		}
	})
	t.Run("thesis", func(t *testing.T) {
		for _, row := range readRows(t, "thesis/tables.tsv") {
			t.Run(row[0], func(t *testing.T) { checkExperiment(t, row) })
		}
	})
	t.Run("chain", func(t *testing.T) {
		for name, delays := range map[string][]float64{"shares-equal-rates": {808.5, 191.5}, "shares-unequal-rates": {616.5, 173.1}} {
			_, result := simulate(t, name, false, sim.Config{Policy: policies.Sharing()})
			for i, want := range delays {
				compare(t, name+" delay", result.Flows[i].Mean.Seconds()*1000, want, 0.08*want)
			}
		}
	})
}

func checkPolicy(t *testing.T, row []string) {
	policy, err := policies.ByName(row[1])
	if err != nil {
		t.Fatal(err)
	}
	mode, err := feedback.ParseMode(row[2])
	if err != nil {
		t.Fatal(err)
	}
	model, result := simulate(t, row[0], row[3] == "yes", sim.Config{Policy: policy, Feedback: mode})
	want, ratio := number(t, row[4]), number(t, row[5])
	if policy == policies.Lookahead() && result.MeanCost < want {
		t.Logf("cost %.4g, reference %.4g (%+.1f%%)", result.MeanCost, want, 100*(result.MeanCost/want-1))
		return // it may do better
	}
	compare(t, "cost", result.MeanCost, want, max(tolerance(model)*want, 0.02*want/ratio))
}

func checkExperiment(t *testing.T, row []string) {
	name := fmt.Sprintf("thesis/experiment-%02.0f", number(t, row[0]))
	model, result := simulate(t, name, false, sim.Config{Policy: policies.Sharing()})
	var costOfMean float64
	for i, flow := range result.Flows {
		costOfMean += model.Flows[i].Cost.Cost(flow.Mean) * float64(flow.Delivered) / referenceMessages
	}
	wantMean, wantOfMean := number(t, row[3]), number(t, row[4])
	compare(t, "mean cost", result.MeanCost, wantMean, tolerance(model)*wantMean)
	compare(t, "cost of the mean", costOfMean, wantOfMean, tolerance(model)*wantOfMean)
}

// tolerance allows for noise, which a power of the delay magnifies.
func tolerance(model sim.Model) float64 {
	allowed := 0.08
	for _, flow := range model.Flows {
		for power, wider := range map[string]float64{", 2)": 0.15, ", 3)": 0.35} {
			if cost := flow.Cost.String(); strings.HasPrefix(cost, "Convex") && strings.HasSuffix(cost, power) {
				allowed = max(allowed, wider)
			}
		}
	}
	return allowed
}

func compare(t *testing.T, what string, got, want, allowed float64) {
	t.Helper()
	t.Logf("%s %.4g, reference %.4g (%+.1f%%)", what, got, want, 100*(got/want-1))
	if math.Abs(got-want) > allowed {
		t.Errorf("%s is off by more than %.4g", what, allowed)
	}
}

func simulate(t *testing.T, name string, unordered bool, config sim.Config) (sim.Model, sim.Result) {
	t.Helper()
	model, err := Load(filepath.Join(referenceDir, name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	model.Messages, config.Seed = referenceMessages, 1
	for i := range model.Flows {
		model.Flows[i].Unordered = unordered
	}
	result, err := sim.Run(t.Context(), model.Model, config)
	if err != nil {
		t.Fatal(err)
	}
	return model.Model, result
}

func readRows(t *testing.T, name string) [][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(referenceDir, name))
	if err != nil {
		t.Fatal(err)
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows[1:]
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(err)
	}
	return x
}
