package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/model/fair"
	"github.com/actord/actord/policies"
)

// sorter holds an inbox's messages where they may leave out of order: by class, by tenant, or unserved. Each class has a line,
// which competes for a worker by itself. The inbox competes only for errands, such as passing on a watermark.
type sorter struct {
	shelf message.Shelf
	lines []line
	keys  *keyIndex // nil unless it must keep each key's order
}

// line is the messages of one class.
type line struct {
	contender
	class   int
	waiting fair.Queue[*message.Slot]
	bytes   int64
	trains  int     // under way, and not set aside
	usual   float64 // service of a message, in nanoseconds
	arrived float64 // lately
	full    bool
	expiry
}

func newSorter(p *pool) *sorter {
	s := &sorter{shelf: p.code().newShelf(), lines: make([]line, p.Lines), keys: newKeyIndex(p)}
	for i := range s.lines {
		l := &s.lines[i]
		l.pool, l.line, l.class, l.servedAt = p, l, i, p.engine.clock.Now()
		l.view = policies.Queue{Stage: p.Name, Messages: l}
	}
	return s
}

// place returns the line and the tenant under which a message waits.
func (p *pool) place(label *message.Label) (*line, string) {
	switch {
	case !p.ByClass():
		return &p.sorter.lines[0], ""
	case p.Kind == graph.Outlet: // it holds nothing back, and a barrier must find its lines in order
		return &p.sorter.lines[label.Class], ""
	}
	return &p.sorter.lines[label.Class], label.Tenant
}

// Len is the policy's view of the line's length.
func (l *line) Len() int { return max(l.trainsAtHead()+l.waiting.Len(), 1) }

// At is the policy's view of a message.
func (l *line) At(i int) policies.Message {
	if t := l.firstTrain(); t != nil && i == 0 {
		return t.head
	}
	if l.waiting.Len() == 0 {
		return l.pool.inbox.At(0)
	}
	s := l.waiting.At(i - l.trainsAtHead())
	return policies.Message{Born: s.Born, Arrived: s.Arrived}
}

// sort is receive for a sorted inbox.
func (p *pool) sort(from *lane, n int, stamp message.Stamp) bool {
	for ; n > 0; n-- {
		label := message.LabelOf(from.values.next())
		l, tenant := p.place(label)
		l.tidy()
		stands := false
		if p.OnFull == graph.Block && !p.job.cancelled && !l.hasRoomFor(tenant) {
			// A caller that waits is held back already. If its message waited above, it would hold back other classes too.
			if stands = p.Answers && label.Waiter != nil; !stands && !l.takesExtra(from) {
				return false
			}
		}
		var size int64
		if p.MaxBytes > 0 {
			size = from.sizes[from.sent]
		}
		s := from.values.shelve(p.sorter.shelf, stamp)
		s.Size, s.Stands = size, stands
		from.outbox.from.counts.Out++
		if l.add(tenant, s); from.relabelsTenant {
			p.heaviest.Note(label.Tenant)
		}
		p.unidle()
		p.job.noteWork()
		l.overflow()
		l.review()
	}
	return true
}

func (l *line) add(tenant string, s *message.Slot) {
	l.waiting.Push(tenant, s)
	l.pool.indexKeys(s)
	l.bytes += s.Size
	l.arrived++
	l.pool.counts.In++
}

// Mix returns the part of the stage's recent arrivals that each line had. It is called once a round.
func (s *Stage) Mix() []float64 {
	const memory = 0.9
	parts, whole := make([]float64, max(s.Lines, 1)), 0.0
	if s.Lines > 1 {
		s.engine.lock()
		defer s.engine.mu.Unlock()
	}
	for i := range parts {
		for j := 0; s.Lines > 1 && j < len(s.pools); j++ {
			l := &s.pools[j].sorter.lines[i]
			parts[i], l.arrived = parts[i]+l.arrived, memory*l.arrived
		}
		parts[i] += 0.01 // so that none is taken for unmeasured
		whole += parts[i]
	}
	for i := range parts {
		parts[i] /= whole
	}
	return parts
}

// overflow drops what a line that never holds its senders back has no room for.
func (l *line) overflow() {
	p := l.pool
	switch {
	case p.job.cancelled:
		l.dropAll()
	case p.OnFull != graph.Block:
		for l.waiting.Len() > p.Capacity || p.MaxBytes > 0 && l.bytes > p.MaxBytes && l.waiting.Len() > 1 {
			l.drop(l.waiting.DropGreediest(p.OnFull == graph.DropOldest), message.Overflowed)
		}
	}
}

func (l *line) dropAll() {
	for l.waiting.Len() > 0 {
		l.drop(l.waiting.DropNext(), message.Cancelled)
	}
}

