package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

// Sink gathers a committing sink's values in batches, one for each checkpoint, and has
// them committed in order. In a flow that is not durable, a batch is whatever came during the last commit.
type Sink struct {
	destination
	running *engine.Stage
	stage   *stage // nil unless it is durable
	lineage string
	deliver func([]engine.Delivery)
	// takeValues returns the values that have been gathered, and starts afresh.
	takeValues func() any
	commit     func(ctx context.Context, batches []*batch, after, next Marker) error
	cancel     context.CancelFunc
	checked    chan struct{} // closed once the destination's marker has been seen to fit
	stopped    chan struct{} // nil until it starts

	// The replica's, and after a cut the checkpoint's.
	open         batch
	blocks       [][]byte
	cut          *batch
	lastRestored uint64
	lastSize     int // the values in the last batch

	mu        sync.Mutex
	queue     []*batch
	finished  int    // batches that have left it
	gathered  amount // as last told by the replica
	backlog   amount // cut, or in the queue
	committed checkpoint.File
	err       error
	changed   chan struct{} // closed at the next change to the queue
}

type amount struct{ values, bytes int64 }

type batch struct {
	amount
	taken   any // a []T
	output  checkpoint.File
	at      time.Time
	births  []engine.Delivery
	tickets []*message.Ticket
}

// sinks are those of one job.
type sinks map[*engine.Stage]*Sink

// Handler returns that of a committing sink. The stage is nil if it is only to be looked at.
func Handler[T any](running *engine.Stage, durable bool, open func() Committer[T]) engine.Handler[T, struct{}] {
	var values []T
	book := &state.Book[struct{}, T]{Name: "pending"}
	var handler engine.Handler[T, struct{}]
	if durable {
		handler.State = &state.Kept{Kind: "a committing sink", Books: []state.AnyBook{book}}
	}
	if running == nil {
		return handler
	}
	committer := open()
	s := &Sink{destination: committer, running: running, deliver: running.DeliverLater(), checked: make(chan struct{}), changed: make(chan struct{})}
	s.takeValues = func() any {
		defer func() { values = nil }()
		return values
	}
	s.commit = func(ctx context.Context, batches []*batch, after, next Marker) error {
		all := slices.Clip(batches[0].taken.([]T))
		for _, b := range batches[1:] {
			all = append(all, b.taken.([]T)...)
		}
		return committer.Commit(ctx, all, batches[0].at, after, next)
	}
	if all := engine.Shared[sinks](running.Job()); *all == nil {
		*all = sinks{running: s}
	} else {
		(*all)[running] = s
	}
	book.Restore = func(r *state.Record[struct{}, T], _ state.Origin) {
		values = append(values, r.Value)
		s.open.values++
	}
	handler.Value = func(t *engine.Train, v T, _ func(struct{})) error {
		v, err := committer.Prepare(t.Context, v)
		if err == nil && durable {
			err = s.encode(func(block []byte) ([]byte, error) { return book.Append(block, state.Record[struct{}, T]{Value: v}) })
		}
		if err == nil {
			values = appendLike(values, v, s.lastSize)
			s.gather(t.Current)
		}
		return err
	}
	handler.Advance = func(t *engine.Train, _ func(struct{})) error {
		s.advance(t)
		return nil
	}
	handler.Stop = func(*engine.Replica) { s.stop() }
	return handler
}

// appendLike grows a slice to about the length of the last, and then by doubling. Append would copy a large one five times over.
func appendLike[T any](values []T, v T, last int) []T {
	if len(values) == cap(values) {
		values = slices.Grow(values, max(len(values), min(last+last/8, 64*len(values))-len(values), 1))
	}
	return append(values, v)
}

func (s *Sink) encode(appendValue func([]byte) ([]byte, error)) error {
	const blockSize = 64 << 10
	if len(s.blocks) == 0 {
		s.blocks = append(s.blocks, nil)
	} else if len(s.blocks[len(s.blocks)-1]) >= blockSize {
		s.blocks = append(s.blocks, make([]byte, 0, blockSize+blockSize/8))
	}
	last := &s.blocks[len(s.blocks)-1]
	block, err := appendValue(*last)
	if err == nil {
		s.open.bytes, *last = s.open.bytes+int64(len(block)-len(*last)), block
	}
	return err
}

