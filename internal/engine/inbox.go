package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// inbox holds the messages that wait for a pool of replicas, and gives their senders credit.
type inbox struct {
	pool       *pool
	buffer     message.Buffer
	line       fifo[*lane]   // senders waiting for room
	removed    int64         // messages that have left the buffer
	marks      []mark        // changes of progress that no train has taken
	lease      *lease        // of the source that feeds it, if that takes leases
	lastQueued time.Duration // nothing may yet count as queued before this

	view    policies.Queue
	offered bool
}

// admit lets in those that were waiting for room.
func (in *inbox) admit() {
	for in.line.len() > 0 {
		l := in.line.first()
		full := l.send(in.pool.engine.now)
		if full == in {
			return
		}
		if in.line.pop(); full != nil { // the rest of the lane is for another inbox
			full.line.push(l)
			full.pool.refresh()
		} else {
			l.leaveLine()
		}
	}
}

// receive moves what it can of a lane's next n messages into the buffer, and
// reports whether that was all. They count as queued no sooner than earliest.
func (in *inbox) receive(l *lane, n int, earliest time.Duration) bool {
	s := in.pool.Stage
	taken, room := n, s.Capacity-in.buffer.Len()
	if s.OnFull == graph.Block && !s.job.cancelled {
		taken = min(n, room)
	}
	l.values.moveTo(in.buffer, taken, earliest, s.engine.now, l.outbox.from.server != s.server)
	in.lastQueued = s.engine.now
	l.outbox.from.counts.Out += int64(taken)
	s.counts.In += int64(taken)
	in.pool.unidle()

	switch excess := taken - room; {
	case s.job.cancelled:
		in.drop(0, in.buffer.Len(), message.Cancelled)
	case excess > 0 && s.OnFull == graph.DropOldest:
		in.drop(0, excess, message.Overflowed)
	case excess > 0:
		in.drop(s.Capacity, excess, message.Overflowed)
	}
	return taken == n
}

func (in *inbox) drop(position, n int, reason message.DropReason) {
	in.pool.discard(in.buffer, position, n, reason)
	if position == 0 {
		in.removed += int64(n)
	}
}

// Len is the policy's view of the inbox's length. A paused train counts as a
// message at the head, and so does a watermark or a timer that waits alone.
func (in *inbox) Len() int { return max(min(in.pool.resumable.len(), 1)+in.buffer.Len(), 1) }

// At is the policy's view of a message.
func (in *inbox) At(i int) policies.Message {
	p := in.pool
	if p.resumable.len() > 0 {
		if i == 0 {
			return p.resumable.first().head
		}
		i--
	}
	if in.buffer.Len() > 0 {
		h := in.buffer.Header(i)
		return policies.Message{Born: h.Born, Arrived: h.Arrived}
	}
	if len(in.marks) > 0 {
		return policies.Message{Born: in.marks[0].Born, Arrived: in.marks[0].arrived}
	}
	due := min(p.alarm.at, p.engine.now)
	return policies.Message{Born: due, Arrived: due}
}
