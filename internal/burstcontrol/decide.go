package burstcontrol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/actord/actord/burst"
)

// liftAfter is how many slots in a row must have room, so that noise does not
// lift a limit that the next slot would bring back.
const liftAfter = 3

func isLimited(f *flowModel) bool   { return f.limit > 0 }
func isBursting(f *flowModel) bool  { return f.bursting() }
func isUndecided(f *flowModel) bool { return f.bursting() && !f.decided }

// decide sets the group's limits, and returns a decision if there is a new one.
func (g *group) decide() *burst.Decision {
	if g.config.Mode == burst.React {
		return g.react()
	}
	limited := g.names(isLimited)
	if len(limited) == 0 && !slices.ContainsFunc(g.flows, isBursting) {
		return nil
	}
	g.project()
	v := g.check()
	if len(limited) > 0 {
		return g.review(v, limited)
	}
	if !v.holds {
		if a := g.allocate(); slices.ContainsFunc(a.claims, (*claim).cut) {
			a.impose((*claim).cut)
			return g.limitDecision(v.reason)
		}
		v.reason += ", but the present rates fit, so a limit would not help"
	}
	if !slices.ContainsFunc(g.flows, isUndecided) {
		return nil
	}
	return g.announce(burst.RideOut, g.names(isBursting), "no reaction: "+v.reason+"; "+g.cause())
}

// review allocates afresh while limits are in force, and lifts them once they
// have not been needed for a while.
func (g *group) review(v verdict, limited []string) *burst.Decision {
	a := g.allocate()
	crowded := slices.ContainsFunc(a.claims, (*claim).cut)
	needed := crowded || !v.holds && slices.ContainsFunc(g.flows, func(f *flowModel) bool { return f.surging })
	roomFor := 0
	for _, f := range g.flows {
		f.roomFor++
		if needed || !isLimited(f) {
			f.roomFor = 0
		}
		roomFor = max(roomFor, f.roomFor)
	}
	if roomFor >= min(liftAfter, horizonSlots(g.config)) {
		for _, f := range g.flows {
			f.limit, f.roomFor = 0, 0
		}
		return g.announce(burst.Lift, limited, "limit lifted: there is room for all that is offered by "+list(limited))
	}
	a.impose(func(c *claim) bool { return c.cut() || isLimited(c.flow) && (c.flow.surging || !crowded) })
	if slices.ContainsFunc(g.flows, func(f *flowModel) bool {
		return f.surging && isLimited(f) && !slices.Contains(limited, f.name)
	}) {
		return g.limitDecision("the servers are full")
	}
	return nil
}

// react is the paper's baseline. Deadlines that are still being missed after a
// horizon count as another burst.
func (g *group) react() *burst.Decision {
	if !slices.ContainsFunc(g.flows, func(f *flowModel) bool {
		return isUndecided(f) || f.late && f.slot-f.decidedAt >= int64(horizonSlots(g.config))
	}) {
		return nil
	}
	limited := g.names(isLimited)
	g.project()
	g.allocate().impose(func(c *claim) bool { return c.cut() || c.flow.surging })
	switch {
	case slices.ContainsFunc(g.flows, isLimited):
		return g.limitDecision("rates are allocated on every burst")
	case len(limited) > 0:
		return g.announce(burst.Lift, limited, "limit lifted: the present rates fit; "+g.cause())
	}
	return g.announce(burst.RideOut, g.names(isBursting), "no reaction: the present rates fit; "+g.cause())
}

func (g *group) limitDecision(why string) *burst.Decision {
	var limits []string
	for _, f := range g.flows {
		if isLimited(f) {
			limits = append(limits, fmt.Sprintf("%s to %s", plain(f.name), perSecond(f.limit)))
		}
	}
	return g.announce(burst.Limit, g.names(isLimited), "limit "+join(limits)+": "+why+"; "+g.cause())
}

func (g *group) announce(action burst.Action, flows []string, reason string) *burst.Decision {
	for _, f := range g.flows {
		f.decided, f.decidedAt = true, f.slot
		f.calmFor = 0
	}
	return &burst.Decision{Action: action, Flows: flows, Reason: strings.TrimSuffix(reason, "; ")}
}

// cause says what was detected.
func (g *group) cause() string {
	var surges []string
	slot := g.config.Slot.Seconds()
	for _, f := range g.flows {
		if f.surging {
			surges = append(surges, fmt.Sprintf("%s is at %s against a forecast of %s",
				plain(f.name), perSecond(f.present/slot), perSecond(f.expected/slot)))
		}
	}
	if late := g.names(func(f *flowModel) bool { return f.late }); len(surges) == 0 && len(late) > 0 {
		return list(late) + " missed a deadline"
	}
	return join(surges)
}
