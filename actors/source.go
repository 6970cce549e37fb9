package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/graph"
)

// gate limits the rate of a job's sources. Its methods are called concurrently,
// without the engine's lock.
type gate interface {
	// admit waits until some of n messages may go, and returns how many. With
	// shed they are to be dropped instead. If stamped, the source gave their birth.
	// It gives up, with an error, when ctx ends or closed is closed.
	admit(ctx context.Context, closed <-chan struct{}, born time.Duration, stamped bool, n int) (taken int, shed bool, err error)
}

// source is the graph.Intake of a first stage. Its exported methods are called
// by the stage's function, without the engine's lock.
type source struct {
	*stage
	run     func(context.Context) error
	running atomic.Bool
	batch   int
	gate    gate
	sampler graph.Sampler
	acks    acks
	lease   *lease       // nil if it takes none
	delayed atomic.Int32 // emitters that the gate or their acknowledgements hold back
	cutOff  atomic.Bool

	emitting sync.Mutex // held from Admit to Commit; taken before the engine's lock
	typed    graph.Outbox
	header   graph.Header
	now      time.Duration
	ended    bool
	closed   chan struct{} // closed when ended is set

	// While stalled, the engine owns the lanes, and room gets a token when it is done.
	stalled atomic.Bool
	room    chan struct{}

	// Under the engine's lock.
	outbox           outbox
	progress, passed graph.Progress
	sentAt           time.Duration
	breaths          breaths
}

func newSource(st *stage) *source {
	s := &source{
		stage: st, batch: st.longestTrain(), closed: make(chan struct{}), room: make(chan struct{}, 1),
		progress: noProgress, passed: noProgress,
	}
	s.acks.stage = st
	s.typed.Current, s.typed.Courier = &s.header, s
	s.run = st.NewProducer(s, &s.typed, s.outbox.open(st, &s.typed, s))
	s.lease = newLease(s)
	if st.Kind == graph.Source {
		s.gate = st.job.gate
		if observer := st.engine.config.Observer; observer != nil {
			s.sampler = observer.Sampler(st.job.graph, st.Stage, st.engine.clock)
		}
	}
	return s
}

// Admit implements graph.Intake.
func (s *source) Admit(ctx context.Context, birth graph.Birth, n int) (*graph.Header, int, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	if n = min(n, s.batch); n > 1 && s.sampler != nil {
		n = s.sampler.Limit(n) // before the gate, which counts what it admits
	}
	now := s.engine.clock.Now()
	born := now
	if !birth.At.IsZero() {
		born = s.engine.clock.At(birth.At)
	}
	shed := false
	if s.gate != nil || birth.Done != nil {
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
	var ticket *graph.Ticket
	if birth.Done != nil {
		ticket = s.acks.issue(birth)
	}
	var trace graph.Trace
	if s.sampler != nil {
		trace = s.sampler.Sample(ctx, n, born, now)
	}
	if shed {
		if trace != nil {
			trace.Dropped(s.Stage, graph.Shed, now)
		}
		s.lose(n, now-born, graph.Shed)
		if ticket != nil {
			ticket.Release(graph.ErrDropped)
		}
		s.emitting.Unlock()
		return nil, n, nil
	}
	if trace != nil {
		if ticket == nil {
			ticket = graph.Derive(nil)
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
	s.now = max(s.now, now)
	s.header = graph.Header{Born: born, Queued: s.now, Mark: graph.BeforeTime, Ticket: ticket}
	return &s.header, n, nil
}

// pass waits for what holds a source back besides its queues.
func (s *source) pass(ctx context.Context, birth graph.Birth, born time.Duration, n int) (taken int, shed bool, err error) {
	s.delayed.Add(1)
	defer s.delayed.Add(-1)
	if birth.Done != nil {
		err = s.acks.awaitBacklog(ctx, s.closed)
	}
	if s.gate == nil || err != nil {
		return n, false, err
	}
	return s.gate.admit(ctx, s.closed, born, !birth.At.IsZero(), n)
}

// awaitRoom is called with emitting held, and holds it again unless it fails.
// It lets go meanwhile, so that each waiting emitter can heed its own context.
func (s *source) awaitRoom(ctx context.Context) error {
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
		return graph.ErrClosed
	}
	s.signalRoom() // another emitter may be waiting too
	return nil
}

func (s *source) signalRoom() {
	select {
	case s.room <- struct{}{}:
	default:
	}
}

func (s *source) roomAwaited(waiting bool) {
	s.stalled.Store(waiting)
	if waiting {
		s.counts.HeldBack++
		return
	}
	s.signalRoom()
	s.passProgress()
}

// lose counts messages that were emitted and went no further.
func (s *source) lose(n int, age time.Duration, reason graph.DropReason) {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.counts.In += int64(n)
	s.counts.Dropped[reason] += int64(n)
	s.losses.add(n, age)
	s.job.noteWork()
}

// Advance implements graph.Intake.
func (s *source) Advance(progress graph.Progress) {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if s.ended {
		return
	}
	if progress.Phase != graph.Open {
		s.ended = true
		close(s.closed)
	}
	s.engine.lock()
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.giveUp()
	}
	s.progress = progress
	s.passProgress()
}

func (s *source) passProgress() {
	if s.outbox.waiting == 0 && !s.progress.Same(s.passed) && !s.job.cancelled {
		s.passed = s.progress
		s.passOn(0, s.progress)
	}
}

func (s *source) end() {
	s.Advance(graph.Progress{Watermark: graph.AfterTime, Born: s.engine.clock.Now(), Phase: graph.Ended})
}

// Close implements graph.Intake. Draining ends a source's context, but only to
// stop it emitting, so that does not cut the wait short.
func (s *source) Close(ctx context.Context) error {
	s.end()
	settled := s.acks.outstanding.idle()
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
	}
	if !errors.Is(context.Cause(ctx), errDraining) {
		return ctx.Err()
	}
	<-settled
	return nil
}

func (s *source) Abandon(n int)      { s.lose(n, 0, graph.Cancelled) }
func (s *source) Batch() int         { return s.batch }
func (s *source) Clock() graph.Clock { return s.engine.clock }
func (s *source) SetBusy(busy bool)  { s.cutOff.Store(busy) }

// MakeRoom need only grow the lane: it was empty at Admit, and a batch fits in one.
func (*source) MakeRoom(full graph.Lane) { full.Grow() }

// Flush is never called, since no one asks for a source's attention.
func (*source) Flush() {}
