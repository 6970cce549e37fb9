package partition

import (
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

// How far ahead is too far depends on the data, so the bound is in values, not in
// time. A partition gets credit for some, and then waits until the slowest has reached
// the time that it had itself at its last look. The slowest therefore never waits.
const (
	creditOfAll             = 1 << 16
	leastCredit, mostCredit = 64, 4096
	// Nodes hear of each other only some times a second, so each has more, for all its partitions.
	creditOfNode = 1 << 18
)

// pace is the partitions that wait for each other: those of all the logs that meet
// in a window, a join or timers. It is guarded by the set's lock.
type pace struct {
	behind  state.Agenda // by their latest times, those that have more to read
	waiting state.Agenda // by the time that they wait for
	paused  map[state.ID]*Partition
	members int

	// On several nodes: the slowest time of all, what that must have reached, and this node's slowest when its credit was last renewed.
	far, farUntil, farChecked int64
	spent                     int
}

// Slowest returns, by the stages where they meet, how far the slowest partitions have come that have more to read.
func (s *Set) Slowest() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	times := map[string]int64{}
	for stage, g := range s.keepers {
		if slowest, some := g.behind.Next(); some {
			times[stage] = slowest
		}
	}
	return times
}

// KeepPaceWith takes the least that Slowest returns on any node.
func (s *Set) KeepPaceWith(slowest map[string]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.keepers {
		g.far = message.AfterTime
	}
	for stage, at := range slowest {
		if g := s.keepers[stage]; g != nil {
			g.far = min(g.far, at)
		}
	}
	for _, g := range s.keepers {
		g.wake()
	}
}

// meetAt has the logs keep pace with each other, and with any others that reach one of the stages.
func (s *Set) meetAt(logs []*Log, stages []string) {
	if len(stages) == 0 {
		return
	}
	joined := &pace{paused: map[state.ID]*Partition{}, far: message.AfterTime, farUntil: message.BeforeTime, farChecked: message.BeforeTime}
	join := func(old *pace) {
		for _, l := range s.logs {
			if old != nil && l.pace == old {
				l.pace = joined
			}
		}
		for stage, other := range s.keepers {
			if other == old {
				s.keepers[stage] = joined
			}
		}
	}
	for _, l := range logs {
		l.pace = joined
	}
	if s.keepers == nil {
		s.keepers = map[string]*pace{}
	}
	for _, stage := range stages {
		join(s.keepers[stage])
		s.keepers[stage] = joined
	}
}

// place follows any change in a partition's time or lag. It takes a nil pace.
func (g *pace) place(p *Partition) {
	if g == nil {
		return
	}
	if _, was := g.behind.At(p.id); was {
		g.members--
	}
	if p.ended || p.lag.Load() == 0 {
		g.behind.Cancel(p.id)
	} else {
		g.behind.Set(p.id, p.latest)
		g.members++
	}
	g.wake()
}

func (g *pace) wake() {
	for until, ok := g.waiting.Next(); ok && g.hasReached(until); until, ok = g.waiting.Next() {
		next := g.paused[g.waiting.First()]
		g.waiting.Cancel(next.id)
		delete(g.paused, next.id)
		next.paused = false
		wake.Nudge(next.goOn)
	}
}

func (g *pace) hasReached(at int64) bool {
	slowest, some := g.behind.Next()
	return !some || slowest >= at && g.far >= min(g.farUntil, slowest)
}

// isAhead renews a partition's credit, and reports whether it must first wait on goOn.
func (p *Partition) isAhead() bool {
	p.log.set.mu.Lock()
	defer p.log.set.mu.Unlock()
	g, until := p.log.pace, p.checked
	p.credit, p.checked = min(max(creditOfAll/max(g.members, 1), leastCredit), mostCredit), p.latest
	if g.spent += p.credit; g.spent >= creditOfNode {
		g.spent, g.farUntil = 0, g.farChecked
		if slowest, some := g.behind.Next(); some {
			g.farChecked = slowest
		}
	}
	isAwaited := p.log.feedsTable && !p.hasLoaded.Load() // values pile up until it has loaded
	p.paused = !isAwaited && !g.hasReached(until)
	if p.paused {
		g.waiting.Set(p.id, until)
		g.paused[p.id] = p
	}
	return p.paused
}
