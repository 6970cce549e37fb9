package actors

import (
	"slices"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/objective"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

// pursuit is a cost calculator's following of one class's objective.
type pursuit struct {
	*objective.Controller
	class  int
	way    []*stage // on this node, down to the calculator's own
	before objective.Round
	rivals int64
}

// pursue starts following the objectives of a sink or, at an outlet, those of the sinks beyond it.
func (c *costCalculator) pursue() {
	s, g := c.stage, c.stage.job.core.Graph
	own, start := s.Cost, objective.New
	if s.Kind == graph.Outlet {
		start = objective.NewRelay
		for below := range s.Below {
			if _, _, has := below.Cost.Objective(); has && below.Kind == graph.Sink {
				own = below.Cost
			}
		}
	}
	c.costs = append([]qos.Func{own}, g.ClassCosts(s.Stage.Stage.Stage)...)
	for class, cost := range c.costs {
		if controller := start(cost); controller != nil {
			c.pursuits = append(c.pursuits, &pursuit{Controller: controller, class: class, way: s.way()})
		}
	}
}

// way returns the stage, and those of its job that feed it.
func (s *stage) way() (way []*stage) {
	above := map[*graph.Stage]bool{}
	for described := range s.AndAbove {
		above[described] = true
	}
	for _, other := range s.job.stages {
		if above[other.Stage.Stage.Stage] {
			way = append(way, other)
		}
	}
	return way
}

// observe gives the controller a round. It reports whether any message is waiting.
func (p *pursuit) observe(c *costCalculator, rows []stats.Stage) (waiting bool) {
	total, rivals := objective.Round{}, int64(0)
	round := objective.Round{Now: c.stage.job.engine.clock.Now()}
	for _, s := range p.way {
		// Above Classes it is not yet known whose a message is.
		if row := &rows[s.Index]; s.Labelled == c.stage.Labelled || p.class == 0 && len(c.costs) == 1 {
			total.Missed += row.Classes[p.class].Dropped + row.Classes[p.class].Failed
			round.Oldest, rivals = max(round.Oldest, s.Oldest(p.class)), rivals+s.Contested()
		}
	}
	if total.Finished, total.Close = total.Missed, total.Missed; c.ledger == nil {
		total.Finished += rows[c.stage.Index].Done
	} else {
		o := c.ledger.Outcome(p.class, false)
		total.Finished, total.Missed, total.Close = total.Finished+o.Values, total.Missed+o.LateValues, total.Close+o.Close
	}
	round.Finished, round.Missed, round.Close = total.Finished-p.before.Finished, total.Missed-p.before.Missed, total.Close-p.before.Close
	round.Contested, p.before, p.rivals = rivals > p.rivals, total, rivals
	p.Observe(round)
	return round.Oldest > 0
}

// price returns the costs by which to schedule, by class, given those that feedback has for now.
func (c *costCalculator) price(costs []qos.Func) []qos.Func {
	if len(c.pursuits) > 0 {
		costs = slices.Clone(costs)
	}
	for _, p := range c.pursuits {
		switch {
		case c.ledger != nil:
			costs[p.class] = p.Cost()
		case p.Raised() && p.class < len(costs):
			costs[p.class] = qos.Sum(costs[p.class], p.Cost())
		}
	}
	return costs
}
