package engine

import (
	"context"
	"time"

	"github.com/actord/actord/internal/engine/breath"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/engine/watch"
)

// This file is how a handler waits without holding a worker. The handler calls
// what comes before pause, without the lock.

// hurry passes on what the handler has emitted, as far as there is room.
func (t *Train) hurry() {
	t.lock()
	defer t.pool.engine.mu.Unlock()
	t.pool.forward(t)
}

// makeRoom grows a full lane, or else waits until it has been sent.
func (o *outbox) makeRoom(full *lane) {
	t := o.train
	if t == nil { // a source's lane was empty at admit, and a batch fits in one
		full.grow(message.MaxTrain)
		return
	}
	t.pausing.Lock()
	t.pool.engine.lock()
	defer t.unlockAfterPause()
	limit := message.MaxTrain
	if t.behind != nil {
		limit = maxFused
	}
	if !full.isHeavy() && full.grow(max(limit, t.Input.Len())) {
		return
	}
	if t.uncouple(); !t.pool.server.takesSpares() && t.makeRoomHoldingWorker(full) {
		return
	}
	t.pause(awaitingRoom, nil)
	t.rewind()
}

// GoesOn lets more urgent work run between two outputs, and reports whether the job still runs.
func (t *Train) GoesOn() bool { return !t.Attention.Load() || t.giveWay() }

// giveWay lets the policy decide again between two messages.
func (t *Train) giveWay() bool {
	t.lockToPause()
	defer t.unlockAfterPause()
	job := t.pool.job
	switch {
	case job.cancelled:
	case t.cut && t.Position() >= t.kept:
		return false
	case t.overflows:
		t.overflows = false
		t.pause(awaitingRoom, nil)
		t.rewind()
	default:
		t.pause(resumable, nil)
	}
	t.Now = job.engine.now
	return !job.cancelled && (!t.cut || t.Position() < t.kept)
}

// Await calls wait, holding no worker meanwhile.
func (t *Train) Await(wait func()) {
	t.lockToPause()
	defer t.unlockAfterPause()
	t.backingOff = true
	t.pause(awaitingCall, wait)
	t.backingOff = false
	t.Now = t.pool.engine.now
}

// Yield lets the policy decide again, if the handler that was given ctx has had
// its share of work and something else is waiting, or if it is time for a breath.
func Yield(ctx context.Context) {
	t, ok := ctx.Value(trainKey{}).(*Train)
	if !ok {
		return
	}
	p := t.pool
	elapsed := t.Clock.Now() - time.Duration(t.yieldAt.Load())
	// Under a virtual clock no time passes, however long the handler computes.
	hadItsTurn := elapsed >= watch.TrainWork || elapsed == 0
	if (elapsed < breath.Interval && (!hadItsTurn || !p.server.wanted.Load())) || !t.pausing.TryLock() {
		return
	}
	t.lock()
	defer t.unlockAfterPause()
	if t.state == running && !p.job.cancelled { // the context may have outlived its handler
		t.pause(resumable, nil)
	}
}

// InputBusy reports whether messages are on their way to this stage, or are being held back from it.
func (t *Train) InputBusy() bool {
	p := t.pool
	t.lock()
	defer p.engine.mu.Unlock()
	return p.inbox.waiting() > 0 || p.busyAbove()
}

// lock takes the engine's lock, for a train that may be fused.
func (t *Train) lock() {
	t.pool.engine.lock()
	t.uncouple()
}

func (t *Train) lockToPause() {
	t.pausing.Lock()
	t.lock()
}

func (t *Train) unlockAfterPause() {
	t.pool.engine.mu.Unlock()
	t.pausing.Unlock()
}

// pause stops the train in the given state, and returns when it runs again.
func (t *Train) pause(state trainState, wait func()) {
	p, s, e := t.pool, t.pool.server, t.pool.engine
	t.stamp(e.now)
	slot := t.stop()
	t.state, t.paused = awaitingCall, true
	if state == awaitingRoom {
		t.state = emitting
	}
	p.forward(t)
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
		p.forward(t)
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
func (s *Server) pickForAnother() {
	if next := s.pick(); next != nil && !next.resume() {
		s.rouse(next)
	}
}

// requeue has a paused train compete for a worker.
func (t *Train) requeue() {
	p := t.pool
	if p.job.cancelled && t.needsNoWorker() {
		t.resumeDetached()
		return
	}
	t.state = resumable
	if c := t.contender(); p.server.turns == nil || t.wantsTurn {
		c.resumable.push(t)
	} else {
		p.inbox.resumable.push(t)
	}
	p.refresh()
	p.server.relieve() // younger trains may be holding every worker until this one has sent
}

// needsNoWorker reports whether a cancelled train may end without waiting for
// its turn. On a named server that is so only if it calls no more of a user's code.
func (t *Train) needsNoWorker() bool { return t.pool.server.takesSpares() || t.backingOff }

// resume wakes the goroutine of a train that has been started again. It reports
// false for a new train, which has none.
func (t *Train) resume() bool {
	if !t.paused {
		return false
	}
	t.paused = false
	t.resumed <- struct{}{}
	return true
}

func (t *Train) resumeDetached() {
	t.start(nil)
	t.resume()
}
