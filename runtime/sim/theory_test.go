package sim_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

// At loads of 0.5 to 0.6, a mean over this many messages is good to about 1.5%.
const (
	enough = 60_000
	noise  = 0.04
)

func millis(x float64) time.Duration { return time.Duration(x * float64(ms)) }

func TestMM1(t *testing.T) {
	// The delay is exponential, with mean 1/(μ − λ).
	model := sim.Model{Messages: enough, Flows: []sim.Flow{simple("f", qos.Deadline(40*ms, 1), 20*ms, 10*ms)}}
	for _, policy := range []policies.Policy{policies.FIFO(), policies.Sharing()} {
		result := run(t, model, policy)
		flow := result.Flows[0]
		near(t, "mean", flow.Mean, 20*ms, noise)
		near(t, "p50", flow.P50, millis(20*math.Ln2), noise)
		near(t, "p99", flow.P99, millis(20*math.Log(100)), 2*noise)
		near(t, "late part", result.MeanCost, math.Exp(-2), 2*noise)
		near(t, "on time", float64(flow.OnTime), enough*(1-result.MeanCost), 1e-9)
		near(t, "utilization", result.Servers[0].Utilization, 0.5, noise)
	}
}

func TestPollaczekKhinchine(t *testing.T) {
	for distribution, variance := range map[sim.Distribution]float64{sim.Constant: 0, sim.Erlang: 0.25, sim.Hyperexponential: 4} {
		flow := simple("f", qos.Linear(1), 30*ms, 10*ms)
		flow.Stages[0].Distribution = distribution
		result := run(t, sim.Model{Messages: enough, Flows: []sim.Flow{flow}}, policies.FIFO())
		near(t, fmt.Sprint("delay at variance ", variance), result.Flows[0].Mean, millis(10+5*(1+variance)/2), noise*(1+variance/4))
	}
}

func TestBatchArrivals(t *testing.T) {
	flow := simple("f", qos.Linear(1), 40*ms, 10*ms)
	flow.Arrivals.Batch = 5
	result := run(t, sim.Model{Messages: enough, Flows: []sim.Flow{flow}}, policies.FIFO())
	near(t, "delay", result.Flows[0].Mean, millis(10*(5+1)/(2*(1-0.25))), noise)
}

func TestErlangC(t *testing.T) {
	// With two workers the mean delay is S/(1 − ρ²).
	model := sim.Model{Messages: enough, Servers: []sim.Server{{Name: "a", Workers: 2}}, Flows: []sim.Flow{simple("f", qos.Linear(1), 10*ms, 12*ms)}}
	for _, policy := range []policies.Policy{policies.FIFO(), policies.Sharing()} {
		near(t, policy.Name(), run(t, model, policy).Flows[0].Mean, millis(12/(1-0.36)), noise)
	}
}

func TestTandemQueues(t *testing.T) {
	// Burke: the second server sees a Poisson process too, here thinned by half.
	flow := simple("f", qos.Linear(1), 20*ms, 10*ms)
	flow.Stages[0].Selectivity = 0.5
	flow.Stages = append(flow.Stages, sim.Stage{Server: "b", Service: 20 * ms, Link: 7 * ms})
	result := run(t, sim.Model{Messages: enough, Flows: []sim.Flow{flow}}, nil)
	near(t, "delivered", result.Flows[0].Delivered, enough/2, 0.01)
	near(t, "delay", result.Flows[0].Mean, (20+7+40)*ms, noise)
}

func TestPriorityQueues(t *testing.T) {
	// On linear costs these policies are the cμ rule. Each flow's load is 0.25.
	model := sim.Model{Messages: enough, Flows: []sim.Flow{
		simple("high", qos.Linear(10), 40*ms, 10*ms),
		simple("low", qos.Linear(1), 40*ms, 10*ms),
	}}
	for _, policy := range []policies.Policy{policies.DQC(), policies.DQCNR(), policies.Lookahead()} {
		flows := run(t, model, policy).Flows
		near(t, "Cobham's high delay", flows[0].Mean, millis(10+5/0.75), noise)
		near(t, "Cobham's low delay", flows[1].Mean, millis(10+5/(0.75*0.5)), noise)
	}

	preempting := func(flows []sim.FlowResult) {
		t.Helper()
		near(t, "high delay with preemption", flows[0].Mean, millis(10/0.75), noise)
		near(t, "low delay with preemption", flows[1].Mean, millis(10/(0.75*0.5)), noise)
	}
	model.Flows[0].Share = 1e6
	preempting(run(t, model, policies.Sharing()).Flows)
	model.Slice = ms
	preempting(run(t, model, policies.DQC()).Flows)
}

