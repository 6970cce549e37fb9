package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// A flush is the barrier of a job that is not durable. It finds out when the sinks have finished all that a source had
// emitted. No state is saved at it, so unlike a checkpoint's barrier it holds no sender back, and later messages may
// pass it. It passes no earlier one, whatever that one's class, and however long it backs off.
//
// It reaches a stage when all the senders that lie between its source and that stage have passed it. Each pool then
// gives it to the train that takes the last message that was waiting, or to an empty one. It goes on when that train and
// all older ones have sent their output. A pool whose input has ended passes it on closing.
//
// A cancelled job passes no flush, so what a failure has dropped never counts as finished.

// ErrUnfinished ends a flush that cannot vouch for all that came before it, because a stage has moved or a node has gone.
var ErrUnfinished = errors.New("some messages before the barrier may not have finished")

// Flush is one such barrier, on its way through one job.
type Flush struct {
	// Ticket ends when the flush has finished. An outlet retains it until the stages on other nodes have finished too.
	Ticket *message.Ticket

	// Under the engine's lock.
	sent    time.Duration
	senders map[*Stage]int // for each stage below the source, how many have yet to pass it
	pools   int            // how many have yet to pass it
}

// flushing is a stage's part in flushes.
type flushing struct {
	stalledFlushes []*Flush    // at a source, behind messages that wait for room; under the engine's lock
	unfinished     atomic.Bool // see LeaveUnfinished
}

// poolFlushes are the flushes that have reached a pool, and that no train has taken.
type poolFlushes struct {
	queued    []queuedFlush
	atClosing []*Flush
}

// queuedFlush is due once a number of messages have left the inbox.
type queuedFlush struct {
	*Flush
	after int64
}

// Flush sends a flush after all that the source has emitted, and takes over an active reference to its ticket.
// The source may have ended. It is called without the lock.
func (s *Source) Flush(ticket *message.Ticket) {
	f := &Flush{Ticket: ticket, senders: map[*Stage]int{}}
	for _, above := range s.stage.job.Stages[s.stage.Index:] { // each comes after its inputs
		if above != s.stage && f.senders[above] == 0 {
			continue
		}
		f.pools += len(above.pools)
		for _, out := range above.Outputs {
			f.senders[above.job.Stages[out.To.Index]] += max(len(above.pools), 1)
		}
	}

	s.emitting.Lock()
	defer s.emitting.Unlock()
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.giveUp()
	}
	f.sent = s.engine.now
	s.stage.stalledFlushes = append(s.stage.stalledFlushes, f)
	s.passFlushes()
}

// AwaitFlush sends a flush, and reports whether all before it had finished before ctx or the job ended.
func (s *Source) AwaitFlush(ctx context.Context) bool {
	result := &flushResult{done: make(chan error, 1)}
	result.Follow(result)
	s.Flush(&result.Ticket)
	select {
	case err := <-result.done:
		return err == nil
	case <-ctx.Done():
	case <-s.stage.job.ctx.Done():
	case <-s.stage.job.Closed():
	}
	return len(result.done) > 0 && <-result.done == nil
}

type flushResult struct {
	message.Ticket
	done chan error
}

func (*flushResult) Settled()         {}
func (r *flushResult) Done(err error) { r.done <- err }

// Closed returns a channel that is closed once no stage of a job that has started will run again.
func (j *Job) Closed() <-chan struct{} { return j.openPools.Idle() }

func (s *Source) passFlushes() {
	if s.outbox.waiting > 0 {
		return
	}
	flushes := s.stage.stalledFlushes
	s.stage.stalledFlushes = nil
	for _, f := range flushes {
		s.stage.sendFlush(f)
	}
}

