package engine

import (
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// A barrier goes from a durable job's sources to its sinks, in sequence with
// messages, and needs no room. A stage holds back the senders that have passed it
// until all have. Each pool then crosses it in a train of its own, with no other
// under way, so nothing overtakes it. One barrier is in a job at a time.

// Saver is what a replica or a source does for a checkpoint.
type Saver interface {
	// Cut is called at the barrier, and must be quick.
	Cut()
	// Save follows, between other work, until it reports that it has done.
	Save() (done bool)
}

// alignment is a stage's part in barriers.
type alignment struct {
	aligned int32 // how many all its senders have passed
	arrived int   // senders that have passed the next
	ahead   inbox // in whose line their lanes wait
	later   map[int]message.Progress

	// At a source; see OnCheckpoint. Whoever takes the checkpoints calls them, one at a time.
	onBarrier func() (current func())
	onCurrent func()
}

// crossing is a pool's.
type crossing struct {
	saver        Saver
	waiting      *waitingKeeper // nil unless the stage saves what waits
	crossed      int32
	barrierAfter int64 // the messages that precede the next, once the stage is aligned
	saving       bool
	saved        atomic.Int32 // how many it has crossed, and saved for
	// Saving gets a quarter of the time that messages take, waiting for room included, so that no slow stage starves it.
	owed, departed time.Duration
}

// chore is what a train does in place of handling messages.
type chore uint8

const (
	noChore chore = iota
	crosses
	saves
)

// isAhead reports whether an outbox's messages follow a barrier that a stage is still waiting for.
func (o *outbox) isAhead(of *Stage) bool {
	if of.arrived == 0 || of.job.cancelled {
		return false
	}
	if o.train != nil {
		return o.train.pool.crossed > of.aligned
	}
	return o.from.source.crossed > of.aligned
}

// passBarrier tells the stages below that one of this stage's pools, or its source, has crossed.
func (s *Stage) passBarrier(index int) {
	for _, out := range s.Outputs {
		s.job.Stages[out.To.Index].arrive(out.FirstSender + index)
	}
}

func (s *Stage) arrive(sender int) {
	if s.arrived++; s.arrived < s.Senders {
		if s.later == nil {
			s.later = map[int]message.Progress{}
		}
		s.later[sender] = message.NoProgress
		return
	}
	later := s.later
	s.aligned, s.arrived, s.later = s.aligned+1, 0, nil
	for _, p := range s.pools {
		p.barrierAfter = p.inbox.next()
	}
	for sender, progress := range later {
		if progress != message.NoProgress {
			s.advance(sender, progress)
		}
	}
	s.ahead.letIn()
	for _, p := range s.pools {
		p.refresh()
	}
}

// available returns how many of the waiting messages precede any barrier.
func (p *pool) available() int {
	waiting := p.inbox.waiting()
	if p.crossed < p.aligned {
		return int(min(max(p.barrierAfter-p.inbox.removed, 0), int64(waiting)))
	}
	return waiting
}

func (p *pool) atBarrier() bool {
	return p.crossed < p.aligned && (p.waiting != nil && p.ByClass() || p.available() == 0 && p.inbox.dueMarks() == 0)
}

// mayCross is asked at a barrier.
func (p *pool) mayCross() bool {
	return p.trains.length == 0 || p.waiting != nil && p.trains.length == p.aside
}

// nextChore has saving take turns with messages.
func (p *pool) nextChore(picked *line) chore {
	switch {
	case p.atBarrier():
		return crosses
	case p.saving && (p.owed > 0 || picked == nil && !p.hasWork()):
		return saves
	}
	return noChore
}

// choreBorn is how old a chore looks to the policy: as old as its barrier, but never too late to be worth doing.
func (p *pool) choreBorn(barrierSent time.Duration) time.Duration {
	born := barrierSent
	if knee, ok := p.job.Graph.Cost.Knee(); ok {
		born = max(born, p.engine.now-knee/2)
	}
	return born
}

// saveFor is how long a train saves. Urgent messages for the same state wait that long.
const saveFor = 30 * time.Microsecond

// doChore is called without the lock.
func (t *Train) doChore() {
	if waiting := t.pool.waiting; waiting != nil && t.chore == crosses {
		waiting.save()
	}
	saver := t.pool.saver
	if t.saved = saver == nil; t.saved {
		return
	}
	if t.chore == crosses {
		saver.Cut()
		return
	}
	// Under a virtual clock no time passes.
	for elapsed := time.Duration(1); !t.saved && elapsed > 0 && elapsed < saveFor; elapsed = t.Clock.Now() - t.Now {
		t.saved = saver.Save()
	}
}

// finishChore follows the train's retiring.
func (p *pool) finishChore(t *Train) {
	if p.job.cancelled {
		return
	}
	if p.saving, p.owed = !t.saved, max(p.owed, 0)-saveFor; t.chore == crosses {
		p.crossed, p.owed = p.crossed+1, 0
		p.passBarrier(p.index)
	}
	if t.saved {
		p.saved.Add(1)
		p.job.saving.Leave()
	}
}

// HoldsUpBarrier reports whether a checkpoint is waiting for this train's replica.
// Advance should then do a part of any long task, and have the rest wait.
func (t *Train) HoldsUpBarrier() bool { return t.pool.job.barriers.Load() > t.pool.saved.Load() }

// cross has a source pass a barrier, after all that it has emitted. It is called without the lock.
func (s *Source) cross() {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if s.saver != nil {
		for s.saver.Cut(); !s.saver.Save(); { //nolint:revive // the condition is the work
		}
	}
	s.acks.seal()
	if s.stage.onBarrier != nil {
		s.stage.onCurrent = s.stage.onBarrier()
	}
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.giveUp()
	}
	s.beforeBarrier = new(s.progress)
	s.passProgress()
}
