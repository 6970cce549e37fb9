package actors

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
)

// madeRealm is one server on another node, with flows of one sink whose counters a test turns.
type madeRealm struct {
	sync.Mutex
	engine       *Engine
	optimizer    *actor.PID
	jobs         []jobReading
	shares       map[string]float64
	reads, plans int
}

func startMadeRealm() *madeRealm {
	r := &madeRealm{shares: map[string]float64{}}
	// Not under SMBS, for which the engine would start an optimizer of its own.
	r.engine = Start(Config{Policy: policies.Sharing(), Servers: map[string]int{graph.CPU: 1}, Logger: slog.New(slog.DiscardHandler)})
	r.optimizer = r.engine.startOptimizerOver(r)
	return r
}

func (r *madeRealm) read() (jobs []jobReading, _ []graph.ServerStats) {
	r.Lock()
	defer r.Unlock()
	r.reads++
	shares := map[string]float64{}
	for _, job := range r.jobs {
		job.Stages = slices.Clone(job.Stages)
		jobs, shares[job.Name] = append(jobs, job), r.shares[job.Name]
	}
	return jobs, []graph.ServerStats{{Node: "far", Name: "db", Workers: 1, Shares: shares}}
}

func (r *madeRealm) setShares(node, server string, shares map[string]float64) {
	r.Lock()
	defer r.Unlock()
	r.plans++
	for flow, share := range shares {
		if node == "far" && server == "db" {
			r.shares[flow] = share
		}
	}
}

func (r *madeRealm) deploy(name string, cost qos.Func) {
	r.Lock()
	defer r.Unlock()
	r.shares[name] = 1
	r.jobs = append(r.jobs, jobReading{graph.JobStats{ID: name, Name: name, Stages: []graph.StageStats{
		{Name: "in", Kind: graph.Source},
		{Name: "out", Kind: graph.Sink, Node: "far", Server: "db", Inputs: []string{"in"}, Replicas: 1},
	}}, map[string]qos.Func{"out": cost}})
}

// run gives each flow 100 messages a second, of the given service times.
func (r *madeRealm) run(d time.Duration, services ...time.Duration) {
	for range d / (100 * time.Millisecond) {
		time.Sleep(100 * time.Millisecond)
		r.Lock()
		for i, service := range services {
			r.jobs[i].Stages[0].Add(graph.Counts{In: 10, Out: 10})
			r.jobs[i].Stages[1].Add(graph.Counts{In: 10, Served: 10, Service: 10 * service})
		}
		r.Unlock()
		r.engine.system.Root.Send(r.optimizer, nodeActive{})
		synctest.Wait()
	}
}

func TestOptimizerFollowsTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		r := startMadeRealm()
		defer r.engine.Stop() //nolint:errcheck // no user's function runs
		wantAhead := func(when, first, second string) {
			t.Helper()
			if r.shares[first] < 10*r.shares[second] {
				t.Fatalf("%s, want %s well ahead of %s: %v", when, first, second, r.shares)
			}
		}

		r.deploy("a", qos.Linear(1))
		if r.run(3*time.Second, ms); r.plans > 0 {
			t.Fatal("searched for the shares of a lone flow")
		}
		r.deploy("b", qos.Linear(1))
		r.deploy("quiet", qos.Linear(1))
		r.run(3*time.Second, ms, 5*ms)
		wantAhead("when b has come", "a", "b")

		plans := r.plans
		if r.run(time.Minute, ms, 5*ms); r.plans != plans {
			t.Errorf("searched %d times more under steady traffic", r.plans-plans)
		}

		reads := r.reads
		time.Sleep(time.Hour)
		if synctest.Wait(); r.reads != reads {
			t.Error("took readings of an idle node")
		}

		r.run(7*time.Second, 5*ms, ms)
		wantAhead("when their service times have swapped", "b", "a")
		if sum := r.shares["a"] + r.shares["b"]; r.shares["quiet"] != 1 || math.Abs(sum-2) > 1e-9 {
			t.Errorf("a flow without messages lost its standing: %v", r.shares)
		}
	})
}

func TestStoppingCancelsTheSearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startMadeRealm()
		var armed bool
		var asked int
		gate := make(chan struct{})
		r.deploy("a", qos.Linear(1))
		r.deploy("b", qos.Custom(func(delay time.Duration) float64 {
			if armed {
				<-gate
				asked++
			}
			return delay.Seconds()
		}))
		armed = true
		r.run(2*time.Second, time.Millisecond, time.Millisecond)

		stopped := make(chan error)
		go func() { stopped <- r.engine.Stop() }()
		synctest.Wait()
		close(gate)
		if err := <-stopped; err != nil || r.plans > 0 || asked == 0 || asked > 10_000 {
			t.Errorf("Stop gave %v, after %d costs and %d plans", err, asked, r.plans)
		}
	})
}

func TestSparseFlowKeepsItsRate(t *testing.T) {
	var h readings
	for second := range int64(1000) {
		job := graph.JobStats{Stages: []graph.StageStats{{Kind: graph.Source, Counts: graph.Counts{In: second / 10}}}}
		recent := h.add(time.Duration(second)*time.Second, []jobReading{{JobStats: job}})
		if second < 100 {
			continue
		}
		if len(recent) != 1 || len(h[""]) > windowReadings+1 {
			t.Fatalf("at %d s: %d flows, from %d readings", second, len(recent), len(h[""]))
		}
		if rate := float64(recent[0].recent[0].In) / recent[0].seconds; math.Abs(rate-0.1) > 0.01 {
			t.Fatalf("at %d s the rate is %v", second, rate)
		}
	}
}

func TestPlanFollowsTheCounters(t *testing.T) {
	stage := func(name string, kind graph.Kind, in, out int64, service time.Duration, inputs ...string) graph.StageStats {
		return graph.StageStats{Name: name, Kind: kind, Server: graph.CPU, Inputs: inputs,
			Counts: graph.Counts{In: in, Out: out, Served: in, Service: time.Duration(in) * service}}
	}
	job := jobReading{graph.JobStats{ID: "1", Name: "f", Stages: []graph.StageStats{
		stage("read", graph.Source, 1000, 1000, 0),
		stage("try", graph.Operator, 1000, 1000, 100*time.Microsecond, "read"),
		stage("good", graph.Operator, 900, 0, 200*time.Microsecond, "try"),
		stage("bad", graph.Sink, 100, 0, time.Millisecond, "try"),
		stage("alert", graph.Sink, 0, 0, 0, "good"),
	}}, map[string]qos.Func{"bad": qos.Constant(0), "alert": qos.Constant(109)}}
	start := job
	start.Stages = slices.Clone(job.Stages)
	for i := range start.Stages {
		start.Stages[i].Counts = graph.Counts{}
	}
	var h readings
	h.add(0, []jobReading{start})
	plan := newSharePlan(h.add(time.Second, []jobReading{job}), []graph.ServerStats{{Name: graph.CPU, Workers: 1}})

	// The alert that has never been raised counts as 9 a second, beside 100 failures.
	costs, err := smbs.Replay().Costs(context.Background(), plan.problem, []smbs.Shares{nil}, smbs.Trial{Visits: 10_000})
	if err != nil || math.Abs(costs[0]-9) > 1e-6 {
		t.Errorf("got a mean cost of %v (%v), want 9, from %+v", costs, err, plan.problem)
	}
}
