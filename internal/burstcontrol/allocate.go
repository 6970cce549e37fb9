package burstcontrol

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/burst"
)

// Parts of a server's capacity.
const (
	clearingFill = 0.90 // allocated while there is a backlog
	clearedFill  = 0.97 // and afterwards, which leaves room for error
	leastFill    = 0.01 // divided among the flows, so that none is stopped dead
)

const (
	// A backlog has cleared when it is this part of the shortest deadline.
	clearedBacklog = 0.1
	// Above this part, even flows within their forecast make way to clear it.
	pressingBacklog = 0.5
	// Worths within this ratio count as equal, since service times are noisy.
	equalWorth = 1.25
)

// claim is one flow's part in an allocation.
type claim struct {
	flow   *flowModel
	tier   int
	demand float64
	most   float64 // that its narrowest stage can take
	work   float64 // for each message, on all servers
	worth  float64 // cost saved by a unit of work
	rate   float64
}

const (
	withinForecast = iota
	withDeadline
	withoutDeadline
)

// cut reports whether the flow gets less than it wants.
func (c *claim) cut() bool { return c.rate < c.demand*(1-1e-9) && !c.flow.measured.NeverHeld }

// allocation is the workers that have been given out on each server.
type allocation struct {
	claims []*claim
	given  map[*serverModel]float64
	// budget is the workers for flows within their forecast, and for the rest.
	budget map[*serverModel][2]float64
}

// allocate gives each flow a rate for the next slot. Flows within their
// forecast come first, and the rest follow by the cost that their work saves.
func (g *group) allocate() *allocation {
	a := &allocation{given: map[*serverModel]float64{}, budget: map[*serverModel][2]float64{}}
	for _, s := range g.servers {
		a.budget[s] = g.budgetOf(s)
	}
	for _, f := range g.flows {
		if c := g.claimOf(f); f.counts() && c.work > 0 {
			a.claims = append(a.claims, c)
		}
	}
	slices.SortStableFunc(a.claims, func(x, y *claim) int { return cmp.Or(x.tier-y.tier, cmp.Compare(y.worth, x.worth)) })
	for rest := a.claims; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].tier == rest[0].tier && rest[n].worth*equalWorth >= rest[0].worth {
			n++
		}
		a.fill(rest[:n], func(c *claim) float64 { return min(c.demand, c.most) })
		rest = rest[n:]
	}
	return a
}

func (g *group) budgetOf(s *serverModel) [2]float64 {
	backlog, deadline := 0.0, math.Inf(1)
	for _, u := range s.uses {
		if u.counts() {
			backlog += u.backlog
		}
		if u.flow.deadline > 0 {
			deadline = min(deadline, u.flow.deadline)
		}
	}
	switch part := backlog / s.capacity / deadline; {
	case part > pressingBacklog && g.config.Mode == burst.Predict:
		return [2]float64{clearingFill * s.capacity, clearingFill * s.capacity}
	case part > clearedBacklog || g.config.Mode == burst.React:
		return [2]float64{s.capacity, clearingFill * s.capacity}
	}
	return [2]float64{s.capacity, clearedFill * s.capacity}
}

func (g *group) claimOf(f *flowModel) *claim {
	c := &claim{flow: f, demand: f.rates[0], most: math.Inf(1)}
	switch {
	case f.sure && !f.surging && !f.held:
		c.tier = withinForecast
	case f.deadline > 0:
		c.tier = withDeadline
	default:
		c.tier = withoutDeadline
	}
	// A source that was held has more to give than was seen. But a full queue
	// holds a burst's victims too, and a limit far above their rate is no use.
	if f.held {
		c.demand *= 2
		if isLimited(f) {
			c.demand = math.Inf(1)
		}
	}
	for i := range f.stages {
		s := &f.stages[i]
		c.work += s.work
		if s.narrow() && s.work > 0 && s.use.counts() {
			fill := clearedFill
			if float64(s.Waiting)*s.service > clearedBacklog*f.deadline*float64(s.Replicas) {
				fill = clearingFill
			}
			c.most = min(c.most, fill*float64(s.Replicas)/s.work)
		}
	}
	// A message that is turned away is at best a horizon late.
	late := max(g.config.Horizon, time.Duration(2*f.deadline*float64(time.Second)))
	c.worth = (f.measured.Cost.Cost(late) - f.measured.Cost.Cost(0)) / c.work
	return c
}

// fill raises the work of all the claims at the same pace, each until it has
// what it wants or one of its servers is full.
func (a *allocation) fill(claims []*claim, wants func(*claim) float64) {
	const tolerance = 1e-9
	free := func(c *claim, u *use) float64 { return a.budget[u.server][min(c.tier, 1)] - a.given[u.server] }
	for claims = slices.Clone(claims); ; {
		claims = slices.DeleteFunc(claims, func(c *claim) bool {
			return c.rate >= wants(c)*(1-tolerance/10) || slices.ContainsFunc(c.flow.uses, func(u *use) bool {
				return u.counts() && u.work > 0 && free(c, u) < tolerance*u.server.workers
			})
		})
		pace := map[*serverModel]float64{}
		for _, c := range claims {
			for _, u := range c.flow.uses {
				if u.counts() {
					pace[u.server] += u.work / c.work
				}
			}
		}
		step := math.Inf(1)
		for _, c := range claims {
			step = min(step, (wants(c)-c.rate)*c.work)
			for _, u := range c.flow.uses {
				if u.counts() && u.work > 0 {
					step = min(step, free(c, u)/pace[u.server])
				}
			}
		}
		if math.IsInf(step, 1) || !(step > 0) {
			return
		}
		for _, c := range claims {
			c.rate += step / c.work
		}
		for server, p := range pace {
			a.given[server] += step * p
		}
	}
}

// impose limits the flows that are chosen, and no others. They share whatever
// is left over, so that a limit bites no more than it must.
func (a *allocation) impose(chosen func(*claim) bool) {
	var limited []*claim
	for _, c := range a.claims {
		if chosen(c) && !c.flow.measured.NeverHeld {
			limited = append(limited, c)
		} else {
			c.flow.limit = 0
		}
	}
	a.fill(limited, func(c *claim) float64 { return c.most })
	for _, c := range limited {
		c.flow.limit = max(c.rate, leastFill/c.work/float64(len(limited)))
	}
}