func (s *Sink) gather(h *message.Header) {
	s.open.values, s.open.births = s.open.values+1, appendLike(s.open.births, engine.Delivery{Born: h.Born, Label: message.LabelOf(h)}, s.lastSize)
	if h.Ticket != nil && h.Ticket.Tracked {
		h.Ticket.Retain()
		s.open.tickets = append(s.open.tickets, h.Ticket)
	}
}

// maxUncommitted is how many values a sink that is not durable takes while a commit is under way.
const maxUncommitted = 1 << 14

// advance follows each train.
func (s *Sink) advance(t *engine.Train) {
	if s.stage != nil {
		s.change(func() { s.gathered = s.open.amount })
		if 2*s.open.bytes >= maxPendingBytes || 2*s.open.values >= maxPendingValues {
			wake.Nudge(s.stage.share.urgent)
		}
		s.reviewIfFull()
		return
	}
	if s.stopped == nil {
		s.start()
	}
	s.cutOff()
	s.release(checkpoint.File{}, time.Now())
	most := int64(maxUncommitted)
	if t.Progress.Phase != message.Open {
		most = 0
	}
	if pending, _ := s.state(); pending > most {
		t.Await(func() { s.awaitBacklog(t.Job, most) })
	}
}

func (s *Sink) reviewIfFull() {
	var c Condition
	if s.describe(&c); c.Full {
		s.stage.share.report(News{})
	}
}

// cutOff ends the open batch, and returns it encoded.
func (s *Sink) cutOff() (blocks [][]byte) {
	if s.open.values == 0 {
		s.blocks = nil
		return nil
	}
	s.open.taken, s.lastSize = s.takeValues(), int(s.open.values)
	s.cut, s.open, blocks, s.blocks = new(s.open), batch{}, s.blocks, nil
	s.change(func() {
		s.gathered, s.backlog = amount{}, amount{s.backlog.values + s.cut.values, s.backlog.bytes + s.cut.bytes}
	})
	return blocks
}

// release lets the batch that was cut be committed, once the output that holds it is in a current checkpoint.
func (s *Sink) release(output checkpoint.File, at time.Time) {
	if b := s.cut; b != nil {
		b.output, b.at, s.cut = output, at, nil
		s.change(func() { s.queue = append(s.queue, b) })
	}
	if s.stage != nil && s.stopped != nil {
		s.reviewIfFull()
	}
}

// restored follows the values of each output.
func (s *Sink) restored(o checkpoint.Output) {
	if s.open.values > 0 {
		s.open.bytes, s.lastRestored = o.Payload, o.Number
		s.cutOff()
		s.release(o.File, o.At)
	}
}

func (s *Sink) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queued := len(s.queue)
	if do(); len(s.queue) != queued {
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// awaitBacklog reports whether, before ctx ended, no more than so many values were left to commit.
func (s *Sink) awaitBacklog(ctx context.Context, most int64) bool {
	return s.awaitQueue(ctx, func() bool { return s.backlog.values <= most })
}

// awaitQueued reports whether all that is in the queue now was committed before ctx ended.
func (s *Sink) awaitQueued(ctx context.Context) bool {
	s.mu.Lock()
	queued := s.finished + len(s.queue)
	s.mu.Unlock()
	return s.awaitQueue(ctx, func() bool { return s.finished >= queued })
}

func (s *Sink) awaitQueue(ctx context.Context, ready func() bool) bool {
	for {
		s.mu.Lock()
		isReady, changed := ready(), s.changed
		s.mu.Unlock()
		if isReady || !wake.Await(ctx, changed) {
			return isReady
		}
	}
}

// describe adds the sink's condition to that of others.
func (s *Sink) describe(c *Condition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Checked, c.Committed = c.Checked && wake.Happened(s.checked), c.Committed && s.backlog.values == 0
	c.Full = c.Full || len(s.queue) >= maxPendingBatches ||
		s.gathered.bytes+s.backlog.bytes >= maxPendingBytes || s.gathered.values+s.backlog.values >= maxPendingValues
}

func (s *Sink) state() (pending int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gathered.values + s.backlog.values, s.err
}

func (s *Sink) lastCommitted() *checkpoint.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return new(s.committed)
}
