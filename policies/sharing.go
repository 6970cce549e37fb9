package policies

import "time"

// Sharing divides a server among the flows that have work, in proportion to
// their shares, whatever their costs. It is weighted fair queueing on measured
// service. Within a flow, the message that has been queued longest runs first.
func Sharing() Policy { return sharingPolicy{} }

// SMBS (stochastic model based scheduling) is [Sharing] with shares that an
// optimizer sets from the flows' costs and measured rates. The optimizer runs
// for this very value, not for a policy that wraps it.
func SMBS() Policy { return sharingPolicy{optimized: true} }

type sharingPolicy struct{ optimized bool }

func (p sharingPolicy) Name() string {
	if p.optimized {
		return "smbs"
	}
	return "sharing"
}

func (sharingPolicy) NewPicker(s Server) Picker { return &sharer{server: s} }

// An account is what a sharer keeps in each flow.
type account struct {
	used    float64 // service over share: the flow's place in virtual time
	share   float64 // the share that used was last adjusted to
	origin  float64 // the sharer's origin when used was last adjusted
	ready   heap[Queue]
	slot    int
	running int // picks that are yet to be charged
	charged bool
	lastRan time.Duration
}

// An advance is service that is booked when a queue is picked, and settled when
// it is charged. Without it, every free worker would make the same choice.
type advance struct {
	typical time.Duration // the last charge
	booked  float64
	picks   int
}

func (a *advance) book(amount float64) {
	a.booked += amount
	a.picks++
}

// settle returns what was booked for one pick, if any is outstanding.
func (a *advance) settle(service time.Duration) (float64, bool) {
	a.typical = service
	if a.picks == 0 {
		return 0, false
	}
	amount := a.booked / float64(a.picks)
	a.booked -= amount
	a.picks--
	return amount, true
}

// A sharer runs the flow that has used least (start-time fair queueing).
type sharer struct {
	server Server
	flows  heap[Flow] // those with an added queue
	clock  float64    // the most that a flow had used when it was picked
	stride float64    // about the largest recent charge, in virtual time
	origin float64    // what has been taken off the clock to keep it precise
	cursor int        // the flow that was last checked for a new share
}

func (s *sharer) Add(q *Queue, now time.Duration) {
	a := s.account(q.Flow)
	q.added = true
	a.ready.push(q, &q.slot, rank{since: q.headArrived()})
	if len(a.ready) > 1 {
		return
	}
	// An idle flow saves nothing up. One that was away only because it was
	// running keeps its place, within bounds: other workers have moved the clock.
	floor := s.clock
	if a.running > 0 || a.charged && now-a.lastRan <= s.server.Staleness {
		floor -= 4 * float64(max(s.server.Workers-1, 0)) * s.stride
	} else if len(s.flows) > 0 {
		floor = min(floor, s.flows[0].item.account.used)
	}
	a.used = max(a.used, floor)
	s.flows.push(q.Flow, &a.slot, a.rank())
}

func (s *sharer) Remove(q *Queue) {
	if !q.added {
		return
	}
	q.added = false
	a := &q.Flow.account
	a.ready.remove(q.slot)
	if len(a.ready) == 0 {
		s.flows.remove(a.slot)
	} else {
		s.flows.rerank(a.slot, a.rank())
	}
}

func (s *sharer) Pick(time.Duration) (*Queue, int) {
	// A flow that waits under a tiny share must not wait out its turn to learn of a larger one.
	s.cursor = (s.cursor + 1) % len(s.flows)
	if f := s.flows[s.cursor].item; f.account.share != f.weight() {
		s.flows.rerank(s.cursor, s.account(f).rank())
	}
	a := s.account(s.flows[0].item)
	q := deepest(a.ready[0].item)
	s.clock = max(s.clock, a.used)

	expected := float64(max(q.sharing.typical, 1))
	q.sharing.book(expected)
	a.used += expected / a.share
	a.running++
	s.Remove(q)
	s.rewind()
	return q, 0
}

func (s *sharer) Charge(q *Queue, service, now time.Duration) {
	a := s.account(q.Flow)
	service = max(service, 1) // so that flows take turns even where no time passes
	booked, wasPicked := q.sharing.settle(service)
	if wasPicked {
		a.running--
	}
	a.used += (float64(service) - booked) / a.share
	a.charged, a.lastRan = true, now
	s.stride = max(float64(service)/a.share, s.stride*0.99)
	if len(a.ready) > 0 {
		s.flows.rerank(a.slot, a.rank())
	}
}

// rewind sets the clock back before it grows so large that charges are rounded
// away. Flows that are not added follow when they are next seen.
func (s *sharer) rewind() {
	const limit = 1e13 // three hours at a share of 1
	if s.clock < limit {
		return
	}
	s.origin += s.clock
	s.clock = 0
	for i := range s.flows {
		a := &s.flows[i].item.account
		a.follow(s.origin)
		s.flows[i].rank = a.rank()
	}
}

// account returns f's account, brought up to date with the clock and f's share.
func (s *sharer) account(f *Flow) *account {
	a := &f.account
	a.follow(s.origin)
	if share := f.weight(); share != a.share {
		if a.used > s.clock {
			a.used = s.clock + (a.used-s.clock)*a.share/share
		}
		a.share = share
	}
	return a
}

func (a *account) follow(origin float64) {
	a.used -= origin - a.origin
	a.origin = origin
}

func (a *account) rank() rank { return rank{-a.used, a.ready[0].rank.since} }

func (f *Flow) weight() float64 {
	if f.Share > 0 {
		return min(max(f.Share, 1e-12), 1e12)
	}
	return 1
}