// drop follows a message's being taken out of waiting, as does unshelve.
func (l *line) drop(s *message.Slot, reason message.DropReason) {
	l.pool.discard(s.Header, reason)
	l.unshelve(s)
}

func (l *line) unshelve(s *message.Slot) {
	p := l.pool
	l.bytes -= s.Size
	p.forgetKeys(s)
	p.sorter.shelf.Remove(s)
	p.inbox.removed, _ = p.sorter.shelf.Span()
}

// refreshLines is refresh for a sorted inbox.
func (p *pool) refreshLines() {
	hasReplica, atBarrier := p.hasReplica(), p.atBarrier()
	errand := hasReplica && (p.saving || p.hasErrand())
	if atBarrier {
		errand = hasReplica && p.mayCross()
	}
	p.inbox.setOffered(errand || p.inbox.resumable.len() > 0)
	for i := range p.sorter.lines {
		l := &p.sorter.lines[i]
		// A line that waits for the barrier lends its urgency to crossing that.
		departs := hasReplica && l.waiting.Len() > 0 && (atBarrier && errand || !atBarrier && l.mayDepart())
		l.view.Holding = l.full && p.OnFull == graph.Block
		l.view.Unordered = p.inbox.view.Unordered && l.waiting.Tenants() == 1 && l.trainsAtHead() == 0 && p.crossed == p.aligned
		l.setOffered(departs || l.resumable.len() > 0 || l.due.len() > 0 && p.mayRestart())
	}
}

func (l *line) mayDepart() bool {
	p := l.pool
	return l.trains < trainsPerReplica*p.size && (l.aside == 0 || p.Unordered && l.aside < p.Capacity) && l.nextPrecedesBarrier() &&
		l.hasRoomBelow() && !l.awaitsCall(nil)
}

func (l *line) nextPrecedesBarrier() bool {
	p := l.pool
	return l.waiting.Len() > 0 && (p.crossed == p.aligned || l.waiting.At(0).Number < p.barrierAfter)
}

// board moves messages to a train, from the picked position if the line is unordered. There may be none left to move.
func (l *line) board(t *Train, position int) {
	p, now := l.pool, l.pool.engine.now
	if dropped := l.dropUnwanted(); dropped || !l.view.Unordered {
		position = 0
	}
	n := min(p.pace.Size(), p.LongestTrain, l.roomBelow(), (l.waiting.Len()+len(p.free))/(len(p.free)+1))
	position = max(min(position, l.waiting.Len()-n), 0)
	var waited time.Duration
	for t.tenant = ""; n > 0 && l.nextPrecedesBarrier() && !l.awaitsCall(t); n-- {
		from, s := l.take(t, position)
		if waited += now - s.Queued; t.Input.Len() == 0 {
			t.head, t.tenant = policies.Message{Born: s.Born, Arrived: s.Arrived}, message.LabelOf(s.Header).Tenant
		}
		p.sorter.shelf.Copy(s, t.Input)
		from.unshelve(s)
		if from != l {
			from.review()
		}
	}
	if boarded := t.Input.Len(); boarded > 0 {
		t.line, t.wait, l.servedAt = l, waited/time.Duration(boarded), now
		l.trains++
	}
	l.overloaded = l.overloaded && l.waiting.Len() > 0
	l.review()
}

// backlogs is which classes a train left waiting, where there are several.
type backlogs struct {
	left      []bool // by class
	boardedAt time.Duration
}

// noteBacklogs is called for a train that has boarded.
func (t *Train) noteBacklogs() {
	p := t.pool
	if p.Lines < 2 {
		return
	}
	t.left, t.boardedAt = t.left[:0], p.engine.now
	for class := range p.sorter.lines {
		t.left = append(t.left, p.sorter.lines[class].waiting.Len() > 0)
	}
}

// HasBacklog reports whether the stage has a line for each class, and the train left messages waiting in that of one.
func (t *Train) HasBacklog(class uint8) bool { return int(class) < len(t.left) && t.left[class] }

// ClassQueuedBy is QueuedBy for one class, which another's backlog does not hold back.
func (t *Train) ClassQueuedBy(class uint8) time.Duration {
	if len(t.left) == 0 || t.HasBacklog(class) {
		return t.QueuedBy
	}
	return t.boardedAt
}

// charge has a tenant whose messages are slow wait longer for its next turn. At a server with a rate it is turns that are scarce.
func (l *line) charge(t *Train, handled int) {
	if l.usual += (float64(t.service)/float64(handled) - l.usual) / 16; handled == 1 && l.usual > 0 && l.pool.server.turns == nil {
		l.waiting.Charge(t.tenant, float64(t.service)/l.usual)
	}
}
