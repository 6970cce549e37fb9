package runtime_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/sim"
)

// waveModel has three flows that double for the last third of each minute, to
// a load of 0.7 in all, and a fourth that bursts once.
func waveModel(t *testing.T, length time.Duration, surge sim.Burst) scenario.Scenario {
	t.Helper()
	model := sim.Model{For: length}
	for i := range 4 {
		f := sim.Flow{
			Name: fmt.Sprint("steady-", i), Cost: qos.Deadline(2*time.Second, 1), Sheddable: true,
			Arrivals: sim.Arrivals{Every: 250 * time.Millisecond, Regular: true},
			Stages:   []sim.Stage{{Server: "a", Service: 25 * time.Millisecond, Distribution: sim.Constant}},
		}
		if i < 3 {
			f.Arrivals.Phases = []sim.Phase{{For: 40 * time.Second, Factor: 1}, {For: 20 * time.Second, Factor: 2}}
		} else {
			f.Name, f.Arrivals.Bursts = "bursty", []sim.Burst{surge}
		}
		model.Flows = append(model.Flows, f)
	}
	model, err := model.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return scenario.Scenario{Model: model, Burst: burst.Config{Period: time.Minute, Slot: time.Second, Horizon: 20 * time.Second}}
}

// A burstRun is a simulated or a live run, in the same terms. Its last flow bursts.
type burstRun struct {
	flows     []sim.FlowResult
	decisions []burst.Decision
	start     time.Time
}

type burstRunner func(*testing.T, scenario.Scenario, burst.Mode) burstRun

func simulateBurst(t *testing.T, model scenario.Scenario, mode burst.Mode) burstRun {
	t.Helper()
	model.Burst.Mode = mode
	result, err := sim.Run(t.Context(), model.Model, sim.Config{Policy: policies.FIFO(), Burst: &model.Burst})
	if err != nil {
		t.Fatal(err)
	}
	return burstRun{result.Flows, result.Decisions, time.Unix(0, 0)}
}

func liveBurst(t *testing.T, model scenario.Scenario, mode burst.Mode) burstRun {
	return liveBurstAfter(t, 0, model, mode)
}

func liveBurstAfter(t *testing.T, wait time.Duration, model scenario.Scenario, mode burst.Mode, more ...runtime.Option) (run burstRun) {
	t.Helper()
	model.Burst.Mode = mode
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(wait)
		run.start = time.Now()
		live := scenario.Live{Model: model.Model, Work: func(_ context.Context, d time.Duration) error { time.Sleep(d); return nil }}
		report, err := runtime.Run(t.Context(), live.Flows(), slices.Concat(live.Options(), more, []runtime.Option{
			runtime.WithPolicy(policies.FIFO()), runtime.WithBurstControl(model.Burst),
		})...)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range report.Flows {
			run.flows = append(run.flows, sim.FlowResult{Name: f.Name, Emitted: f.Emitted, Delivered: f.Delivered, Dropped: f.Dropped, OnTime: f.OnTime})
		}
		if report.Burst != nil {
			run.decisions = report.Burst.Decisions
		}
	})
	return run
}

func simulatedAndLive(t *testing.T, test func(*testing.T, burstRunner)) {
	t.Run("simulated", func(t *testing.T) { test(t, simulateBurst) })
	t.Run("live", func(t *testing.T) { test(t, liveBurst) })
}

func (r burstRun) bursty() sim.FlowResult { return r.flows[len(r.flows)-1] }

func (r burstRun) expectActions(t *testing.T, want ...burst.Action) {
	t.Helper()
	if !slices.EqualFunc(r.decisions, want, func(d burst.Decision, a burst.Action) bool { return d.Action == a }) {
		t.Fatalf("the decisions are %+v, want %v", r.decisions, want)
	}
}

func (r burstRun) expectSteadyOnTime(t *testing.T, part float64) {
	t.Helper()
	for _, f := range r.flows[:len(r.flows)-1] {
		if f.Dropped > 0 || float64(f.OnTime) < part*float64(f.Emitted) {
			t.Errorf("%s dropped %d, and had %d of %d on time", f.Name, f.Dropped, f.OnTime, f.Emitted)
		}
	}
}

func checkTransient(t *testing.T, run burstRunner, model scenario.Scenario) {
	predicted := run(t, model, burst.Predict)
	predicted.expectActions(t, burst.RideOut)
	predicted.expectSteadyOnTime(t, 1)
	if f := predicted.bursty(); f.OnTime != f.Emitted {
		t.Errorf("under predict %d of %d were on time", f.OnTime, f.Emitted)
	}
	reacted := run(t, model, burst.React)
	reacted.expectActions(t, burst.Limit)
	if f := reacted.bursty(); f.Dropped == 0 || f.Delivered+f.Dropped != f.Emitted {
		t.Errorf("under react %d of %d were dropped, and %d delivered", f.Dropped, f.Emitted, f.Delivered)
	}
}

