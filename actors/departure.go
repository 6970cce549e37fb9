package actors

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// trainWork is about how much work a train holds: enough to make a decision
// cheap beside it, and little enough for an urgent message to wait behind.
const trainWork = 50 * time.Microsecond

// sizer chooses the length of a queue's trains.
type sizer struct {
	size, limit int
	service     time.Duration // recent, of a message
}

// observe shortens trains at once and lengthens them by doubling, so one quick
// message does not commit a worker to hundreds of slow ones.
func (s *sizer) observe(n int, service time.Duration) {
	last := service / time.Duration(n)
	s.service += (last - s.service) / 8
	fits := trainWork / max(last, s.service, 1)
	s.size = max(min(int(fits), max(2*n, s.size), s.limit), 1)
}

// nextTrain starts the train that a pick of this queue runs.
func (q *queue) nextTrain(position int, slot *slot) (t *train) {
	if len(q.resumable) > 0 {
		t = q.resumable[0]
		remove(&q.resumable, 0)
	} else {
		t = q.depart(position)
	}
	q.refresh()
	t.start(slot)
	return t
}

// depart makes a train of what is waiting. Nothing ever waits to fill one.
func (q *queue) depart(position int) *train {
	var t *train
	if len(q.parked) > 0 {
		t = pop(&q.parked)
	} else {
		t = newTrain(q)
	}
	q.lease.collect()
	waiting, now := q.buffer.Len(), q.engine.now
	n := min(waiting, q.sizer.size)
	if free := len(q.operators); free > 1 {
		n = min(n, (waiting+free-1)/free)
	}
	if n == 0 {
		t.head, t.wait = q.At(0), 0
	} else {
		q.board(t, min(position, waiting-n), n)
	}
	t.Progress = q.inputs.reach(q.removed)

	t.QueuedBy, q.lastQueued = now, now
	if waiting > n {
		t.QueuedBy = q.buffer.Header(0).Queued
	}
	if q.alarm.at <= now {
		q.setAlarm(graph.Never)
	}
	t.WakeAt, t.service = q.alarm.at, 0
	t.Reset()
	t.outbox.rewind()
	t.operator = pop(&q.operators)
	q.trains = append(q.trains, t)
	q.job.noteWork()
	q.admit()
	return t
}

// board moves n messages to a train, from the picked position if the queue is unordered.
func (q *queue) board(t *train, position, n int) {
	if !q.view.Unordered || position < 0 {
		position = 0
	}
	q.buffer.Take(t.Input, position, n)
	q.removed += int64(n)
	first, last := t.Input.Header(0), t.Input.Header(n-1)
	t.head = policies.Message{Born: first.Born, Arrived: first.Arrived}
	t.wait = q.engine.now - (first.Queued+last.Queued)/2
}

// forward passes on a train's output if it is that train's turn, and acts on
// its being sent: a finished train retires, and one that waited for room resumes.
func (q *queue) forward(t *train) {
	ordered := !q.Unordered && !q.job.cancelled
	if t.state == unused || (ordered && t != q.trains[0]) {
		return
	}
	for {
		t.outbox.flush()
		if t.outbox.waiting > 0 {
			return
		}
		if t.state == awaitingRoom {
			t.requeue()
		}
		if t.state != finished {
			return
		}
		q.retire(t)
		if !ordered || len(q.trains) == 0 {
			return
		}
		t = q.trains[0]
	}
}

// retire ends a train whose output has all been sent.
func (q *queue) retire(t *train) {
	i := slices.Index(q.trains, t)
	remove(&q.trains, i)
	t.state = unused
	q.parked = append(q.parked, t)

	progress := &t.Progress
	if t.overtaken {
		progress, t.overtaken = &t.inherited, false
	}
	progress.Idle = progress.Idle && q.buffer.Len() == 0 && len(q.trains) == 0
	if i > 0 {
		// Progress must not overtake an older train, which now carries it.
		q.trains[i-1].inherited, q.trains[i-1].overtaken = *progress, true
	} else if !progress.Same(q.passed) && !q.job.cancelled {
		q.passed = *progress
		q.passOn(q.index, q.passed)
	}
	q.settle()
}
