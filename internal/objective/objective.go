// Package objective finds the penalty that meets an objective such as "99% within 50 ms".
//
// It has no clock and no goroutines, so live cost calculators and the simulator share it.
package objective

import (
	"time"

	"github.com/actord/actord/qos"
)

const (
	// The penalty starts high, since to start low is to miss the objective until it has risen.
	// The range is wide enough that the unit of other flows' costs does not matter.
	lowest, initial, highest = 1e-9, 1e6, 1e15

	// It rises by a factor that doubles while misses go on.
	firstRise, greatestRise = 2, 32

	// closePart of the deadline divides messages that had room from those that did not. Under lookahead
	// a halving adds about a sixth of the deadline to a wait, so the penalty stops falling well before it misses.
	closePart = 0.5
	// It halves after so many messages that had both room and rivals: at first at once, and
	// after a close call no more than once in calmFall.
	leastEvidence = 8
	calmFall      = 10 * time.Second

	// An objective is unmet once misses have gone on for so long at the highest penalty,
	// and met again when there have been none to speak of for as long.
	patience = 2 * time.Second
	// One that is unmet then ranks below those that are only near the limit.
	demotion = 1e3
	// While it is behind, it leaves one part in so many of the time to others.
	yieldPeriod, yieldPart = time.Second, 5
)

// Round is what has happened since the last.
type Round struct {
	Now time.Duration
	// Finished messages were delivered or lost. Those that were lost or late are Missed, and
	// also Close, as is any that took longer than [Controller.CloseAfter].
	Finished, Missed, Close int64
	// Contested says that some were served while other work waited. Otherwise they show nothing of how low the penalty may go.
	Contested bool
	// Oldest is the age of the oldest message that still waits. Starved messages are never delivered, and so never counted.
	Oldest time.Duration
}

// Controller follows one objective. It is not safe for concurrent use.
type Controller struct {
	cost    qos.Func
	within  time.Duration
	allowed float64 // the part of the messages that may be missed

	penalty, rise float64
	priced        qos.Func
	pricedAt      float64

	// debt and crowding are the messages that were missed, or close, beyond what is aimed for.
	debt, crowding float64
	// budget is the misses that it has been allowed and not used. A fall may cost a round of them, so it must be able to pay for that.
	budget, perRound float64
	evidence         int64
	settled          bool // it has had a close call
	oldest           time.Duration
	changedAt        time.Duration

	unmet                 bool
	cappedAt, lastMissing time.Duration
}

// New returns nil if cost has no objective.
func New(cost qos.Func) *Controller {
	fraction, within, ok := cost.Objective()
	if !ok {
		return nil
	}
	c := &Controller{cost: cost, within: within, allowed: 1 - fraction, penalty: initial, rise: firstRise}
	c.price(initial)
	return c
}

// NewRelay is [New] for messages that go on to another node, whose own controller cannot see those that are
// starved or lost before they get there. It adds nothing until that happens.
func NewRelay(cost qos.Func) *Controller {
	c := New(cost)
	if c != nil {
		c.cost, c.penalty = qos.SLO(1-c.allowed, c.within), lowest
		c.price(lowest)
	}
	return c
}

// CloseAfter returns the delay past which a message had no room.
func (c *Controller) CloseAfter() time.Duration { return time.Duration(closePart * float64(c.within)) }

// Cost returns the cost function by which to schedule. It is the same value for as long as it has not changed.
func (c *Controller) Cost() qos.Func { return c.priced }

// Penalty returns the present one, and whether even the highest has not met the objective.
func (c *Controller) Penalty() (penalty float64, unmet bool) { return c.penalty, c.unmet }

// Raised reports whether the penalty is above the lowest.
func (c *Controller) Raised() bool { return c.penalty > lowest }

// Observe takes a round.
func (c *Controller) Observe(r Round) {
	// Aiming for half of what is allowed leaves a margin. A little credit is kept, so that misses that are allowed raise nothing.
	aim := c.allowed / 2 * float64(r.Finished)
	c.debt = max(c.debt+float64(r.Missed)-aim, -max(aim, 100*c.allowed))
	c.crowding = min(max(c.crowding+float64(r.Close)-aim, 0), max(2, 100*c.allowed))
	c.perRound += (float64(r.Finished) - c.perRound) / 8
	c.budget = min(max(c.budget+aim-float64(r.Missed), 0), 1+1.5*c.perRound)
	overdue := r.Oldest > c.within
	missing := overdue || c.debt > 0 && r.Missed > 0
	// A backlog that is being worked off is late at any penalty.
	catchingUp := c.oldest > c.within && r.Oldest < c.oldest
	c.oldest, c.debt = r.Oldest, min(c.debt, 0)

	switch {
	case missing:
		if c.lastMissing, c.settled, c.evidence = r.Now, true, 0; !catchingUp {
			c.raise(r.Now)
		}
	case c.crowding > 0 || r.Oldest > c.CloseAfter():
		c.rise, c.settled, c.evidence = firstRise, true, 0
	case r.Contested:
		c.rise, c.evidence = firstRise, c.evidence+r.Finished
		c.lower(r.Now)
	}
	if r.Now-c.lastMissing >= patience {
		c.unmet, c.cappedAt = false, r.Now
	} else if missing && c.penalty == highest && r.Now-c.cappedAt >= patience {
		c.unmet = true
	}

	switch {
	case !c.unmet:
		c.price(c.penalty)
	case r.Now%yieldPeriod < yieldPeriod/yieldPart && r.Now-c.lastMissing < yieldPeriod/2:
		c.price(lowest)
	default:
		c.price(c.penalty / demotion)
	}
}

func (c *Controller) raise(now time.Duration) {
	if c.penalty < highest {
		c.penalty, c.changedAt, c.cappedAt = min(c.penalty*c.rise, highest), now, now
		c.rise = min(2*c.rise, greatestRise)
	}
}

func (c *Controller) lower(now time.Duration) {
	pause := c.within // for the last step to show
	if c.settled {
		pause = max(calmFall, 4*c.within)
	}
	if c.evidence >= leastEvidence && c.budget >= max(c.perRound, 1) && now-c.changedAt >= pause {
		c.penalty, c.changedAt, c.evidence = max(c.penalty/2, lowest), now, 0
	}
}

func (c *Controller) price(penalty float64) {
	if penalty == c.pricedAt {
		return
	}
	c.priced, c.pricedAt = c.cost.WithPenalty(penalty), penalty
	if c.unmet { // a deadline alone gives no reason to serve what is late already
		c.priced = qos.Sum(c.priced, qos.Linear(penalty/demotion/c.within.Seconds()))
	}
}
