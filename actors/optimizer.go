package actors

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/stats/traffic"
	"github.com/actord/actord/policies/smbs"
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

// site is where an optimizer looks, and sets shares. Neither may wait for other nodes.
type site interface {
	view() stats.View
	assign(farShares)
}

// optimizer is the actor that keeps shares near their best. It acts only when told
// that the node is active, and searches on a goroutine of its own.
type optimizer struct {
	engine *Engine
	site   site

	readings traffic.Readings
	nextRead time.Duration
	basis    traffic.Traffic // what the latest search was given

	cancel      context.CancelFunc // set while a search runs
	ended, took time.Duration      // of the latest search
}

// searched brings the optimizer the end of its search.
type searched struct {
	started time.Duration
	plan    traffic.Plan
	result  smbs.Result
	err     error
}

func (e *Engine) startOptimizer(over site) *actor.PID {
	pid := e.Spawn("optimizer", incarnation{&optimizer{engine: e, site: over}})
	e.listen(pid)
	return pid
}

func (o *optimizer) receive(ctx actor.Context, message any) {
	switch m := message.(type) {
	case nodeActive:
		o.review(ctx.Self())
	case searched:
		o.apply(m)
	case *actor.Stopping:
		if o.cancel != nil {
			o.cancel()
		}
	}
}

// leader returns the first by name of the nodes that run an optimizer. It searches
// for all, so that a flow's shares on different nodes are chosen together.
func leader(view stats.View) string {
	if i := slices.IndexFunc(view.Nodes, func(node stats.Survey) bool { return node.Optimizes }); i >= 0 {
		return view.Nodes[i].Node
	}
	return ""
}

// review takes a reading if one is due, and starts a search if the shares are out of date.
func (o *optimizer) review(self *actor.PID) {
	now := o.engine.clock.Now()
	if now < o.nextRead {
		return
	}
	o.nextRead = now + readingInterval
	view := o.site.view()
	if leads := leader(view) == o.engine.config.Node; !leads || len(view.Nodes) == 1 {
		if o.site.assign(nil); !leads {
			view = stats.View{}
		}
	}
	recent := o.readings.Add(now, view.Jobs)

	sameFlows := recent.SameJobs(o.basis)
	rest := restOnNewFlows * o.took
	if sameFlows {
		rest = restOnDrift * o.took
	}
	if o.cancel != nil || now < o.ended+min(rest, longestRest) || sameFlows && !recent.DriftedFrom(o.basis) {
		return
	}
	o.basis = recent
	var servers []stats.Server
	for _, node := range view.Nodes {
		servers = append(servers, node.Servers...)
	}
	plan := traffic.NewPlan(recent, servers)
	if !plan.Contested() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel = cancel
	o.engine.core.Goroutines.Schedule(func() {
		result, err := smbs.Optimize(ctx, plan.Problem, smbs.Options{
			Current: plan.Current, Seed: uint64(now), Parallel: 1,
			Visits: min(visitsPerFlow*len(plan.Problem.Flows), mostVisits),
		})
		o.engine.system.Root.Send(self, searched{now, plan, result, err})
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
	chosen := farShares{}
	for key, shares := range m.result.Shares {
		// The flows keep their total, so that those left out of the search keep their standing.
		total := 0.0
		for flow := range shares {
			total += m.plan.Current[key][flow]
		}
		for flow := range shares {
			shares[flow] *= max(total, 1)
		}
		server := m.plan.Servers[key]
		if chosen[server.Node] == nil {
			chosen[server.Node] = map[string]setShares{}
		}
		chosen[server.Node][server.Name] = shares
	}
	o.site.assign(chosen)
}
