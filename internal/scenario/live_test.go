package scenario

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/sim"
)

func runLive(t *testing.T, live Live, policy policies.Policy) runtime.Report {
	t.Helper()
	report, err := runtime.Run(t.Context(), live.Flows(), append(live.Options(), runtime.WithPolicy(policy))...)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// runVirtually runs a model in the simulator, and on a node under a virtual clock.
func runVirtually(t *testing.T, model sim.Model, policy policies.Policy) (simulated sim.Result, live runtime.Report) {
	t.Helper()
	simulated, err := sim.Run(t.Context(), model, sim.Config{Policy: policy, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		live = runLive(t, Live{Model: model, Seed: 1, Work: sleep}, policy)
		time.Sleep(time.Second) // for the actor system's last goroutine
	})
	return simulated, live
}

func TestLiveMeetsTheSimulatorsMessages(t *testing.T) {
	model := mustParse(t, `
messages: 500
servers: {db: {workers: 2}}
flows:
  - every: 20ms
    unordered: true
    cost: {kind: linear}
    stages:
      - {name: source, server: cpu, service: 2ms, selectivity: 1.5, link: 30ms}
      - {name: left, server: db, service: 9ms}
      - {name: right, server: cpu, service: 1ms, selectivity: 0.3, after: source}
      - {server: db, service: 1ms, after: [left, right], link: 5ms}
      - {server: cpu, service: 1ms, after: [], selectivity: 0.5}
  - {every: 30ms, batch: 3, cost: {kind: linear}, stages: [{server: cpu, service: 5ms}]}
`)
	simulated, live := runVirtually(t, model, policies.FIFO())
	for i, want := range simulated.Flows {
		got := live.Flows[i]
		if got.Name != want.Name || got.Emitted != want.Emitted || got.Delivered != want.Delivered {
			t.Errorf("live %s emitted %d and delivered %d; simulated %s, %d and %d", got.Name, got.Emitted, got.Delivered, want.Name, want.Emitted, want.Delivered)
		}
		if math.Abs(float64(got.Mean)/float64(want.Mean)-1) > 0.05 {
			t.Errorf("%s: the mean delay is %v live, and %v simulated", want.Name, got.Mean, want.Mean)
		}
	}
}

func TestSchedulerAgreesWithSimulator(t *testing.T) {
	model, err := Load("alerts")
	if err != nil {
		t.Fatal(err)
	}
	model.Messages = 3000
	for _, policy := range []policies.Policy{policies.FIFO(), policies.EDF(), policies.Lookahead()} {
		simulated, live := runVirtually(t, model.Model, policy)
		if math.Abs(live.MeanCost/simulated.MeanCost-1) > 0.1 {
			t.Errorf("%s costs %.4g live, and %.4g simulated", policy.Name(), live.MeanCost, simulated.MeanCost)
		}
	}
}

func TestBurn(t *testing.T) {
	start := time.Now()
	if err := Burn(t.Context(), 2*ms); err != nil || time.Since(start) < 2*ms {
		t.Errorf("got %v after %v", err, time.Since(start))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Burn(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLiveAndSimulatedUrgencyAgree(t *testing.T) {
	vendor, _ := Load("vendor")
	vendor.For = 10 * time.Second
	for name, model := range map[string]sim.Model{"vendor": vendor.Model, "shared": mustParse(t, `
for: 10s
flows:
  - {name: bulk, every: 4ms, cost: {kind: linear, slope: 1000}, stages: [{server: a, service: 4ms}]}
  - {name: shared, every: 20ms, cost: {kind: linear}, stages: [{server: a, service: 2ms, selectivity: 1.5, fails: 0.1, retries: 1, backoff: 1ms}]}
  - {name: urgent, subscribes: shared, cost: {kind: slo, fraction: 0.95, within: 100ms}, stages: [{server: b, service: 1ms}]}
`)} {
		simulated, live := runVirtually(t, model, policies.Lookahead())
		agree := func(what string, simulated, live, of int64) {
			if of == 0 || 50*max(simulated-live, live-simulated) > of {
				t.Errorf("%s: of %d, %s is %d simulated, and %d live", name, of, what, simulated, live)
			}
		}
		for _, f := range simulated.Flows {
			l, _ := live.Flow(f.Name)
			agree(f.Name+" delivered", f.Delivered, l.Delivered, f.Emitted)
			agree(f.Name+" on time", f.OnTime, l.OnTime, f.Emitted)
			agree(f.Name+" failed", f.Failed, l.Failed, f.Emitted/10)
		}
		for _, part := range simulated.Parts {
			for _, c := range live.Flows[0].Classes {
				if c.Name == part.Class && part.Tenant == "" {
					agree(c.Name+" on time", part.OnTime, c.OnTime, part.Emitted)
				}
			}
		}
	}
}
