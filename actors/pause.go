package actors

import (
	"time"

	"github.com/actord/actord/internal/graph"
)

// This file is how a handler waits without holding a worker. The exported
// methods are called by the handler, without the lock.

// Flush passes on what the handler has emitted, as far as there is room.
func (t *train) Flush() {
	e := t.queue.engine
	e.lock()
	defer e.mu.Unlock()
	t.queue.forward(t)
}

// MakeRoom grows a full lane, or else waits until it has been sent.
func (t *train) MakeRoom(full graph.Lane) {
	t.lockToPause()
	defer t.unlockAfterPause()
	if !full.Grow() {
		t.pause(awaitingRoom, nil)
		t.outbox.rewind()
	}
}

// Checkpoint lets the policy decide again between two messages.
func (t *train) Checkpoint() bool {
	t.lockToPause()
	defer t.unlockAfterPause()
	if !t.queue.job.cancelled {
		t.pause(resumable, nil)
		t.Now = t.queue.engine.now
	}
	return !t.queue.job.cancelled
}

// Await calls wait with the train's slot handed on.
func (t *train) Await(wait func()) {
	t.lockToPause()
	defer t.unlockAfterPause()
	t.backingOff = true
	t.pause(awaitingCall, wait)
	t.backingOff = false
	t.Now = t.queue.engine.now
}

// Yield lets the policy decide again, if the handler has had its share of work
// and something else is waiting, or if it is time for a breath.
func (t *train) Yield() {
	q := t.queue
	elapsed := q.engine.clock.Now() - time.Duration(t.yieldAt.Load())
	// Under a virtual clock no time passes, however long the handler computes.
	hadItsTurn := elapsed >= trainWork || elapsed == 0
	if (elapsed < breathInterval && (!hadItsTurn || !q.server.wanted.Load())) || !t.pausing.TryLock() {
		return
	}
	q.engine.lock()
	defer t.unlockAfterPause()
	if t.state == running && !q.job.cancelled { // the context may have outlived its handler
		t.pause(resumable, nil)
	}
}

// InputBusy reports whether anything above the stage holds messages, or is held back.
func (t *train) InputBusy() bool {
	q := t.queue
	q.engine.lock()
	defer q.engine.mu.Unlock()
	return q.buffer.Len() > 0 || q.busyAbove()
}

func (t *train) lockToPause() {
	t.pausing.Lock()
	t.queue.engine.lock()
}

func (t *train) unlockAfterPause() {
	t.queue.engine.mu.Unlock()
	t.pausing.Unlock()
}

// pause stops the train in the given state, and returns when it runs again.
func (t *train) pause(state trainState, wait func()) {
	q, s, e := t.queue, t.queue.server, t.queue.engine
	t.Stamp(e.now)
	slot := t.stop()
	t.state, t.paused = awaitingCall, true
	q.forward(t)
	if wait != nil {
		s.pickForAnother()
		e.mu.Unlock()
		wait()
		e.lock()
		s.seeking++
	} else {
		s.breatheIfDue(slot)
	}
	if state == awaitingRoom {
		t.state = awaitingRoom
		q.forward(t)
	} else {
		t.requeue()
	}
	s.pickForAnother() // perhaps for this very train
	if t.paused {
		e.mu.Unlock()
		<-t.resumed
		e.lock()
	} else {
		<-t.resumed
	}
}

// pickForAnother is pick for a goroutine that cannot run a second train itself.
func (s *server) pickForAnother() {
	if next := s.pick(); next != nil && !next.resume() {
		s.rouse(next)
	}
}

// requeue has a paused train compete for a worker.
func (t *train) requeue() {
	q := t.queue
	if q.job.cancelled && t.needsNoWorker() {
		t.resumeDetached()
		return
	}
	t.state = resumable
	q.resumable = append(q.resumable, t)
	q.refresh()
}

// needsNoWorker reports whether a cancelled train may end without waiting for
// its turn. On a named server that is so only if it calls no more of a user's code.
func (t *train) needsNoWorker() bool { return t.queue.server.takesSpares() || t.backingOff }

// resume wakes the goroutine of a train that has been started again. It reports
// false for a new train, which has none.
func (t *train) resume() bool {
	if !t.paused {
		return false
	}
	t.paused = false
	t.resumed <- struct{}{}
	return true
}

func (t *train) resumeDetached() {
	t.start(nil)
	t.resume()
}

// Draining reports whether the job has been told to drain.
func (t *train) Draining() bool { return t.queue.job.sourceCtx.Err() != nil }
