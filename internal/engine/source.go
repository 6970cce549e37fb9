package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/actord/actord/internal/engine/breath"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

// Gate limits the rate of a job's sources. It is called concurrently, without the engine's lock.
type Gate interface {
	// Admit waits until some of n messages may go, and returns how many. With shed
	// they are to be dropped instead. If stamped, the source gave their birth. It
	// fails when ctx ends, and lets all through once hurry is closed.
	Admit(ctx context.Context, hurry <-chan struct{}, born time.Duration, stamped bool, n int) (taken int, shed bool, err error)
}

// Source is the untyped side of a source or an inlet. The stage's function calls it.
type Source struct {
	stage    *Stage
	engine   *Engine
	ctx      context.Context // the function's
	run      func(context.Context) error
	running  atomic.Bool
	gate     Gate
	sampler  Sampler
	acks     acks
	lease    *lease       // nil if it takes none
	delayed  atomic.Int32 // emitters that the gate or their acknowledgements hold back
	crowded  atomic.Int32 // emitters whose class has no room
	cutOff   atomic.Bool
	failing  atomic.Bool
	cutShort atomic.Bool // it has been ended by a drain or a failure
	refusals refusals
	kept     *state.Kept // guarded by emitting
	saver    Saver

	subscriber *subscriber // nil unless it has a Topic
	leave      func()

	// hurried ends with ctx or the source, after which what it has in hand need not wait for the gate.
	hurried context.Context
	hurry   context.CancelFunc

	emitting sync.Mutex // held from admit to commit; taken before the engine's lock
	header   message.Header
	now      time.Duration
	ended    bool
	screen   screen
	screened bool            // some edge relabels
	bare     context.Context // the last that was found to carry nothing
	shares   bool            // it has nothing to do for each message, so they may share a header
	sharing  int             // how many more may
	tick     int32           // the engine's, before now was read
	readAt   time.Duration   // the last now
	closed   chan struct{}   // closed when ended is set

	// While stalled, the engine owns the lanes, and room gets a token when it is done.
	stalled atomic.Bool
	room    chan struct{}

	// Under the engine's lock.
	outbox           outbox
	progress, passed message.Progress
	beforeBarrier    *message.Progress // set while it has a barrier to pass
	crossed          int32
	uncrowded        chan struct{} // closed when a class next has room, if an emitter waits for that
	sentAt           time.Duration
	rhythm           breath.Rhythm
}

func newSource(st *Stage, gate Gate) *Source {
	s := &Source{
		stage: st, engine: st.engine, ctx: st.job.ctx, closed: make(chan struct{}), room: make(chan struct{}, 1),
		progress: message.NoProgress, passed: message.NoProgress,
	}
	if st.Kind == graph.Source {
		if s.gate, s.ctx = gate, st.job.windDownCtx; st.Called {
			s.ctx = st.job.drainCtx
		}
		if observer := st.engine.observer; st.Topic != "" { // its messages have been born, and limited, in another job
			s.gate = nil
		} else if observer != nil {
			s.sampler = observer.Sampler(st.job.Graph, st.Stage.Stage, st.engine.clock)
		}
	}
	s.hurried, s.hurry = context.WithCancel(s.ctx)
	s.refusals.unacknowledged = st.job.durable() && st.Kind == graph.Source && st.Replay == graph.ByAck && !st.AllowRestartLoss
	s.acks.stage, s.outbox.Current = st, &s.header
	puts := s.outbox.open(st, nil)
	s.lease = newLease(s)
	s.shares = s.gate == nil && !s.engine.clock.IsVirtual()
	s.run = st.Code.(producerCode).prepare(s, puts)
	return s
}

// admit waits for room for at least one of n messages. It returns how many it
// takes. Unless they were shed, it also returns their header: the caller must
// then put that many values at once, and call commit. It is called without the lock.
func (s *Source) admit(ctx context.Context, birth Birth, n int, show func()) (*message.Header, int, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	if err := s.refuse(birth); err != nil {
		return nil, 0, err
	}
	if n = min(n, s.Batch()); n > 1 && s.sampler != nil {
		n = s.sampler.Limit(n) // before the gate, which counts what it admits
	}
	tick, now := s.engine.ticks.count.Load(), s.engine.clock.Now()
	born := now
	if !birth.At.IsZero() {
		born = s.engine.clock.At(birth.At)
	}
	shed := false
	if s.gate != nil || birth.Done != nil || s.stage.job.hold.Load() != nil {
		var err error
		if n, shed, err = s.pass(ctx, birth, born, n); err != nil {
			return nil, 0, err
		}
		now = s.engine.clock.Now()
	}

	s.emitting.Lock()
	if s.ended || (s.stalled.Load() && !shed) {
		if err := s.awaitRoom(ctx); err != nil {
			return nil, 0, err
		}
		now = s.engine.clock.Now()
	}
	if s.screened && !shed {
		if err := s.awaitPlace(ctx, birth, show); err != nil {
			return nil, 0, err
		}
		now = s.engine.clock.Now()
	}
	var partition int64
	if cursor := birth.Cursor; cursor != nil {
		partition = cursor.Partition
		cursor.Advance(n)
	}
	var ticket *message.Ticket
	if birth.Done != nil {
		ticket = s.acks.issue(birth)
	}
	var trace message.Trace
	if s.sampler != nil {
		trace = s.sampler.Sample(ctx, n, born, now, !birth.At.IsZero())
	}
	if shed {
		if trace != nil {
			trace.Dropped(s.stage.Stage.Stage, message.Shed, now)
		}
		s.lose(n, now-born, message.Shed)
		if ticket != nil {
			ticket.Release(message.ErrDropped)
		}
		s.emitting.Unlock()
		return nil, n, nil
	}
	if birth.Caller != nil || !sameContext(ctx, s.bare) {
		ticket = s.label(ctx, birth, ticket)
	}
	if trace != nil {
		if ticket == nil {
			ticket = message.Derive(nil)
		}
		ticket.Trace = trace
	}
	if l := s.lease; l != nil && l.left > 0 && l.left < n {
		s.engine.lockAt(now)
		l.giveUp()
		s.engine.mu.Unlock()
	}
	if s.lease == nil || s.lease.left == 0 {
		s.outbox.rewind()
	}
	s.now, s.tick, s.sharing = max(s.now, now), tick, 0
	s.header = message.Header{Born: born, Arrived: s.now, Queued: s.now, Time: partition, Mark: message.BeforeTime, Ticket: ticket}
	return &s.header, n, nil
}

