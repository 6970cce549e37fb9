package actors

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
)

// madeSite is one server on another node, with flows of one sink whose counters a test turns.
type madeSite struct {
	sync.Mutex
	engine       *Engine
	optimizer    *actor.PID
	jobs         []stats.JobSurvey
	shares       map[string]float64
	reads, plans int
}

func startMadeSite() *madeSite {
	r := &madeSite{shares: map[string]float64{}}
	// Not under SMBS, for which the engine would start an optimizer of its own.
	r.engine = Start(Config{Policy: policies.Sharing(), Servers: map[string]int{graph.CPU: 1}, Logger: slog.New(slog.DiscardHandler)})
	r.optimizer = r.engine.startOptimizer(r)
	return r
}

func (r *madeSite) view() (view stats.View) {
	r.Lock()
	defer r.Unlock()
	r.reads++
	for _, job := range r.jobs {
		job.Rows = slices.Clone(job.Rows)
		view.Jobs = append(view.Jobs, job)
	}
	view.Nodes = []stats.Survey{{Optimizes: true}, {Servers: []stats.Server{{Node: "far", Name: "db", Workers: 1, Shares: maps.Clone(r.shares)}}}}
	return view
}

func (r *madeSite) assign(shares farShares) {
	r.Lock()
	defer r.Unlock()
	r.plans++
	maps.Copy(r.shares, shares["far"]["db"])
}

func (r *madeSite) deploy(name string, cost qos.Func) {
	r.Lock()
	defer r.Unlock()
	r.shares[name] = 1
	r.jobs = append(r.jobs, stats.JobSurvey{ID: name, Flow: name, Costs: stats.Costs{"out": cost}, Rows: []stats.Row{
		{Stage: stats.Stage{Name: "in", Kind: graph.Source}},
		{Stage: stats.Stage{Name: "out", Kind: graph.Sink, Node: "far", Server: "db", Inputs: []string{"in"}, Replicas: 1}},
	}})
}

// run gives each flow 100 messages a second, of the given service times.
func (r *madeSite) run(d time.Duration, services ...time.Duration) {
	for range d / (100 * time.Millisecond) {
		time.Sleep(100 * time.Millisecond)
		r.Lock()
		for i, service := range services {
			r.jobs[i].Rows[0].Add(stats.Counts{In: 10, Out: 10})
			r.jobs[i].Rows[1].Add(stats.Counts{In: 10, Served: 10, Service: 10 * service})
		}
		r.Unlock()
		r.engine.system.Root.Send(r.optimizer, nodeActive{})
		synctest.Wait()
	}
}

func TestOptimizerFollowsTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		r := startMadeSite()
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
		crash(r.engine, r.optimizer) // it must not forget what it has searched for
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
		r := startMadeSite()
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
