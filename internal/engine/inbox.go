package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// inbox holds the messages that wait for a pool of replicas, and gives their senders credit.
type inbox struct {
	contender
	buffer     message.Buffer // empty if its pool has a sorter
	weights    *weights       // nil unless it is bounded in bytes
	senders    fifo[*lane]    // waiting for room
	removed    int64          // messages that have left, up to the oldest that has not
	marks      []mark         // changes of progress that no train has taken
	lease      *lease         // of the source that feeds it, if that takes leases
	lastQueued time.Duration  // nothing may yet count as queued before this
}

func (in *inbox) waiting() int {
	if s := in.pool.sorter; s != nil {
		return s.shelf.Len()
	}
	return in.buffer.Len()
}

// firstQueued is for an inbox in which something is waiting.
func (in *inbox) firstQueued() time.Duration {
	if s := in.pool.sorter; s != nil {
		return s.shelf.Oldest().Queued
	}
	_, _, queued := in.buffer.Times(0)
	return queued
}

// next returns what removed will be once all that is waiting has left.
func (in *inbox) next() int64 {
	if s := in.pool.sorter; s != nil {
		_, next := s.shelf.Span()
		return next
	}
	return in.removed + int64(in.buffer.Len())
}

// brisk reports whether the inbox is long and quickly served. Its senders then
// wait for room for a whole lane, which spares waking them, and copying, for less.
func (in *inbox) brisk() bool {
	p := in.pool
	return p.Capacity >= 4*message.MaxTrain && p.pace.Size() >= 4 && !p.job.cancelled && in.weights == nil && p.sorter == nil
}

// admit lets in those that were waiting for room.
func (in *inbox) admit() {
	if in.senders.len() == 0 || in.brisk() && in.pool.Capacity-in.buffer.Len() < message.MaxTrain {
		return
	}
	in.letIn()
}

func (in *inbox) letIn() {
	// In a sorted inbox a sender that has no room may be ahead of one that has.
	sorted := in.pool != nil && in.pool.sorter != nil && in == &in.pool.inbox
	for tries := in.senders.len(); in.senders.len() > 0 && (tries > 0 || !sorted); tries-- {
		l := in.senders.first()
		full := l.send(in.pool.engine.now)
		if full == in && !sorted {
			return
		}
		if in.senders.pop(); full != nil { // the rest of the lane may be for another inbox
			full.senders.push(l)
			full.pool.refresh()
		} else {
			l.leaveLine()
		}
	}
}

// receive moves what it can of a lane's next n messages into the buffer, and reports
// whether that was all. They count as queued no sooner than earliest. If the lane's
// owner is away, the buffer may take its memory.
func (in *inbox) receive(l *lane, n int, earliest time.Duration, away bool) bool {
	s, from := in.pool.Stage, l.outbox.from
	stamp := message.Stamp{Earliest: earliest, Now: s.engine.now, Arrived: from.server != s.server}
	if in.pool.sorter != nil {
		return in.pool.sort(l, n, stamp)
	}
	taken, room := n, s.Capacity-in.buffer.Len()
	if s.OnFull == graph.Block && !s.job.cancelled {
		if taken = in.weights.fitting(l, min(n, room)); taken < n && room < message.MaxTrain && in.brisk() {
			return false
		}
	}
	in.weights.add(l, taken)
	if away && taken >= worthAdopting && l.sent+taken == l.written && 4*taken >= l.size {
		stamp.Arrived = stamp.Arrived && from.Kind != graph.Source // which has stamped them
		l.values.giveTo(in.buffer, stamp)
	} else {
		l.values.copyTo(in.buffer, taken, stamp)
	}
	in.lastQueued = s.engine.now
	from.counts.Out += int64(taken)
	s.counts.In += int64(taken)
	in.pool.unidle()

	switch {
	case s.job.cancelled:
		in.drop(0, in.buffer.Len(), message.Cancelled)
	case s.OnFull == graph.DropOldest:
		in.drop(0, max(taken-room, in.weights.excess(true)), message.Overflowed)
	case s.OnFull == graph.DropNewest:
		excess := max(taken-room, in.weights.excess(false))
		in.drop(in.buffer.Len()-excess, excess, message.Overflowed)
	}
	return taken == n
}

// worthAdopting is the fewest messages that are not simply copied.
const worthAdopting = 32

func (in *inbox) drop(position, n int, reason message.DropReason) {
	if n <= 0 {
		return
	}
	in.buffer.Drop(position, n, func(h *message.Header) { in.pool.discard(h, reason) })
	if in.weights.remove(position, n); position == 0 {
		in.removed += int64(n)
	}
}

// Len is the policy's view of the inbox's length. A paused train counts as a
// message at the head, and so does a watermark or a timer that waits alone.
func (in *inbox) Len() int { return max(in.trainsAtHead()+in.buffer.Len(), 1) }

// At is the policy's view of a message.
func (in *inbox) At(i int) policies.Message {
	p := in.pool
	if t := in.firstTrain(); t != nil {
		if i == 0 {
			return t.head
		}
		i--
	}
	if in.buffer.Len() > 0 {
		born, arrived, _ := in.buffer.Times(i)
		return policies.Message{Born: born, Arrived: arrived}
	}
	if len(in.marks) > 0 {
		return policies.Message{Born: in.marks[0].Born, Arrived: in.marks[0].arrived}
	}
	due := min(p.alarm.at, p.engine.now)
	if p.saving || p.crossed < p.aligned {
		due = min(due, p.choreBorn(p.job.barrierAt))
	}
	if p.hasFlushDue() {
		due = min(due, p.choreBorn(p.flushes.queued[0].sent))
	}
	return policies.Message{Born: due, Arrived: due}
}
