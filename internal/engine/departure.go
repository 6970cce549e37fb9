package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// nextTrain starts the train that a pick of this pool's inbox runs.
func (p *pool) nextTrain(position int, slot *slot) (t *Train) {
	if p.resumable.len() > 0 {
		t = p.resumable.pop()
	} else {
		t = p.depart(position)
	}
	p.refresh()
	t.start(slot)
	return t
}

// depart makes a train of what is waiting. Nothing ever waits to fill one.
func (p *pool) depart(position int) *Train {
	chore := p.nextChore()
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
	if n == 0 {
		t.head, t.wait = in.At(0), 0
	} else {
		in.board(t, min(position, waiting-n), n)
	}
	t.Progress = p.reach()

	if in.buffer.Len() > 0 {
		_, _, t.QueuedBy = in.buffer.Times(0)
	} else {
		t.QueuedBy, in.lastQueued = now, now
	}
	t.reset()
	t.couple(stages)
	p.job.noteWork()
	in.admit()
	return t
}

// takeTrain puts a train under way, on a free replica.
func (p *pool) takeTrain() (t *Train) {
	if len(p.spare) > 0 {
		t = pop(&p.spare)
	} else {
		t = newTrain(p)
	}
	t.Replica, t.WakeAt = pop(&p.free), p.alarm.at
	p.trains.add(t)
	return t
}

func (p *pool) putAway(t *Train) {
	p.trains.remove(t)
	t.state, p.spare = unused, append(p.spare, t)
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
	if t.state == unused || (ordered && t != p.trains.first) {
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
		}
		t = p.trains.first
	}
}

// retire ends a train whose output has all been sent.
func (p *pool) retire(t *Train) {
	if p.putAway(t); t.chore != noChore {
		p.finishChore(t)
		p.settle()
		return
	}
	if p.saving {
		p.owed += max((p.engine.now-p.departed)/4, 1)
	}
	progress := &t.Progress
	if t.overtaken {
		progress, t.overtaken = &t.inherited, false
	}
	progress.Idle = progress.Idle && p.inbox.buffer.Len() == 0 && p.trains.length == 0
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
	p.settle()
}