func checkSustained(t *testing.T, run burstRunner, model scenario.Scenario) {
	predicted := run(t, model, burst.Predict)
	predicted.expectActions(t, burst.Limit, burst.Lift)
	predicted.expectSteadyOnTime(t, 0.99)
	surge := model.Flows[3].Arrivals.Bursts[0]
	if after := predicted.decisions[1].At.Sub(predicted.start) - surge.At - surge.For; after < 0 || after > model.Burst.Horizon {
		t.Errorf("the limit lifted %v after the burst's end", after)
	}
	if f := simulateBurst(t, model, burst.Off).flows[0]; float64(f.OnTime) > 0.9*float64(f.Emitted) {
		t.Errorf("with no control %d of %d were on time, so the burst tests nothing", f.OnTime, f.Emitted)
	}
}

func TestBurstThatWillPassIsRiddenOut(t *testing.T) {
	model := waveModel(t, 210*time.Second, sim.Burst{At: 174 * time.Second, For: 20 * time.Second, Factor: 6})
	simulatedAndLive(t, func(t *testing.T, run burstRunner) { checkTransient(t, run, model) })
}

func TestBurstThatWillNotPassIsContained(t *testing.T) {
	model := waveModel(t, 250*time.Second, sim.Burst{At: 160 * time.Second, For: 70 * time.Second, Factor: 12})
	simulatedAndLive(t, func(t *testing.T, run burstRunner) { checkSustained(t, run, model) })
}

func TestBurstReferenceScenarios(t *testing.T) {
	for name, check := range map[string]func(*testing.T, burstRunner, scenario.Scenario){"transient": checkTransient, "sustained": checkSustained} {
		path := "../../shared/scenarios/burst-" + name + ".json"
		if _, err := os.Stat(path); err != nil {
			t.Skip("the reference scenarios are not in ../shared")
		}
		model, err := scenario.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		check(t, simulateBurst, model)
	}
}

func TestBurstWithNoHistoryIsContained(t *testing.T) {
	model := waveModel(t, 100*time.Second, sim.Burst{At: 10 * time.Second, For: 70 * time.Second, Factor: 12})
	simulatedAndLive(t, func(t *testing.T, run burstRunner) {
		r := run(t, model, burst.Predict)
		// When the steady flows double, a message that is due just as a slot ends may have them limited for a moment.
		r.decisions = slices.DeleteFunc(r.decisions, func(d burst.Decision) bool { return !slices.Equal(d.Flows, []string{"bursty"}) })
		r.expectActions(t, burst.Limit, burst.Lift)
		// It acts only after a miss, so some are late until the backlog clears.
		r.expectSteadyOnTime(t, 0)
		if got, off := r.flows[0], simulateBurst(t, model, burst.Off).flows[0]; got.OnTime < 5*off.OnTime {
			t.Errorf("%d were on time, against %d with no control", got.OnTime, off.OnTime)
		}
		if reason := r.decisions[0].Reason; !strings.Contains(reason, "too little history") {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestBurstLosesNothingOfAFlowThatIsNotSheddable(t *testing.T) {
	model := waveModel(t, 240*time.Second, sim.Burst{At: 160 * time.Second, For: 25 * time.Second, Factor: 12})
	model.Flows[3].Sheddable = false
	simulatedAndLive(t, func(t *testing.T, run burstRunner) {
		r := run(t, model, burst.Predict)
		r.expectActions(t, burst.Limit, burst.Lift)
		r.expectSteadyOnTime(t, 1)
		if f, want := r.bursty(), int64(240*4+25*44); f.Delivered != want || f.Dropped > 0 {
			t.Errorf("%d were delivered and %d dropped, of %d", f.Delivered, f.Dropped, want)
		}
	})
}

func TestBurstHistoryOutlivesTheNode(t *testing.T) {
	dir := runtime.WithDataDir(t.TempDir())
	liveBurstAfter(t, 0, waveModel(t, 150*time.Second, sim.Burst{For: time.Second, Factor: 1}), burst.Predict, dir).expectActions(t)
	model := waveModel(t, 80*time.Second, sim.Burst{At: 54 * time.Second, For: 20 * time.Second, Factor: 6})
	r := liveBurstAfter(t, 48*time.Hour, model, burst.Predict, dir)
	r.expectActions(t, burst.RideOut)
	if reason := r.decisions[0].Reason; !strings.Contains(reason, "backlog on a peaks at") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestAFlowThatDropsWhatHasExpiredIsNotHeldBackUntilAllHas(t *testing.T) {
	simulatedAndLive(t, func(t *testing.T, run burstRunner) {
		model, err := sim.Model{For: 40 * time.Second, Flows: []sim.Flow{{
			Name: "calls", Cost: qos.Deadline(500*time.Millisecond, 1), DropExpired: true, Arrivals: sim.Arrivals{Every: 10 * time.Millisecond},
			Stages: []sim.Stage{{Server: "a", Service: 30 * time.Millisecond, Distribution: sim.Constant}},
		}}}.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		for _, mode := range []burst.Mode{burst.Predict, burst.React} {
			if got := run(t, scenario.Scenario{Model: model}, mode).bursty(); got.OnTime < 1200 {
				t.Errorf("%v: %d were on time, of the 1,333 that there is time for", mode, got.OnTime)
			}
		}
	})
}
