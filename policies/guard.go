package policies

import (
	"math"
	"time"
)

// longestPause bounds the service that others get between two turns of a guard,
// so that one handler that blocks for a minute does not suspend it for hours.
const longestPause = 10 * time.Second

// A turn that takes lapseFactor times as long as any that its queue has lately had is
// not held against the guard, as long as such turns take no more than 1/lapseGap of the time.
const lapseFactor, lapseGap = 8, 20

// briefPause is one that needs no forgiving.
const briefPause = 100 * time.Millisecond

// Guard returns a picker that keeps p from starving any queue. While p is
// passing queues over, share (such as 0.01) of the service goes to them in turn,
// longest passed over first. It adds constant time to each call.
//
// At a share of 0 or less it returns p. From then on, use p only through it.
func Guard(p Picker, share float64) Picker {
	if g, ok := p.(*guard); ok {
		p, share = g.inner, max(share, g.share) // a queue has room for one guard's state
	}
	if share > 0 {
		return &guard{inner: p, lapseAt: math.MinInt64, share: min(share, 1)}
	}
	return p
}

// guardState is what a guard keeps in each queue.
type guardState struct {
	link    link
	waiting bool
	addedAt uint64 // in picks
	advance advance
	slowest time.Duration // of its recent charges
}

type guard struct {
	inner   Picker
	share   float64
	waiting line
	picks   uint64
	lapseAt time.Duration // the next lapse is forgiven from then on
	credit  float64       // service owed to passed-over queues, in nanoseconds
}

func (g *guard) Add(q *Queue, now time.Duration) {
	q.guard.waiting, q.guard.addedAt = true, g.picks
	g.waiting.join(&q.guard.link, q)
	g.inner.Add(q, now)
}

func (g *guard) Remove(q *Queue) {
	q.guard.stopWaiting()
	g.inner.Remove(q)
}

func (g *guard) Pick(now time.Duration) (*Queue, int) {
	q := g.waiting.first.queue
	passedOver := q.guard.addedAt < g.picks
	g.picks++
	if !passedOver {
		g.credit = min(g.credit, 0)
	}
	if g.credit <= 0 {
		q, position := g.inner.Pick(now)
		q.guard.stopWaiting()
		return q, position
	}
	expected := float64(q.guard.advance.typical)
	if expected == 0 {
		expected = g.credit
	}
	expected = min(expected, g.share*float64(longestPause))
	q.guard.advance.book(expected)
	g.credit -= expected
	g.Remove(q)
	return q, 0
}

func (g *guard) Charge(q *Queue, service, now time.Duration) {
	g.inner.Charge(q, service, now)
	service = max(service, 1) // so that turns come even where no time passes
	g.credit += g.share * float64(service)
	usual := q.guard.slowest
	q.guard.slowest = max(service, usual-usual/8)
	if booked, wasTurn := q.guard.advance.settle(service); wasTurn {
		if service > lapseFactor*usual && float64(service) > g.share*float64(briefPause) && now >= g.lapseAt {
			g.credit -= g.share * float64(service)
			g.lapseAt = now + min(lapseGap*service, longestPause)
			return
		}
		g.credit = max(g.credit+booked-float64(service), -g.share*float64(longestPause))
	}
}

func (s *guardState) stopWaiting() {
	if s.waiting {
		s.waiting = false
		s.link.leave()
	}
}