// label gives a message what it keeps of its emitter's context. The ticket may be nil, and is the source's alone.
func (s *Source) label(ctx context.Context, birth Birth, ticket *message.Ticket) *message.Ticket {
	var label message.Label
	if s.sampler != nil {
		label.Carried = s.sampler.Carried(ctx)
	}
	if birth.Caller != nil && s.stage.job.heedsCallers {
		label.Waiter = message.NewWaiter(ctx, s.engine.clock)
	}
	switch {
	case label.Carried == nil && label.Waiter == nil:
		if birth.Caller == nil {
			s.bare = ctx
		}
		return ticket
	case ticket == nil:
		return message.Relabel(nil, label)
	}
	ticket.Label = new(label)
	return ticket
}

// sameContext compares identities, since == may panic, or take long, for a context that is no pointer.
func sameContext(a, b context.Context) bool {
	return *(*[2]unsafe.Pointer)(unsafe.Pointer(&a)) == *(*[2]unsafe.Pointer)(unsafe.Pointer(&b))
}

// pass waits for what holds a source back besides its queues.
func (s *Source) pass(ctx context.Context, birth Birth, born time.Duration, n int) (taken int, shed bool, err error) {
	s.delayed.Add(1)
	defer s.delayed.Add(-1)
	if released := s.stage.job.hold.Load(); released != nil && s.stage.Kind == graph.Source { // an inlet has barriers to bring
		select {
		case <-*released:
		case <-s.hurried.Done():
		case <-ctx.Done():
			return 0, false, ctx.Err()
		}
	}
	if birth.Done != nil {
		err = s.acks.awaitBacklog(ctx, s.closed)
	}
	if s.gate == nil || err != nil {
		return n, false, err
	}
	return s.gate.Admit(ctx, s.hurried.Done(), born, !birth.At.IsZero(), n)
}

// awaitRoom is called with emitting held, and holds it again unless it fails.
// It lets go meanwhile, so that each waiting emitter can heed its own context.
func (s *Source) awaitRoom(ctx context.Context) error {
	for !s.ended && s.stalled.Load() {
		s.emitting.Unlock()
		select {
		case <-s.room:
		case <-s.closed:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.emitting.Lock()
	}
	if s.ended {
		s.emitting.Unlock()
		if err := ctx.Err(); err != nil {
			return err
		}
		return ErrClosed
	}
	wake.Nudge(s.room) // another emitter may be waiting too
	return nil
}

func (s *Source) roomAwaited(waiting bool) {
	s.stalled.Store(waiting)
	if waiting {
		s.stage.counts.HeldBack++
		return
	}
	s.engine.mu.wake(s.room)
	s.passProgress()
}

// lose counts messages that were emitted and went no further.
func (s *Source) lose(n int, age time.Duration, reason message.DropReason) {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.stage.counts.In += int64(n)
	s.stage.counts.Dropped[reason] += int64(n)
	s.stage.losses[0].add(n, age)
	s.stage.classes[0].Dropped += int64(n)
	s.stage.job.noteWork()
}

// Abandon counts n values that were in hand when the job was cancelled.
func (s *Source) Abandon(n int) { s.lose(n, 0, message.Cancelled) }

// TurnAway counts a call whose caller gave up after so long, before it was let in.
func (s *Source) TurnAway(waited time.Duration) { s.lose(1, waited, message.Abandoned) }

// Batch returns the most messages that it takes at once.
func (s *Source) Batch() int { return s.stage.LongestTrain }

// Clock returns the engine's.
func (s *Source) Clock() message.Clock { return s.engine.clock }

// SetBusy says whether a silent inlet is cut off, or a log is behind, and so is not idle.
func (s *Source) SetBusy(busy bool) { s.cutOff.Store(busy) }

// Stage returns the source's stage.
func (s *Source) Stage() *Stage { return s.stage }

// Keep gives the source state, which is to change only in a [Cursor] or in Between. It is called while the job is being prepared.
func (s *Source) Keep(kept *state.Kept) { s.kept = kept }

// Between calls do while nothing is being emitted, and no barrier passed.
func (s *Source) Between(do func()) {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	do()
}
