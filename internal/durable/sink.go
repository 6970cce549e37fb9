package durable

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/wake"
)

// Sink gathers a committing sink's values in batches, and has them committed in order.
//
// In a durable flow a batch joins the queue once a checkpoint holds it (backlog.go). In any other
// it does so after each train, and all that has come during one commit is the next.
type Sink struct {
	typed       typed
	destination destination // nil until connect
	name        string      // the destination's
	running     *engine.Stage
	deliver     func([]engine.Delivery)
	cancel      context.CancelFunc
	stopped     chan struct{} // nil until it starts

	open batch // the replica's
	backlog

	mu       sync.Mutex
	queue    []*batch // those that may be committed
	finished int      // how many have left the queue
	gathered amount   // the open batch, as last told by the replica
	pending  amount   // all other batches
	err      error
	changed  chan struct{} // closed at the next change to any list of batches

	// These too are under the lock, and matter only in a durable flow.
	committed Marker // the last that the destination is known to have
	stored    checkpoint.Sink
	checked   bool // the job need not wait for the destination's marker to be read
}

// sinks are those of one job.
type sinks map[*engine.Stage]*Sink

func newSink(running *engine.Stage, values typed) *Sink {
	s := &Sink{typed: values, running: running, deliver: running.DeliverLater(), changed: make(chan struct{})}
	all := engine.Shared[sinks](running.Job())
	if *all == nil {
		*all = sinks{}
	}
	(*all)[running] = s
	return s
}

// connect opens the committer, before the job starts.
func (s *Sink) connect(flow, stage string) {
	s.destination = s.typed.connect(flow, stage)
	s.name = nameOf(s.destination)
}

// nameOf returns a name that is the same after it has been stored as JSON.
func nameOf(d destination) string { return strings.ToValidUTF8(d.String(), "?") }

func (s *Sink) isDurable() bool { return s.stage != nil }

// A sink that is not durable stops taking values once either amount waits.
const maxPromptValues, maxPromptMemory = 1 << 14, 64 << 20

// advance follows each train.
func (s *Sink) advance(t *engine.Train) {
	if s.isDurable() {
		s.advanceDurably(t)
		return
	}
	if s.stopped == nil {
		s.start()
	}
	hasRoom := func() bool { return s.pending.values <= maxPromptValues && s.pending.memory <= maxPromptMemory }
	if t.Progress.Phase != message.Open || len(t.Flushes) > 0 {
		hasRoom = func() bool { return s.pending.values == 0 }
	}
	if s.open.values > 0 {
		b := s.takeOpen()
		b.output.At = time.Now()
		s.change(func() {
			s.queue = append(s.queue, b)
			s.pending = s.pending.plus(b.amount)
		})
	}
	if !s.holds(hasRoom) {
		t.Await(func() { s.await(t.Job, hasRoom) })
	}
}

// takeOpen ends the open batch, which must have a value.
func (s *Sink) takeOpen() *batch {
	b := new(s.open)
	b.taken = s.typed.take()
	s.open = batch{}
	return b
}

// finish follows the commit of so many batches.
func (s *Sink) finish(n int) {
	s.mu.Lock()
	batches := slices.Clone(s.queue[:n])
	s.mu.Unlock()
	for _, b := range batches {
		b.finish(s.deliver)
	}
	s.change(func() {
		s.queue = slices.Delete(s.queue, 0, n)
		s.finished += n
		for _, b := range batches {
			s.committed = s.markerOf(b.output.File)
			s.pending = s.pending.minus(b.amount)
		}
	})
	if s.isDurable() && n > 0 {
		s.stage.share.report(News{})
		s.stage.share.noteWork() // so that a checkpoint lets go of them
	}
}

// change calls do with the lock, and wakes those who wait.
func (s *Sink) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// holds calls a condition with the lock.
func (s *Sink) holds(condition func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return condition()
}

// await reports whether a condition, which is called with the lock, held before ctx ended.
func (s *Sink) await(ctx context.Context, condition func() bool) bool {
	for {
		s.mu.Lock()
		holds, changed := condition(), s.changed
		s.mu.Unlock()
		if holds || !wake.Await(ctx, changed) {
			return holds
		}
	}
}

// awaitQueued reports whether all that is in the queue now was committed before ctx ended.
func (s *Sink) awaitQueued(ctx context.Context) bool {
	s.mu.Lock()
	queued := s.finished + len(s.queue)
	s.mu.Unlock()
	return s.await(ctx, func() bool { return s.finished >= queued })
}

func (s *Sink) state() (pending int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gathered.values + s.pending.values, s.err
}