func TestConservationLaw(t *testing.T) {
	model := sim.Model{Messages: enough, Flows: []sim.Flow{
		simple("quick", qos.Deadline(30*ms, 5), 20*ms, 4*ms),
		simple("slow", qos.Convex(100, 2), 50*ms, 15*ms),
	}}
	model.Flows[0].Share = 3
	// Σ ρ·W = Σ λ/μ² / (1 − ρ), whoever goes first.
	want := (0.2*4 + 0.3*15) / (1 - 0.5)
	for _, policy := range append(indexPolicies(), policies.Sharing()) {
		flows := run(t, model, policy).Flows
		near(t, policy.Name(), 1000*(0.2*flows[0].Mean.Seconds()+0.3*flows[1].Mean.Seconds()), want, noise)
	}
}

func TestStaticSharesAreSeparateQueues(t *testing.T) {
	model := sim.Model{Messages: enough, Flows: []sim.Flow{
		simple("large", qos.Linear(1), 40*ms, 12*ms),
		simple("small", qos.Linear(1), 40*ms, 4*ms),
	}}
	model.Flows[0].Share = 3
	flows := run(t, model, sim.StaticSharing()).Flows
	// Either message takes 16 ms at its flow's speed, for a load of 0.4.
	near(t, "large", flows[0].Mean, millis(16/0.6), noise)
	near(t, "small", flows[1].Mean, millis(16/0.6), noise)
}

func TestCuttingAStageGainsNothing(t *testing.T) {
	cost := qos.Sigmoid(10, 60*ms, 10*ms)
	whole := sim.Model{Messages: 10_000, Flows: []sim.Flow{simple("cut", cost, 25*ms, 0), simple("other", cost, 25*ms, 9*ms)}}
	whole.Flows[0].Stages = []sim.Stage{fixed("a", 10*ms)}
	cut := whole
	cut.Flows = []sim.Flow{whole.Flows[0], whole.Flows[1]}
	cut.Flows[0].Stages = []sim.Stage{fixed("a", 5*ms), fixed("a", 5*ms)}

	for _, policy := range append(indexPolicies(), policies.Sharing(), sim.StaticSharing()) {
		before, after := run(t, whole, policy).Flows[0].Mean, run(t, cut, policy).Flows[0].Mean
		switch name := policy.Name(); name {
		case "fifo", "sharing", "static-sharing":
			near(t, name, after, before, 1e-6)
		default:
			// The cut is a chance to be preempted, so the flow may lose a little.
			if ratio := float64(after) / float64(before); ratio < 0.99 || ratio > 1.1 {
				t.Errorf("%s: the cut took the delay from %v to %v", name, before, after)
			}
		}
	}
}

// Theorem 3.4.1 of Khorlin's thesis: on one queue, DQC is first come, first
// served if the cost is convex, and last come, first served if it is concave.
func TestDQCOrder(t *testing.T) {
	for _, test := range []struct {
		cost qos.Func
		last bool
	}{{qos.Convex(1, 2), false}, {qos.Concave(2, 100, 1), true}} {
		flow := simple("f", test.cost, 12*ms, 10*ms)
		flow.Unordered = true
		model, err := sim.Model{Messages: 5000, Flows: []sim.Flow{flow}}.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		near(t, test.cost.String(), run(t, model, policies.DQC()).MeanCost, costInOrder(model, test.last), 1e-9)
	}
}

// costInOrder serves a model's one queue from the front or from the back.
func costInOrder(model sim.Model, last bool) float64 {
	type job struct{ born, service time.Duration }
	var coming, waiting []job
	flow := model.Flows[0]
	s := flow.Stages[0]
	draws := chance.NewStage(s.Name, s.Service, int(s.Distribution), s.Selectivity)
	for born, id := range chance.NewBirths(flow.Name, flow.Arrivals, 1).All() {
		service, _ := draws.Service(id)
		if coming = append(coming, job{born, service}); len(coming) == int(model.Messages) {
			break
		}
	}
	var now time.Duration
	var total float64
	for range model.Messages {
		if len(waiting) == 0 {
			now = max(now, coming[0].born)
		}
		for len(coming) > 0 && coming[0].born <= now {
			waiting, coming = append(waiting, coming[0]), coming[1:]
		}
		var next job
		if last {
			next, waiting = waiting[len(waiting)-1], waiting[:len(waiting)-1]
		} else {
			next, waiting = waiting[0], waiting[1:]
		}
		now += next.service
		total += flow.Cost.Cost(now - next.born)
	}
	return total / float64(model.Messages)
}
