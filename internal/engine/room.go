package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// A class whose line is full must hold back only its own messages. So they are not let into a train or a lane, where
// others would be stuck behind them: a line waits for room below before it departs, and a source before it emits.

// crowding is a stage's part in that.
type crowding struct {
	fullLines []int // by class, over its inboxes
	// beyond counts, by class, what an outlet has sent that is unfinished. That takes up its room, since an inlet cannot refuse one class.
	beyond    []atomic.Int64
	reviewing atomic.Bool
}

// review follows any change in what the line holds.
func (l *line) review() {
	p := l.pool
	held := int64(l.waiting.Len())
	if p.beyond != nil {
		held += p.beyond[l.class].Load()
	}
	full := !p.job.cancelled && (held >= int64(p.Capacity) || p.MaxBytes > 0 && l.bytes >= p.MaxBytes)
	if full == l.full {
		return
	}
	if l.full = full; p.OnFull != graph.Block {
		return
	} else if full {
		p.fullLines[l.class]++
	} else {
		p.fullLines[l.class]--
	}
	for _, planned := range p.Above {
		above := p.job.Stages[planned.Index]
		if above.source != nil && above.source.uncrowded != nil && !full {
			close(above.source.uncrowded)
			above.source.uncrowded = nil
		}
		for i := 0; above.ByClass() && i < len(above.pools); i++ {
			above.pools[i].refresh()
		}
	}
}

// hasRoomFor lets a tenant that has less than its share into a line that others have filled.
func (l *line) hasRoomFor(tenant string) bool {
	p, n := l.pool, l.waiting.Len()
	return !l.full || p.Kind != graph.Outlet && n < 2*p.Capacity && (p.MaxBytes == 0 || l.bytes < 2*p.MaxBytes) &&
		l.waiting.Holds(tenant) < n/(l.waiting.Tenants()+1)
}

// takesExtra reports whether a full line takes a message that had room when it set out. A stage that emits far more than it takes has to wait.
func (l *line) takesExtra(from *lane) bool {
	p, sender := l.pool, from.outbox.from
	if !p.ByClass() || !sender.Kind.First() && (!sender.ByClass() || from.relabelsClass) {
		return false
	}
	underWay := trainsPerReplica * sender.Replicas * sender.LongestTrain
	return sender.Kind.First() || l.waiting.Len() < 2*p.Capacity+underWay && (p.MaxBytes == 0 || l.bytes < 3*p.MaxBytes)
}

// roomBelow returns how many messages a train may take without overfilling the lines below. Those
// would stay full for longer, and a tenant with little to send would have to wait that out.
func (l *line) roomBelow() int {
	p, room := l.pool, message.MaxTrain
	for i := 0; p.ByClass() && i < len(p.Outputs); i++ {
		out := &p.Outputs[i]
		if below := p.job.Stages[out.To.Index]; below.ByClass() && !out.SetsClass && below.OnFull == graph.Block {
			for _, q := range below.pools {
				room = min(room, q.Capacity-q.sorter.lines[l.class].waiting.Len())
			}
		}
	}
	return max(room, 1)
}

func (l *line) hasRoomBelow() bool {
	p := l.pool
	for i := 0; p.ByClass() && i < len(p.Outputs); i++ {
		out := &p.Outputs[i]
		if below := p.job.Stages[out.To.Index]; below.ByClass() && !out.SetsClass && below.fullLines[l.class] > 0 {
			return false
		}
	}
	return true
}

// Beyond tells an outlet of messages that it has sent, or with a negative number that they have finished. It may be called under any lock.
func (s *Stage) Beyond(class uint8, n int) {
	if s.beyond == nil || n == 0 {
		return
	}
	if s.beyond[class].Add(int64(n)); s.reviewing.CompareAndSwap(false, true) {
		s.job.goroutines.Schedule(s.reviewOutlet)
	}
}

func (s *Stage) reviewOutlet() {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.reviewing.Store(false)
	p := s.pools[0]
	for i := range p.sorter.lines {
		p.sorter.lines[i].review()
	}
	p.inbox.admit()
	p.refresh()
}

// screen tells a source where its edges would put a value.
type screen struct {
	mark   graph.Mark
	places []screened
}

type screened struct {
	stage *Stage
	label message.Label
}

// open returns a function for each edge that relabels, which notes the place of a value.
func (c *screen) open(from *Stage) (puts []any) {
	for _, out := range from.Outputs {
		if to := from.job.Stages[out.To.Index]; out.Relabels() {
			puts = append(puts, out.Adapt(to.code().ignoring(func() {
				c.places, c.mark = append(c.places, screened{to, message.Label{Class: c.mark.Class, Tenant: c.mark.Tenant}}), graph.Mark{}
			}), &c.mark))
		}
	}
	return puts
}

// look calls users' functions, and so is called without the engine's lock.
func (c *screen) look(put func()) (err error) {
	defer message.Recover(&err)
	c.places, c.mark = c.places[:0], graph.Mark{}
	put()
	return nil
}

func (c *screen) hasRoom() bool {
	for _, place := range c.places {
		for i := 0; place.stage.ByClass() && place.stage.fullLines[place.label.Class] > 0 && i < len(place.stage.pools); i++ {
			l, tenant := place.stage.pools[i].place(&place.label)
			if l.tidy(); !l.hasRoomFor(tenant) {
				return false
			}
		}
	}
	return true
}

// awaitPlace waits until there is room for the value that show shows to the screen. A call need not: its caller waits in the line.
// Like awaitRoom, it is called with emitting held, and holds it again unless it fails.
func (s *Source) awaitPlace(ctx context.Context, birth Birth, show func()) error {
	for {
		if err := s.screen.look(show); err != nil {
			s.emitting.Unlock()
			return fmt.Errorf("finding the class or the tenant of a value: %w", err)
		}
		if birth.Caller != nil && !slices.ContainsFunc(s.screen.places, func(p screened) bool { return !p.stage.Answers }) {
			return nil
		}
		uncrowded := s.crowdedOut()
		if uncrowded == nil {
			return nil
		}
		s.emitting.Unlock()
		select {
		case <-uncrowded:
		case <-s.closed:
		case <-ctx.Done():
		}
		s.delayed.Add(-1)
		s.crowded.Add(-1)
		if err := ctx.Err(); err != nil {
			return err
		}
		s.emitting.Lock()
		if err := s.awaitRoom(ctx); err != nil {
			return err
		}
	}
}

// crowdedOut returns nil if the value that was last looked at has room, and otherwise a channel that is closed when it may have.
func (s *Source) crowdedOut() <-chan struct{} {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.screen.hasRoom() {
		return nil
	}
	if s.uncrowded == nil {
		s.uncrowded = make(chan struct{})
	}
	s.stage.counts.HeldBack++
	s.delayed.Add(1)
	s.crowded.Add(1)
	return s.uncrowded
}
