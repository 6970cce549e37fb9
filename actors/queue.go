package actors

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// queue holds the messages that wait for a stage. A keyed stage has one for
// each replica; the replicas of any other stage share one.
type queue struct {
	*stage
	pid     *actor.PID
	replica graph.Replica
	index   int // among its stage's queues

	buffer     graph.Buffer
	line       []*lane       // senders waiting for room, first come first served
	removed    int64         // messages that have left the buffer
	lease      *lease        // of the source that feeds it, if that takes leases
	lastQueued time.Duration // nothing may yet count as queued before this
	inputs     inputs
	alarm      alarm

	view    policies.Queue
	offered bool

	operators []*operator // those that are free
	trains    []*train    // under way, oldest first
	resumable []*train    // paused, and wanting a worker
	parked    []*train    // not in use
	maxTrains int
	stalled   int // trains whose output waits for room
	sizer     sizer
	blocks    bool // its handler waits instead of computing, so gets a spare at once
	passed    graph.Progress
	closed    bool

	arrived  int64
	served   tally
	feedback queueFeedback
}

// accept takes a lane's pending messages, or puts it in line.
func (q *queue) accept(l *lane, pending int) {
	if len(q.line) > 0 || !q.receive(l, pending, q.engine.now) {
		q.putInLine(l)
	}
	q.refresh()
}

func (q *queue) putInLine(l *lane) {
	q.line = append(q.line, l)
	l.joinLine()
}

// admit lets in those that were waiting for room.
func (q *queue) admit() {
	for len(q.line) > 0 && q.receive(q.line[0], q.line[0].Pending(), q.engine.now) {
		l := q.line[0]
		remove(&q.line, 0)
		l.leaveLine()
	}
}

// receive moves what it can of a lane's pending messages into the buffer, and
// reports whether that was all. They count as queued no sooner than earliest.
func (q *queue) receive(l *lane, pending int, earliest time.Duration) bool {
	n, room := pending, q.Capacity-q.buffer.Len()
	if q.OnFull == graph.Block && !q.job.cancelled {
		n = min(n, room)
	}
	l.Send(q.buffer, n, earliest, q.engine.now, l.from.server != q.server)
	q.lastQueued = q.engine.now
	l.from.counts.Out += int64(n)
	q.arrived += int64(n)
	q.unidle()

	switch excess := n - room; {
	case q.job.cancelled:
		q.drop(0, q.buffer.Len(), graph.Cancelled)
	case excess > 0 && q.OnFull == graph.DropOldest:
		q.drop(0, excess, graph.Overflowed)
	case excess > 0:
		q.drop(q.Capacity, excess, graph.Overflowed)
	}
	return n == pending
}

func (q *queue) drop(position, n int, reason graph.DropReason) {
	q.discard(q.buffer, position, n, reason)
	if position == 0 {
		q.removed += int64(n)
	}
}

// refresh tells the server whether the queue can run. Whatever changes that calls it.
func (q *queue) refresh() {
	waiting, hasCapacity := q.buffer.Len(), q.hasCapacity()
	if waiting == 0 && hasCapacity && q.lease.isHeld() {
		if q.lease.collect(); q.buffer.Len() == 0 {
			q.lease.revoke()
		}
		waiting = q.buffer.Len()
	}
	q.view.Holding = len(q.line) > 0 || (waiting == q.Capacity && q.OnFull == graph.Block)
	canDepart := hasCapacity && (waiting > 0 || len(q.inputs.marks) > 0 || q.alarm.rung)
	switch eligible := canDepart || len(q.resumable) > 0; {
	case eligible && !q.offered:
		q.server.offer(q)
	case !eligible && q.offered:
		q.server.withdraw(q)
	}
}

// hasCapacity reports whether there is an operator for a new train, and room for its output.
func (q *queue) hasCapacity() bool {
	return len(q.operators) > 0 && len(q.trains) < q.maxTrains && q.stalled == 0 && !q.job.cancelled
}

// Len is the policy's view of the queue's length. A paused train counts as a
// message at the head, and so does a watermark or a timer that waits alone.
func (q *queue) Len() int { return max(min(len(q.resumable), 1)+q.buffer.Len(), 1) }

// At is the policy's view of a message.
func (q *queue) At(i int) policies.Message {
	if len(q.resumable) > 0 {
		if i == 0 {
			return q.resumable[0].head
		}
		i--
	}
	if q.buffer.Len() > 0 {
		h := q.buffer.Header(i)
		return policies.Message{Born: h.Born, Arrived: h.Arrived}
	}
	if len(q.inputs.marks) > 0 {
		first := q.inputs.marks[0]
		return policies.Message{Born: first.Born, Arrived: first.arrived}
	}
	return policies.Message{Born: q.alarm.at, Arrived: q.alarm.at}
}

// cancel drops what waits, and hurries the trains under way to their ends.
func (q *queue) cancel() {
	q.lease.revoke()
	q.drop(0, q.buffer.Len(), graph.Cancelled)
	q.admit()
	for _, t := range slices.Clone(q.trains) {
		t.Attention.Swap(true)
		q.forward(t)
	}
	// A cancelled handler only has to return, so it need not wait for its turn.
	paused := q.resumable
	q.resumable = nil
	for _, t := range paused {
		t.requeue()
	}
	q.settle()
}

// settle closes the queue if it will never run again, and refreshes it.
func (q *queue) settle() {
	if !q.closed && len(q.trains) == 0 && (q.passed.Phase != graph.Open || q.job.cancelled) {
		q.closed = true
		q.setAlarm(graph.Never)
		q.job.openQueues.leave()
	}
	q.refresh()
}
