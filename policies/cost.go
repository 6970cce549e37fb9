package policies

import (
	"math"
	"time"
)

// effort says how closely a rule looks at a queue.
type effort struct {
	scanned int // a queue up to this long is read in full
	samples int // and a longer one at about this many places
	// leastService is the shortest service that is believed.
	leastService time.Duration
	// holdGrace is how long after a queue was last full its arrivals still
	// count as held back.
	holdGrace time.Duration
	// noisy says that services are measured, so that equals seldom tie exactly.
	noisy bool
}

func effortFor(s Server) effort {
	if s.Staleness <= 0 {
		// Even here the work is bounded, or an overload would take quadratic time.
		return effort{scanned: 128, samples: 32, leastService: 1}
	}
	// Below a microsecond, a measured service is mostly overhead and noise, and
	// dividing by it would put any trivial flow above every urgent one.
	return effort{scanned: 8, samples: 6, leastService: time.Microsecond, holdGrace: 10 * s.Staleness, noisy: true}
}

// costRule ranks a queue by the cost a second that serving it avoids, over the
// service that takes. Policies differ in how they reckon that cost.
type costRule struct {
	effort
	// urgency returns the cost a second and the message to serve.
	urgency func(e *effort, q *Queue, now time.Duration) (float64, int)
}

func costPolicy(name string, urgency func(*effort, *Queue, time.Duration) (float64, int)) Policy {
	return &indexPolicy{name, func(s Server) rule { return &costRule{effortFor(s), urgency} }}
}

func (*costRule) steady(q *Queue) bool { return q.profile().linear && len(q.Profile.sinks) > 0 }

func (r *costRule) choose(q *Queue, now time.Duration) (rank, int) {
	p := q.profile()
	message := q.Messages.At(0)
	urgency, position, service := p.linearSlope, 0, float64(max(p.service, r.leastService))
	if p.linear && r.noisy {
		urgency *= seniority(float64(now-message.Arrived) / (service * float64(q.Messages.Len())))
	} else if !p.linear {
		urgency, position = r.urgency(&r.effort, q, now)
		// Behind a full queue wait messages that no index sees. Valuing it at
		// its cost so far lets a flow whose every message is late catch up.
		// Serving it makes room at once, so this lasts until the backlog has gone.
		q.noteHolding(now)
		held := q.ranking.held && message.Arrived <= q.ranking.heldAt+r.holdGrace
		if age := message.Age(now); held && age > 0 {
			urgency = max(urgency, (p.Cost(age)-p.Cost(0))/age.Seconds())
		}
		if position != 0 {
			message = q.Messages.At(position)
		}
	}
	if math.IsNaN(urgency) {
		urgency = math.Inf(1) // a difference of slopes that overflowed
	}
	return rank{urgency / service, message.Arrived}, position
}

// seniority widens "ties go to the longest queued" to near ties. Without it, of
// two equal flows with linear costs, the one measured 1% slower would starve.
//
// Stretch is the head's wait over the work in its queue, and so the inverse of
// the part of a worker that the queue is getting. With its 16th root, backlogged
// flows share a server as the 16th powers of their indexes.
func seniority(stretch float64) float64 {
	const most = 512 // so that it never overturns an index that is half as high again
	return math.Sqrt(math.Sqrt(math.Sqrt(math.Sqrt(min(max(stretch, 1), most)))))
}

// bestMessage returns the highest value among the messages, and the first
// position that has it. In a long queue it tries evenly spaced messages, the
// last, and those on either side of each peak: that is exact if births are in
// order and the value has no other peak.
func (e *effort) bestMessage(messages Messages, now time.Duration, value func(age time.Duration) float64, peaks []time.Duration) (float64, int) {
	best, position := value(messages.At(0).Age(now)), 0
	try := func(i int) {
		if v := value(messages.At(i).Age(now)); v > best || v == best && i < position {
			best, position = v, i
		}
	}
	n := messages.Len()
	if n <= e.scanned {
		for i := 1; i < n; i++ {
			try(i)
		}
		return best, position
	}
	for k := 1; k <= e.samples; k++ {
		try(k * (n - 1) / e.samples)
	}
	for _, peak := range peaks {
		older, younger := 0, n-1
		for younger-older > 1 {
			if mid := (older + younger) / 2; messages.At(mid).Age(now) > peak {
				older = mid
			} else {
				younger = mid
			}
		}
		try(older)
		try(younger)
	}
	return best, position
}