// sendFlush tells the stages below that the source, or one pool, has passed a flush.
func (s *Stage) sendFlush(f *Flush) {
	if s.job.cancelled {
		return
	}
	for _, out := range s.Outputs {
		below := s.job.Stages[out.To.Index]
		f.senders[below]--
		if f.senders[below] > 0 {
			continue
		}
		for _, p := range below.pools {
			p.receiveFlush(f)
		}
	}
}

func (p *pool) receiveFlush(f *Flush) {
	if p.merged.Phase == message.Open {
		p.flushes.queued = append(p.flushes.queued, queuedFlush{f, p.inbox.next()})
		p.refresh()
		return
	}
	p.flushes.atClosing = append(p.flushes.atClosing, f)
	if p.closed {
		p.passLastFlushes()
	}
}

func (p *pool) hasFlushDue() bool {
	return len(p.flushes.queued) > 0 && p.flushes.queued[0].after <= p.inbox.removed
}

// takeFlushes gives a departing train those that no waiting message precedes.
func (t *Train) takeFlushes() {
	for p := t.pool; p.hasFlushDue(); {
		t.Flushes = append(t.Flushes, p.flushes.queued[0].Flush)
		p.flushes.queued = slices.Delete(p.flushes.queued, 0, 1)
	}
}

// beforeFlush limits the position from which n messages are picked in an unordered inbox. A flush goes by how many
// messages have left, so none from behind it may leave before one that is ahead of it.
func (p *pool) beforeFlush(position, n int) int {
	if len(p.flushes.queued) == 0 {
		return position
	}
	ahead := int(p.flushes.queued[0].after - p.inbox.removed)
	return min(position, max(ahead-n, 0))
}

// passFlushes follows a train's retiring. An older train that is still under way takes its flushes over.
func (t *Train) passFlushes() {
	flushes := t.Flushes
	t.Flushes = nil
	for _, f := range flushes {
		if t.older != nil {
			t.older.Flushes = append(t.older.Flushes, f)
		} else {
			t.pool.passFlush(f)
		}
	}
}

// passLastFlushes is for a pool that has closed. If it was only suspended, it may still hold values.
func (p *pool) passLastFlushes() {
	if p.passed.Phase != message.Ended {
		p.LeaveUnfinished()
	}
	flushes := p.flushes.atClosing
	p.flushes.atClosing = nil
	for _, f := range flushes {
		p.passFlush(f)
	}
}

func (p *pool) passFlush(f *Flush) {
	if p.job.cancelled {
		return
	}
	if p.unfinished.Load() {
		f.Ticket.RetainParked()
		f.Ticket.ReleaseParked(ErrUnfinished)
	}
	p.sendFlush(f)
	f.pools--
	if f.pools == 0 {
		f.Ticket.Release(nil)
	}
}

// LeaveUnfinished says that the stage is ending with messages that may never finish, through no choice of its user's.
// Every flush that it passes from now on ends with [ErrUnfinished], so a log reads those messages again in its next run.
func (s *Stage) LeaveUnfinished() { s.unfinished.Store(true) }

// LeaveUnfinished is that of the train's stage.
func (t *Train) LeaveUnfinished() { t.pool.LeaveUnfinished() }

// FlushGate keeps flushes back at a replica whose values wait their turn in its state, as they do for a table to load.
// The zero value is ready to use.
type FlushGate struct{ held []queuedFlush }

// Pass is called at the end of each Advance. If the replica is holding values, their times are from oldest up to
// no later than newest. A flush goes on once all that were held when it came have left.
func (g *FlushGate) Pass(t *Train, holding bool, oldest, newest int64) {
	for _, f := range t.Flushes {
		g.held = append(g.held, queuedFlush{f, newest})
	}
	t.Flushes = nil
	for len(g.held) > 0 {
		first := g.held[0]
		if holding && oldest <= first.after {
			if t.Progress.Phase == message.Open {
				return
			}
			t.LeaveUnfinished()
		}
		t.Flushes = append(t.Flushes, first.Flush)
		g.held = slices.Delete(g.held, 0, 1)
	}
}
