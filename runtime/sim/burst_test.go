package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func runUnder(t testing.TB, model sim.Model, config burst.Config) (result sim.Result, reactions int, onTime, dropped int64) {
	t.Helper()
	result, err := sim.Run(t.Context(), model, sim.Config{Policy: policies.FIFO(), Seed: 1, Burst: &config})
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range result.Decisions {
		if d.Action == burst.Limit {
			reactions++
		}
	}
	for _, f := range result.Flows {
		onTime, dropped = onTime+f.OnTime, dropped+f.Dropped
	}
	return result, reactions, onTime, dropped
}

func TestBurstPaperExperiments(t *testing.T) {
	for _, name := range []string{"burst-square", "burst-pyramid"} {
		file, err := scenario.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		history := file.Model
		history.For -= 5 * time.Minute
		_, _, before, _ := runUnder(t, history, burst.Config{Mode: burst.Off})
		count := func(config burst.Config) int64 {
			config.Period, config.Slot, config.Horizon = file.Burst.Period, file.Burst.Slot, file.Burst.Horizon
			_, _, onTime, _ := runUnder(t, file.Model, config)
			return onTime - before
		}
		off, react, predict := count(burst.Config{Mode: burst.Off}), count(burst.Config{Mode: burst.React}), count(burst.Config{})
		literal := count(burst.Config{Literal: true, BarePattern: true})
		t.Logf("%s, on time in five minutes: off %d, react %d, predict %d, literal %d", name, off, react, predict, literal)
		if predict < off || predict <= literal || literal <= react {
			t.Errorf("%s: want predict as good as off, then the literal rule, then react", name)
		}
	}
}

// noisyModel has no burst: four Poisson flows, of which three double for a
// third of each minute, and so take the server to the given load.
func noisyModel(peak float64, length time.Duration) sim.Model {
	model := sim.Model{For: length}
	for i := range 4 {
		f := simple(fmt.Sprint(i), qos.Deadline(2*time.Second, 1), 100*ms, time.Duration(peak/70*float64(time.Second)))
		f.Sheddable = true
		if i < 3 {
			f.Arrivals.Phases = []sim.Phase{{For: 40 * time.Second, Factor: 1}, {For: 20 * time.Second, Factor: 2}}
		}
		model.Flows = append(model.Flows, f)
	}
	return model
}

func TestBurstFalseReactionsAreRare(t *testing.T) {
	if result, reactions, _, dropped := runUnder(t, noisyModel(0.8, 30*time.Minute), burst.Config{Period: time.Minute}); reactions > 0 || dropped > 0 {
		t.Errorf("%d were dropped: %+v", dropped, result.Decisions)
	}
}

func BenchmarkBurstFalseReactions(b *testing.B) {
	for _, peak := range []float64{0.7, 0.85, 0.95} {
		b.Run(fmt.Sprint(peak), func(b *testing.B) {
			for b.Loop() {
				result, reactions, _, dropped := runUnder(b, noisyModel(peak, 24*time.Hour), burst.Config{Period: time.Minute})
				b.ReportMetric(float64(len(result.Decisions)-2*reactions), "ridden-out/day")
				b.ReportMetric(float64(reactions), "reactions/day")
				b.ReportMetric(float64(dropped), "dropped/day")
			}
		})
	}
}

func TestBurstControlRefusesTooManySlots(t *testing.T) {
	model := sim.Model{Flows: []sim.Flow{simple("rare", qos.Linear(1), time.Hour, ms)}}
	if _, err := sim.Run(t.Context(), model, sim.Config{Burst: &burst.Config{}}); err == nil || !strings.Contains(err.Error(), "lengthen burst.slot") {
		t.Errorf("got %v", err)
	}
}
