package sim_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func onFourWorkers(every time.Duration, stage sim.Stage) sim.Model {
	stage.Server, stage.Service = "w", 5*time.Millisecond
	return sim.Model{
		Servers: []sim.Server{{Name: "w", Workers: 4}},
		Flows:   []sim.Flow{{Cost: qos.Linear(1), Arrivals: sim.Arrivals{Every: every}, Stages: []sim.Stage{stage}}},
	}
}

func TestAStageIsOverloadedWhenItsLoadReachesItsReplicas(t *testing.T) {
	for _, c := range []struct {
		stage      sim.Stage
		overloaded bool
	}{{sim.Stage{}, false}, {sim.Stage{Parallel: 1}, true}, {sim.Stage{Parallel: 2}, false}, {sim.Stage{Parallel: 4, Keyed: true, HotKey: 0.6}, true}} {
		for _, policy := range []policies.Policy{policies.FIFO(), policies.Sharing()} {
			r := run(t, onFourWorkers(time.Second/300, c.stage), policy)
			if r.Servers[0].Overloaded != c.overloaded || r.Flows[0].P99 > time.Second != c.overloaded {
				t.Errorf("%+v under %s: %+v, with a p99 of %v", c.stage, policy.Name(), r.Servers[0], r.Flows[0].P99)
			}
		}
	}
}

func TestReplicasAgreeWithTheFormulas(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		every time.Duration
		stage sim.Stage
		mean  time.Duration
	}{
		"M/M/1":              {10 * ms, sim.Stage{Parallel: 1}, 10 * ms},
		"M/M/2":              {5 * ms, sim.Stage{Parallel: 2}, 20 * ms / 3},
		"four M/M/1, by key": {10 * ms / 4, sim.Stage{Keyed: true}, 10 * ms},
		"half of them":       {5 * ms, sim.Stage{Parallel: 1, Takes: 0.5}, 10 * ms},
		"M/G/1":              {10 * ms, sim.Stage{Parallel: 1, Measured: []sim.Measurement{{Service: 2, Count: 3}, {Service: 14, Count: 1}}}, 10200 * time.Microsecond},
	} {
		near(t, name, run(t, onFourWorkers(c.every, c.stage), policies.FIFO()).Flows[0].Mean, c.mean, 0.04)
	}
}

func TestEveryMessageEndsWhateverItsReplicas(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		stage := sim.Stage{
			Parallel: rapid.IntRange(0, 5).Draw(rt, "parallel"), Keyed: rapid.Bool().Draw(rt, "keyed"), InOrder: rapid.Bool().Draw(rt, "in order"),
			Fails: rapid.SampledFrom([]float64{0, 0.3}).Draw(rt, "fails"), Retries: 1, Backoff: time.Millisecond,
		}
		m := onFourWorkers(2*time.Millisecond, stage)
		m.Messages, m.Slice = 500, rapid.SampledFrom([]time.Duration{0, time.Millisecond}).Draw(rt, "slice")
		f := &m.Flows[0]
		f.Arrivals.Batch, f.Patience = rapid.IntRange(1, 30).Draw(rt, "batch"), rapid.SampledFrom([]time.Duration{0, 20 * time.Millisecond}).Draw(rt, "patience")
		if rapid.Bool().Draw(rt, "classes") {
			f.Classes = []sim.Class{{Name: "a"}, {Name: "b", Tenants: []sim.Tenant{{Name: "t", Count: 3}}}}
		}
		if r := run(t, m, rapid.SampledFrom(indexPolicies()).Draw(rt, "policy")).Flows[0]; r.Delivered+r.Dropped+r.Failed != m.Messages {
			rt.Fatalf("%+v", r)
		}
	})
}
