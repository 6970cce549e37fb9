package telemetry

import (
	"math"
	"math/rand/v2"
	"time"
)

// A pacer picks some of a stream of events at random. It draws the gap to the
// next pick, so that an event that is passed over costs a subtraction.
type pacer struct {
	ratio float64
	gap   int // events to pass over before the next pick

	// With a budget, the ratio follows the rate so as to pick that many a second.
	budget       int
	since        time.Duration
	seen, picked int
}

// never is a gap that no run reaches the end of.
const never = math.MaxInt / 2

func fixedPacer(ratio float64) pacer {
	p := pacer{ratio: ratio}
	p.draw()
	return p
}

// budgetPacer picks every event while there are at most perSecond of them. A
// burst that uses up the budget early lowers the ratio at once.
func budgetPacer(perSecond int) pacer { return pacer{ratio: 1, budget: perSecond} }

// pick returns how many of the next n events are picked.
func (p *pacer) pick(now time.Duration, n int) (picked int) {
	if elapsed := now - p.since; p.budget > 0 && elapsed >= time.Second {
		p.ratio = min(1, p.affordable(elapsed))
		p.since, p.seen, p.picked = now, 0, 0
		p.draw()
	}
	p.seen += n
	for n > p.gap {
		n -= p.gap + 1
		picked++
		// A little slack keeps chance alone from using up the budget.
		if p.picked++; p.budget > 0 && p.picked >= p.budget+p.budget/4 {
			// Picking slowed the stream, so its rate is looked at again soon.
			p.ratio, p.picked = min(p.ratio, p.affordable(now-p.since)), p.budget
		}
		p.draw()
	}
	if p.ratio > 0 {
		p.gap -= n
	}
	return picked
}

// affordable returns the ratio that fits the budget, at the rate seen so far.
func (p *pacer) affordable(elapsed time.Duration) float64 {
	return float64(p.budget) * max(elapsed, time.Millisecond).Seconds() / float64(max(p.seen, 1))
}

// draw takes the gap from a geometric distribution, as if a coin were tossed for
// each event, so that no rhythm in the stream can hide from it.
func (p *pacer) draw() {
	switch {
	case p.ratio >= 1:
		p.gap = 0
	case p.ratio <= 0:
		p.gap = never
	default:
		p.gap = int(min(rand.ExpFloat64()/-math.Log1p(-p.ratio), never))
	}
}
