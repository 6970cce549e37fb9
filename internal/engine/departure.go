package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// nextTrain starts the train that a pick runs.
func (c *contender) nextTrain(position int, slot *slot) (t *Train) {
	p := c.pool
	switch {
	case c.resumable.len() > 0:
		t = c.resumable.pop()
	case c.due.len() > 0 && p.mayRestart():
		t = c.due.pop()
		t.Replica = pop(&p.free)
		t.takeUp()
	default:
		t = p.depart(c.line, position)
	}
	if t.wantsTurn = false; c.line != nil && t.Input.Len() > 0 {
		p.server.takeTurn()
	}
	p.refresh()
	t.start(slot)
	return t
}

// depart makes a train of what is waiting. Nothing ever waits to fill one. The line is nil if the inbox itself was picked.
func (p *pool) depart(l *line, position int) *Train {
	chore := p.nextChore(l)
	in, t := &p.inbox, p.takeTrain()
	if t.chore = chore; chore != noChore {
		t.head, t.wait, t.Progress = in.At(0), 0, p.passed
		t.reset()
		return t
	}
	if in.buffer.Len() <= p.pace.Size() {
		in.lease.collect()
	}
	waiting, now := p.available(), p.engine.now
	p.departed = now
	if p.alarm.woken = false; p.alarm.at <= now {
		p.setAlarm(message.Never)
	}
	t.WakeAt = p.alarm.at
	stages, most := p.fusable(waiting)
	n := min(waiting, most)
	if free := len(p.free) + 1; free > 1 {
		n = min(n, (waiting+free-1)/free)
	}
	if n == 0 || p.sorter != nil {
		if t.head, t.wait = in.At(0), 0; l != nil {
			l.board(t, position)
		}
	} else {
		in.board(t, p.beforeFlush(min(position, waiting-n), n), n)
	}
	t.Progress = p.reach()

	if in.waiting() > 0 {
		t.QueuedBy = in.firstQueued()
	} else {
		t.QueuedBy, in.lastQueued = now, now
	}
	t.noteBacklogs()
	t.reset()
	t.takeFlushes()
	if len(t.Flushes) == 0 { // a fused train passes on only its watermark
		t.couple(stages)
	}
	p.job.noteWork()
	in.admit()
	return t
}

// takeTrain puts a train under way, on a free replica.
func (p *pool) takeTrain() (t *Train) {
	t = p.spareTrain()
	t.Replica, t.WakeAt = pop(&p.free), p.alarm.at
	p.trains.addAfter(p.trains.last, t)
	return t
}

func (p *pool) spareTrain() *Train {
	if len(p.spare) > 0 {
		return pop(&p.spare)
	}
	return newTrain(p)
}

func (p *pool) putAway(t *Train) {
	if p.trains.remove(t); t.line != nil {
		t.line.trains--
	}
	t.state, t.line, t.silent = unused, nil, false
	if len(p.spare) < trainsPerReplica*p.size { // many more may have been set aside at once
		p.spare = append(p.spare, t)
	}
}

// board moves n messages to a train, from the picked position if the inbox is unordered.
func (in *inbox) board(t *Train, position, n int) {
	if !in.view.Unordered || position < 0 {
		position = 0
	}
	var first, last time.Duration
	t.head.Born, t.head.Arrived, first = in.buffer.Times(position)
	if last = first; n > 1 {
		_, _, last = in.buffer.Times(position + n - 1)
	}
	t.wait = in.pool.engine.now - (first+last)/2
	in.buffer.Lend(t.Input, position, n)
	in.weights.remove(position, n)
	in.removed += int64(n)
}

// forward passes on a train's output if it is that train's turn, and acts on
// its being sent: a finished train retires, and one that waited for room resumes.
func (p *pool) forward(t *Train) {
	ordered := !p.Unordered && !p.job.cancelled
	if t.state == unused || (ordered && t != p.trains.first && t.isBehindOlder()) {
		return
	}
	for {
		if t.flush(); t.waiting > 0 {
			return
		}
		switch t.state {
		case awaitingRoom:
			t.requeue()
		case holdingWorker:
			t.letGo()
		}
		if t.state != finished {
			return
		}
		if p.retire(t); !ordered || p.trains.length == 0 {
			return
		} else if p.sorter != nil {
			p.forwardAny()
			return
		}
		t = p.trains.first
	}
}

// isBehindOlder reports whether an older train's output must go first. One of another class need not,
// unless they come of one state, or may have results of one key.
func (t *Train) isBehindOlder() bool {
	if t.pool.InKeyOrder {
		return t.older != nil
	}
	for older := t.older; older != nil; older = older.older {
		if older.state == aside && t.chore == noChore && older.line == t.line || older.state != aside && (older.line == t.line || t.pool.size == 1) {
			return true
		}
	}
	return false
}

// forwardAny finds the trains that were waiting for one that has retired.
func (p *pool) forwardAny() {
	for t := p.trains.first; t != nil; t = t.younger {
		if t.state != running && t.state != aside && t.waiting == 0 && !t.isBehindOlder() {
			length := p.trains.length
			if p.forward(t); p.trains.length != length { // it has looked at the rest
				return
			}
		}
	}
}

// retire ends a train whose output has all been sent.
func (p *pool) retire(t *Train) {
	silent := t.silent && !t.overtaken
	if p.putAway(t); t.chore != noChore {
		p.finishChore(t)
		p.settle()
		return
	}
	if p.saving {
		p.owed += max((p.engine.now-p.departed)/4, 1)
	}
	if !silent {
		p.passProgress(t)
	}
	t.passFlushes()
	p.settle()
}

// passProgress passes on that of a train which has retired.
func (p *pool) passProgress(t *Train) {
	progress := &t.Progress
	if t.overtaken {
		progress, t.overtaken = &t.inherited, false
	}
	progress.Idle = progress.Idle && p.inbox.waiting() == 0 && p.trains.length == 0
	if older := t.older; older != nil {
		// Progress must not overtake an older train, which now carries it.
		older.inherited, older.overtaken = *progress, true
	} else if !progress.Same(p.passed) && !p.job.cancelled {
		if p.passed.Phase == message.Open && progress.Phase != message.Open {
			p.job.flowing.Leave()
		}
		p.passed = *progress
		p.passOn(p.index, p.passed)
	}
}
