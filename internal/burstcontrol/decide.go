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

// decide sets the group's limits, and returns the new decisions. Those name every flow whose limit begins or ends.
func (g *group) decide() (decisions []burst.Decision) {
	before := g.names(isLimited)
	if d := g.choose(); d != nil {
		decisions = append(decisions, *d)
	}
	unannounced := func(action burst.Action, limited bool) []string {
		return g.names(func(f *flowModel) bool {
			return isLimited(f) == limited && slices.Contains(before, f.name) != limited && (decisions == nil || decisions[0].Action != action)
		})
	}
	lifted, added := unannounced(burst.Lift, false), unannounced(burst.Limit, true)
	if len(added) > 0 {
		decisions = append(decisions, burst.Decision{Action: burst.Limit, Flows: g.names(isLimited), Reason: g.limits() + ": the servers are still full"})
	}
	if len(lifted) > 0 {
		decisions = append(decisions, burst.Decision{Action: burst.Lift, Flows: lifted, Reason: roomFor(lifted)})
	}
	return decisions
}

func roomFor(flows []string) string {
	return "limit lifted: there is room for all that is offered by " + list(flows)
}

// choose returns a decision if there is one to be made.
func (g *group) choose() *burst.Decision {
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
		if dropping := g.names(func(f *flowModel) bool { return f.measured.NeverHeld }); len(dropping) > 0 {
			v.reason += ", but what has expired is dropped by " + list(dropping)
		} else {
			v.reason += ", but the present rates fit, so a limit would not help"
		}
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
	longestRoom := 0
	for _, f := range g.flows {
		f.roomFor++
		if needed || !isLimited(f) {
			f.roomFor = 0
		}
		longestRoom = max(longestRoom, f.roomFor)
	}
	if longestRoom >= min(liftAfter, horizonSlots(g.config)) {
		for _, f := range g.flows {
			f.limit, f.roomFor = 0, 0
		}
		return g.announce(burst.Lift, limited, roomFor(limited))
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
	return g.announce(burst.Limit, g.names(isLimited), g.limits()+": "+why+"; "+g.cause())
}

func (g *group) limits() string {
	var limits []string
	for _, f := range g.flows {
		if isLimited(f) {
			limits = append(limits, fmt.Sprintf("%s to %s", plain(f.name), perSecond(f.limit)))
		}
	}
	return "limit " + join(limits)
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
