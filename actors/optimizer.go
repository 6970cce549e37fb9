package actors

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
)

const (
	// readingInterval is the least time between readings, and so between searches.
	readingInterval = time.Second
	// After a search, the optimizer rests this many times as long as the search took:
	// less if flows have come or gone, since a new flow's share is only a guess.
	restOnDrift, restOnNewFlows = 20, 4
	longestRest                 = time.Minute
	// A live search is short, and each starts from the shares that the last one found.
	visitsPerFlow, mostVisits = 150_000, 3_000_000
)

// A realm is the jobs and servers that an optimizer sets shares for. Its methods
// are called by the optimizer actor, and must not wait for other nodes.
type realm interface {
	read() ([]jobReading, []graph.ServerStats)
	setShares(node, server string, shares map[string]float64)
}

// A jobReading is the counters of a flow's stages, each after those that feed it.
// A stage that runs on several nodes is listed once for each.
type jobReading struct {
	graph.JobStats
	costs map[string]qos.Func // by last stage
}

// ownNode is the realm of one engine.
type ownNode struct{ *Engine }

func (e ownNode) read() (jobs []jobReading, servers []graph.ServerStats) {
	e.lock()
	running := slices.Clone(e.jobs)
	e.mu.Unlock()
	for _, job := range running {
		reading := jobReading{job.Stats(false), map[string]qos.Func{}}
		for _, s := range job.graph.Stages {
			switch s.Kind {
			case graph.Sink:
				reading.costs[s.Name] = s.Cost
			case graph.Outlet:
				reading.costs[s.Name] = job.graph.Cost
			}
		}
		jobs = append(jobs, reading)
	}
	return jobs, e.ServerStats()
}

func (e ownNode) setShares(_, server string, shares map[string]float64) { e.sendShares(server, shares) }

// optimizer is the actor that keeps shares near their best. It acts only when told
// that the node is active, and searches on a goroutine of its own.
type optimizer struct {
	engine *Engine
	realm  realm

	readings readings
	nextRead time.Duration
	basis    traffic // what the latest search was given

	cancel      context.CancelFunc // set while a search runs
	ended, took time.Duration      // of the latest search
}

// searched brings the optimizer the end of its search.
type searched struct {
	by      *optimizer
	started time.Duration
	plan    sharePlan
	result  smbs.Result
	err     error
}

func (e *Engine) startOptimizer() { e.startOptimizerOver(&sharedRealm{ownNode: ownNode{e}}) }

func (e *Engine) startOptimizerOver(r realm) (pid *actor.PID) {
	pid = e.spawn("optimizer", func() actor.Actor { return &optimizer{engine: e, realm: r} })
	e.listen(pid)
	return pid
}

func (o *optimizer) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case nodeActive:
		o.review(ctx.Self())
	case searched:
		if m.by == o { // and not an optimizer from before a restart
			o.apply(m)
		}
	case *actor.Stopping, *actor.Restarting:
		if o.cancel != nil {
			o.cancel()
		}
	}
}

// review takes a reading if one is due, and starts a search if the shares are out of date.
func (o *optimizer) review(self *actor.PID) {
	now := o.engine.clock.Now()
	if now < o.nextRead {
		return
	}
	o.nextRead = now + readingInterval
	jobs, servers := o.realm.read()
	recent := o.readings.add(now, jobs)

	sameFlows := recent.sameJobs(o.basis)
	rest := restOnNewFlows * o.took
	if sameFlows {
		rest = restOnDrift * o.took
	}
	if o.cancel != nil || now < o.ended+min(rest, longestRest) || sameFlows && !recent.driftedFrom(o.basis) {
		return
	}
	o.basis = recent
	plan := newSharePlan(recent, servers)
	if !plan.contested() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel = cancel
	o.engine.goroutines.Schedule(func() {
		result, err := smbs.Optimize(ctx, plan.problem, smbs.Options{
			Current: plan.current, Seed: uint64(now), Parallel: 1,
			Visits: min(visitsPerFlow*len(plan.problem.Flows), mostVisits),
		})
		o.engine.system.Root.Send(self, searched{o, now, plan, result, err})
	})
}

func (o *optimizer) apply(m searched) {
	o.cancel()
	o.cancel, o.ended = nil, o.engine.clock.Now()
	o.took = o.ended - m.started
	logger := o.engine.config.Logger
	if m.err != nil {
		if !errors.Is(m.err, context.Canceled) {
			logger.Warn("the search for shares failed, so they stay as they are", "error", m.err)
		}
		return
	}
	logger.Debug("searched for shares", slog.Duration("took", o.took),
		"cost", m.result.MeanCost, "cost_before", m.result.CurrentCost, "overloaded", m.result.Overloaded)
	for _, key := range slices.Sorted(maps.Keys(m.result.Shares)) {
		// The flows keep their total, so that those left out of the search keep their standing.
		shares, total := m.result.Shares[key], 0.0
		for flow := range shares {
			total += m.plan.current[key][flow]
		}
		for flow := range shares {
			shares[flow] *= max(total, 1)
		}
		o.realm.setShares(m.plan.servers[key].Node, m.plan.servers[key].Name, shares)
	}
}
