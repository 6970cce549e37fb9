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
	sorter  *sorter // nil if its inbox is plain
	handler handler
	alarm   alarm
	fuses   *pool // the one below, if the plan lets them fuse

	size    int
	free    []*Replica
	trains  trainList // under way, oldest first
	aside   int       // how many of those are set aside
	spare   []*Train
	stalled int // trains whose output waits for room
	served  int64
	pace    watch.Pace
	blocks  bool // its handler waits instead of computing, so gets a spare worker at once

	reached, passed message.Progress // the last that a train took, and that went down
	closed          bool
	flushes         poolFlushes
	crossing
}

func newPool(s *Stage, index int, h handler) *pool {
	p := &pool{
		Stage: s, index: index, handler: h, size: s.Replicas / s.Inboxes,
		alarm: alarm{at: message.Never}, reached: message.NoProgress, passed: message.NoProgress,
	}
	// Watermarks count on messages leaving in the order in which they came.
	p.inbox.view = policies.Queue{Stage: s.Name, Messages: &p.inbox, Unordered: s.Unordered && !s.EventTime}
	p.inbox.pool, p.inbox.buffer, p.saver = p, s.code().newBuffer(), s.exit
	if s.savesWaiting() {
		p.waiting = s.code().keepWaiting(p)
	}
	if s.Lines > 0 {
		p.sorter = newSorter(p)
	} else if s.MaxBytes > 0 {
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
	if p.sorter != nil {
		p.refreshLines()
		return
	}
	in := &p.inbox
	waiting, hasCapacity := in.buffer.Len(), p.hasCapacity()
	if waiting == 0 && hasCapacity && in.lease.isHeld() {
		if in.lease.collect(); in.buffer.Len() == 0 {
			in.lease.revoke()
		}
		waiting = in.buffer.Len()
	}
	in.view.Holding = in.senders.len() > 0 || (waiting == p.Capacity && p.OnFull == graph.Block)
	canDepart := hasCapacity && (p.saving || p.hasWork())
	if p.atBarrier() {
		canDepart = p.hasReplica() && p.mayCross()
	}
	in.setOffered(canDepart || in.resumable.len() > 0 || in.due.len() > 0 && p.mayRestart())
}

// hasWork is about the inbox itself, and not its lines.
func (p *pool) hasWork() bool { return p.sorter == nil && p.available() > 0 || p.hasErrand() }

func (p *pool) hasErrand() bool {
	return p.hasNews() || p.hasFlushDue() || p.alarmIsDue() || p.alarm.woken
}

// hasReplica reports whether there is one for a train, and room for its output.
func (p *pool) hasReplica() bool { return len(p.free) > 0 && p.stalled == 0 && !p.job.cancelled }

// hasCapacity reports whether a plain inbox may start a new train.
func (p *pool) hasCapacity() bool {
	return p.hasReplica() && p.trains.length-p.aside < trainsPerReplica*p.size && p.aside < p.Capacity
}

// cancel drops what waits, and hurries the trains under way to their ends.
func (p *pool) cancel() {
	in := &p.inbox
	in.lease.revoke()
	in.drop(0, in.buffer.Len(), message.Cancelled)
	for c := range p.contenders {
		if c.due = (fifo[*Train]{}); c.line != nil {
			c.line.dropAll()
			c.line.review()
		}
	}
	in.admit()
	for _, t := range slices.Collect(p.trains.all) {
		if t.Attention.Swap(true); t.state == aside {
			t.dropAside()
		}
		p.forward(t)
	}
	// A cancelled handler only has to return, so it need not wait for its turn.
	for c := range p.contenders {
		for range c.resumable.len() {
			c.resumable.pop().requeue()
		}
	}
	p.settle()
}

// settle closes the pool if it will never run again, and refreshes it.
func (p *pool) settle() {
	if !p.closed && p.trains.length == 0 && (p.passed.Phase != message.Open && !p.job.keptOpen || p.job.cancelled) {
		p.closed, p.alarm.woken = true, false
		p.setAlarm(message.Never)
		p.passLastFlushes()
		p.job.openPools.Leave()
	}
	p.refresh()
}
