package sim_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func TestExpiryKeepsAnOverloadedServerUseful(t *testing.T) {
	for _, load := range []float64{1.5, 3, 10} {
		f := simple("api", qos.Deadline(100*ms, 1), time.Duration(float64(10*ms)/4/load), 10*ms)
		f.Patience, f.DropExpired = 100*ms, true
		result := run(t, sim.Model{Flows: []sim.Flow{f}, Servers: []sim.Server{{Name: "a", Workers: 4}}, For: 20 * time.Second}, policies.Lookahead())
		near(t, fmt.Sprint("answers at ", load), result.Flows[0].OnTime, 8000, 0.05)
	}
}

func TestARateIsSharedByClassAndTenant(t *testing.T) {
	f := simple("api", qos.Deadline(500*ms, 1), 3*ms, 5*ms)
	f.Patience, f.DropExpired, f.Classes = 500*ms, true, []sim.Class{
		{Name: "gold", Part: 15, Cost: qos.Deadline(60*ms, 100)},
		{Name: "free", Part: 320, Tenants: []sim.Tenant{{Name: "greedy", Part: 300}, {Name: "others", Part: 20, Count: 100_000}}},
	}
	result := run(t, sim.Model{Flows: []sim.Flow{f}, Servers: []sim.Server{{Name: "a", Workers: 8, Rate: 100}}, For: time.Minute}, policies.Lookahead())
	near(t, "the calls", result.Flows[0].Delivered, 6000, 0.01)
	near(t, "the load", result.Servers[0].Load, 10.0/3, 1e-6)
	for _, part := range []sim.PartResult{result.Parts[0], result.Parts[3]} {
		near(t, part.Class+" "+part.Tenant+" in time", part.OnTime, part.Emitted, 0.01)
	}
}

func TestObjectivesAreMetOrReported(t *testing.T) {
	for _, slope := range []float64{0.001, 1, 1e6} {
		api, bulk := simple("api", qos.SLO(0.99, 50*ms), 20*ms, 3*ms), simple("bulk", qos.Linear(slope), 5*ms, 4*ms)
		api.Arrivals.Phases = []sim.Phase{{For: time.Minute, Factor: 1}, {For: time.Minute, Factor: 2}}
		model := sim.Model{Flows: []sim.Flow{api, bulk}, For: 2 * time.Minute}
		if got := run(t, model, policies.Lookahead()).Flows[0]; got.Unmet || got.OnTime < got.Emitted*99/100 {
			t.Errorf("beside a slope of %v: %+v", slope, got)
		}
		model.Flows[0].Cost = qos.SLO(0.99, ms)
		if got := run(t, model, policies.Lookahead()).Flows[0]; !got.Unmet {
			t.Errorf("one that is impossible: %+v", got)
		}
	}
}

func TestEveryMessageOfEveryPartIsAccountedFor(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		f := simple("first", qos.SLO(0.9, 20*ms), 2*ms, time.Duration(rapid.IntRange(1, 5).Draw(t, "service"))*ms)
		f.Stages = append(f.Stages, sim.Stage{Server: "b", Service: ms, Link: ms, Fails: rapid.Float64Range(0, 0.6).Draw(t, "fails"), Retries: 2, Backoff: ms})
		f.Unordered, f.DropExpired = rapid.Bool().Draw(t, "unordered"), rapid.Bool().Draw(t, "expires")
		f.Patience = time.Duration(rapid.IntRange(0, 3).Draw(t, "patience")) * 10 * ms
		f.Classes = []sim.Class{{Name: "x"}, {Name: "y", Cost: qos.Linear(1), Tenants: []sim.Tenant{{Name: "t", Count: 3}}}}
		subscriber := sim.Flow{Name: "second", Cost: qos.Deadline(30*ms, 1), Subscribes: "first", Stages: []sim.Stage{fixed("a", ms)}}
		model := sim.Model{Flows: []sim.Flow{f, subscriber}, Messages: 500, Slice: time.Duration(rapid.IntRange(0, 1).Draw(t, "slice")) * ms}
		model.Servers = []sim.Server{{Name: "a", Workers: 2, Rate: rapid.SampledFrom([]float64{0, 400}).Draw(t, "rate")}}
		result := run(outer, model, rapid.SampledFrom(append(indexPolicies(), policies.Sharing(), sim.StaticSharing())).Draw(t, "policy"))
		all := result.Flows
		for _, part := range result.Parts {
			all = append(all, part.FlowResult)
		}
		for _, r := range all {
			if r.Emitted != r.Delivered+r.Dropped+r.Failed {
				t.Fatalf("%+v", r)
			}
		}
		if all[0].Emitted != 500 || all[1].Emitted != all[0].Delivered || all[2].Emitted+all[3].Emitted != 500 || all[4].Emitted != all[3].Emitted {
			t.Fatalf("%+v", all)
		}
	})
}
