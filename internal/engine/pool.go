package engine

import (
	"slices"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/engine/watch"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// trainsPerReplica lets replicas work ahead of an older train whose output must go first.
const trainsPerReplica = 4

// pool is the replicas that read one inbox, and the trains that they have under
// way. A keyed stage has a pool for each replica, and any other stage one for all.
type pool struct {
	*Stage
	index   int // among its stage's
	inbox   inbox
	handler handler
	alarm   alarm
	fuses   *pool // the one below, if the plan lets them fuse

	size      int
	free      []*Replica
	trains    trainList    // under way, oldest first
	resumable fifo[*Train] // paused, and wanting a worker
	spare     []*Train
	stalled   int // trains whose output waits for room
	pace      watch.Pace
	blocks    bool // its handler waits instead of computing, so gets a spare worker at once

	reached, passed message.Progress // the last that a train took, and that went down
	closed          bool
	crossing
}

func newPool(s *Stage, index int, h handler) *pool {
	p := &pool{
		Stage: s, index: index, handler: h, size: s.Replicas / s.Inboxes,
		alarm: alarm{at: message.Never}, reached: message.NoProgress, passed: message.NoProgress,
	}
	// Watermarks count on messages leaving in the order in which they came.
	p.inbox = inbox{pool: p, buffer: s.code().newBuffer(), view: policies.Queue{
		Stage: s.Name, Messages: &p.inbox, Unordered: s.Unordered && !s.EventTime,
	}}
	p.saver = s.exit
	if s.MaxBytes > 0 {
		p.inbox.weights = &weights{limit: s.MaxBytes}
	}
	for i := range p.size {
		p.free = append(p.free, &Replica{Index: index + i, pool: p})
	}
	s.replicas = append(s.replicas, p.free...)
	return p
}

// refresh tells the server whether the pool can run. Whatever changes that calls it.
func (p *pool) refresh() {
	in := &p.inbox
	waiting, hasCapacity := in.buffer.Len(), p.hasCapacity()
	if waiting == 0 && hasCapacity && in.lease.isHeld() {
		if in.lease.collect(); in.buffer.Len() == 0 {
			in.lease.revoke()
		}
		waiting = in.buffer.Len()
	}
	in.view.Holding = in.line.len() > 0 || (waiting == p.Capacity && p.OnFull == graph.Block)
	canDepart := hasCapacity && (p.saving || p.hasWork())
	if p.atBarrier() {
		canDepart = hasCapacity && p.trains.length == 0
	}
	switch eligible := canDepart || p.resumable.len() > 0; {
	case eligible && !in.offered:
		p.server.offer(in)
	case !eligible && in.offered:
		p.server.withdraw(in)
	}
}

func (p *pool) hasWork() bool {
	return p.available() > 0 || p.hasNews() || p.alarm.rung || p.alarm.woken
}

// hasCapacity reports whether there is a replica for a new train, and room for its output.
func (p *pool) hasCapacity() bool {
	return len(p.free) > 0 && p.trains.length < trainsPerReplica*p.size && p.stalled == 0 && !p.job.cancelled
}

// cancel drops what waits, and hurries the trains under way to their ends.
func (p *pool) cancel() {
	in := &p.inbox
	in.lease.revoke()
	in.drop(0, in.buffer.Len(), message.Cancelled)
	in.admit()
	for _, t := range slices.Collect(p.trains.all) {
		t.Attention.Swap(true)
		p.forward(t)
	}
	// A cancelled handler only has to return, so it need not wait for its turn.
	for range p.resumable.len() {
		p.resumable.pop().requeue()
	}
	p.settle()
}

// settle closes the pool if it will never run again, and refreshes it.
func (p *pool) settle() {
	if !p.closed && p.trains.length == 0 && (p.passed.Phase != message.Open && !p.job.keptOpen || p.job.cancelled) {
		p.closed, p.alarm.woken = true, false
		p.setAlarm(message.Never)
		p.job.openPools.Leave()
	}
	p.refresh()
}
