package policies

import "time"

// Sharing divides a server among the flows that have work, in proportion to
// their shares, whatever their costs. It is weighted fair queueing on measured
// service. Within a flow, the message that has been queued longest runs first.
func Sharing() Policy { return sharingPolicy{} }

// SMBS, stochastic model based scheduling, is [Sharing] with shares that an
// optimizer sets from the flows' costs and measured rates.
func SMBS() Policy { return sharingPolicy{optimized: true} }

// WantsOptimizer reports whether the optimizer is to set the shares under p.
func WantsOptimizer(p Policy) bool {
	s, ok := p.(sharingPolicy)
	return ok && s.optimized
}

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
	flow := s.flows[0].item
	a := &flow.account
	q := deepest(a.ready[0].item)
	s.clock = max(s.clock, a.used)

	expected := flow.virtual(q.sharing.typical)
	q.sharing.book(expected)
	a.used += expected
	a.running++
	s.Remove(q)
	s.rewind()
	return q, 0
}

func (s *sharer) Charge(q *Queue, service, now time.Duration) {
	a := s.account(q.Flow)
	booked, wasPicked := q.sharing.settle(service)
	if wasPicked {
		a.running--
	}
	actual := q.Flow.virtual(service)
	a.used += actual - booked
	a.charged, a.lastRan = true, now
	s.stride = max(actual, s.stride*0.99)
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
		s.flows[i].rank = s.account(s.flows[i].item).rank()
	}
}

func (s *sharer) account(f *Flow) *account {
	a := &f.account
	a.used -= s.origin - a.origin
	a.origin = s.origin
	return a
}

func (a *account) rank() rank { return rank{-a.used, a.ready[0].rank.since} }

// virtual converts service to virtual time. It is never 0, so flows take turns
// even where no time passes.
func (f *Flow) virtual(service time.Duration) float64 {
	share := 1.0
	if f.Share > 0 {
		share = min(max(f.Share, 1e-12), 1e12)
	}
	return float64(max(service, 1)) / share
}
