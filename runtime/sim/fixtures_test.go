package sim_test

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// simple is a Poisson flow of one exponential stage on server "a".
func simple(name string, cost qos.Func, every, service time.Duration) sim.Flow {
	return sim.Flow{Name: name, Cost: cost, Arrivals: sim.Arrivals{Every: every}, Stages: []sim.Stage{{Server: "a", Service: service}}}
}

// once is a flow whose batch arrives at the given time, and never again within an hour.
func once(name string, at time.Duration, batch int, stages ...sim.Stage) sim.Flow {
	flow := sim.Flow{Name: name, Cost: qos.Linear(1), Arrivals: sim.Arrivals{Every: time.Hour, Regular: true, Batch: batch}, Stages: stages}
	if at > 0 {
		flow.Arrivals.Bursts = []sim.Burst{{For: at}}
	}
	return flow
}

func fixed(server string, service time.Duration) sim.Stage {
	return sim.Stage{Server: server, Service: service, Distribution: sim.Constant}
}

func run(t testing.TB, model sim.Model, policy policies.Policy) sim.Result {
	t.Helper()
	result, err := sim.Run(t.Context(), model, sim.Config{Policy: policy, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func near[T time.Duration | float64 | int64](t *testing.T, what string, got, want T, tolerance float64) {
	t.Helper()
	if math.Abs(float64(got-want)) > tolerance*float64(want) {
		t.Errorf("%s is %v, want %v within %v%%", what, got, want, 100*tolerance)
	}
}

func indexPolicies() []policies.Policy {
	return []policies.Policy{policies.FIFO(), policies.EDF(), policies.LLS(), policies.DQC(), policies.DQCNR(), policies.Lookahead()}
}
