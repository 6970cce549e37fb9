package durable

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

// This file keeps the output of a durable sink until it is committed, in bounded memory and in few files.
//
// A batch ends at a barrier, and goes in that checkpoint's output file. One that fills up sooner is written at once, to
// a file of its own, which is called a part. That is what bounds the memory: holding the sources back would not, since
// one message can have any number of results, and the barrier is behind them all. The next checkpoint lists the parts.
//
// A sink that is behind would gain a file with every checkpoint. So a barrier's batch takes in the small batches at
// the end of the queue, which the checkpoint writes again. It does so while they are at most twice its size, so each
// value is written a logarithmic number of times. A commit that may have been tried must be the same when it is tried
// again. So the head of the queue is never taken in, nor is a batch that was restored.

const (
	// maxInMemory is how much output is kept as values. The rest is read back when it is committed.
	maxInMemory = 64 << 20
	// maxUnwritten is how much may wait for the store before the sink stops taking values.
	maxUnwritten = 32 << 20
	// earlyAfter is how much output makes a checkpoint worth taking before its time.
	earlyAfter = maxInMemory / 2
	// maxAwaited bounds the values whose callers wait, since their tickets cannot be put in a file.
	maxAwaited = 1 << 18

	// The default limits on the bytes that wait. Running far ahead of a sink helps only if the flow has other results to give.
	maxPendingAlone, maxPendingAmongOthers = 64 << 20, 1 << 30
	// leastBytes is the least that a value counts for, which bounds the number of files.
	leastBytes = 16
)

// backlog is what only a durable sink has.
type backlog struct {
	stage   *stage // nil unless it is durable
	lineage string
	reader  checkpoint.Reader
	limit   int64 // of the bytes that wait, at which the sources are held back
	alone   bool  // the flow has no other results

	// The replica's.
	sinceCut amount // in parts
	ahead    uint64 // a number that no checkpoint will have passed before it lists the next part

	// Under the sink's lock.
	parts     []*batch // that have ended since the last barrier
	cut       []*batch // in the checkpoint under way
	unwritten []*batch // those of both that are parts, and have no file yet
	full      bool     // as last reported
}

// keepIn makes the sink a durable one, and new to the state until a stored stage is matched with it.
func (s *Sink) keepIn(st *stage) {
	store := st.share.store
	s.stage, s.lineage, s.reader, s.ahead = st, store.Lineage, *store.Reader(), store.Number+1
	s.stored = checkpoint.Sink{MarkedAs: st.Name, Since: store.Number}
	for _, other := range store.Stages {
		if other.Name != st.Name && other.Sink != nil && other.Sink.MarkedAs == st.Name { // it was renamed, and kept the marker
			s.stored.MarkedAs = fmt.Sprint(st.Name, "-", store.Number)
		}
	}
	s.alone = !slices.ContainsFunc(st.share.flow.Stages, func(other *graph.Stage) bool {
		return other.Kind == graph.Sink && other.Name != st.Name || other.Queryable
	})
	s.limit = cmp.Or(st.MaxPending, maxPendingAmongOthers)
	if s.alone {
		s.limit = cmp.Or(st.MaxPending, maxPendingAlone)
	}
}

func (s *Sink) advanceDurably(t *engine.Train) {
	hasRoom := func() bool { return total(s.unwritten).bytes <= maxUnwritten }
	s.mu.Lock()
	s.gathered = s.open.amount
	full, waits := s.isFull(), !hasRoom()
	s.mu.Unlock()

	fresh := s.sinceCut.plus(s.open.amount)
	if fresh.memory >= earlyAfter || 2*fresh.counted() >= s.limit || 2*fresh.awaited >= maxAwaited {
		wake.Nudge(s.stage.share.urgent)
	}
	if full {
		s.stage.share.report(News{})
	}
	if waits {
		t.Await(func() { s.await(t.Job, hasRoom) })
	}
}

func total(batches []*batch) (sum amount) {
	for _, b := range batches {
		sum = sum.plus(b.amount)
	}
	return sum
}

// counted returns the bytes that count toward a sink's limit.
func (a amount) counted() int64 { return max(a.bytes, a.values*leastBytes) }

// isFull is called with the lock.
func (s *Sink) isFull() bool {
	all := s.gathered.plus(s.pending)
	return all.counted() >= s.limit || all.awaited >= maxAwaited
}

// admit counts a batch that has just ended. It is called with the lock.
func (s *Sink) admit(b *batch) {
	b.output.Tables = []uint32{s.stage.tables[0].ID}
	s.gathered, s.pending = amount{}, s.pending.plus(b.amount)
	inMemory := b.memory
	for _, other := range slices.Concat(s.queue, s.cut, s.parts) {
		if other.taken != nil {
			inMemory += other.memory
		}
	}
	if inMemory > maxInMemory {
		b.evict()
	}
}

// sealPart ends the open batch ahead of the barrier.
func (s *Sink) sealPart() {
	b := s.takeOpen()
	b.output.Number = s.ahead
	s.sinceCut = s.sinceCut.plus(b.amount)
	s.change(func() {
		s.admit(b)
		s.parts = append(s.parts, b)
		s.unwritten = append(s.unwritten, b)
	})
}

// writeParts runs until ctx ends, or a part cannot be written.
func (s *Sink) writeParts(ctx context.Context) {
	share := s.stage.share
	for {
		var b *batch
		hasPart := s.await(ctx, func() bool {
			if len(s.unwritten) > 0 {
				b = s.unwritten[0]
			}
			return b != nil
		})
		if !hasPart || ctx.Err() != nil {
			return
		}
		w := share.store.Part(b.output.Number, share.number, int(share.lastPart.Add(1)))
		for _, block := range b.blocks {
			w.Add(b.output.Tables[0], block)
		}
		if err := w.Finish(nil); err != nil {
			if ctx.Err() == nil {
				s.running.Fail(fmt.Errorf("its output could not be stored, so the job will go on from the last checkpoint: %w", err))
			}
			return
		}
		s.change(func() {
			b.output.File, b.blocks = w.File, nil
			s.unwritten = slices.Delete(s.unwritten, 0, 1)
		})
	}
}

// cutOff sets aside all that precedes the barrier of a checkpoint. It returns the blocks for that checkpoint's output file.
func (s *Sink) cutOff(number uint64) (blocks [][]byte) {
	s.sinceCut, s.ahead = amount{}, number+1
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut, s.parts = s.parts, nil
	if s.open.values == 0 {
		s.open = batch{} // it may have an empty block
		return nil
	}
	b := s.takeOpen()
	s.admit(b)
	for len(s.cut) == 0 && len(s.queue) > 1 {
		tail := s.queue[len(s.queue)-1]
		if tail.blocks == nil || tail.memory > 2*b.memory || tail.plus(b.amount).fillsBatch() {
			break
		}
		s.queue = slices.Delete(s.queue, len(s.queue)-1, len(s.queue))
		tail.extend(b, s.typed.join)
		tail.output, b = b.output, tail
	}
	s.cut = append(s.cut, b)
	return b.blocks
}

// awaitParts reports whether the parts of the checkpoint under way were written before ctx ended.
func (s *Sink) awaitParts(ctx context.Context) bool {
	return s.await(ctx, func() bool { return len(s.unwritten) == 0 || !slices.Contains(s.cut, s.unwritten[0]) })
}

// describe adds the sink to a checkpoint whose files have all been written.
func (s *Sink) describe(described *checkpoint.Stage, saved *Saved) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.cut {
		b.output.At = saved.Output.At
		if b.output.Part > 0 {
			saved.Parts = append(saved.Parts, b.output)
			continue
		}
		b.output.File = saved.Output.File
		saved.Output.Tables = append(saved.Output.Tables, b.output.Tables[0])
	}
	needed := map[uint32]bool{described.Tables[0].ID: true}
	for _, b := range slices.Concat(s.queue, s.cut) {
		saved.Pending = append(saved.Pending, Pending{b.output.File, b.output.Tables[0]})
		needed[b.output.Tables[0]] = true
	}
	described.Tables = slices.DeleteFunc(described.Tables, func(t checkpoint.Table) bool { return !needed[t.ID] })
	described.Committed = &checkpoint.File{Version: checkpoint.Version{Number: s.committed.Checkpoint}, Checksum: s.committed.Checksum}
	described.Sink = new(s.stored)
}

// release lets the batches that were cut be committed, now that their checkpoint is current.
func (s *Sink) release() {
	s.change(func() {
		s.queue, s.cut = append(s.queue, s.cut...), nil
		var tail amount
		for i, b := range slices.Backward(s.queue) {
			tail = tail.plus(b.amount)
			if i == 0 || tail.fillsBatch() { // it can never be taken in
				b.blocks = nil
			}
		}
	})
}

// restore adds a batch that an earlier run left.
func (s *Sink) restore(b *batch) {
	s.change(func() {
		s.queue = append(s.queue, b)
		s.pending = s.pending.plus(b.amount)
	})
}

// load returns the values of the batch at the head of the queue.
func (s *Sink) load(b *batch) (any, error) {
	s.mu.Lock()
	values := b.taken
	s.mu.Unlock()
	if values != nil {
		return values, nil
	}
	values, err := s.typed.decode(func(visit func(*state.Raw) error) error {
		return s.reader.Values(b.output, func(table uint32, raw *state.Raw, _ uint64) error {
			if table != b.output.Tables[0] {
				return nil
			}
			return visit(raw)
		})
	}, b.decode, b.values)
	if err != nil {
		return nil, fmt.Errorf("its output cannot be read back: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b.taken = values // for the next try
	return values, nil
}

// addCondition adds the sink's condition to that of others. Calls do not overlap.
func (s *Sink) addCondition(c *Condition) {
	s.mu.Lock()
	wasFull, full := s.full, s.isFull()
	s.full = full
	c.Checked = c.Checked && s.checked
	c.Committed = c.Committed && s.pending.values == 0
	c.Full = c.Full || full
	s.mu.Unlock()

	if full == wasFull || s.alone { // by itself, it is ordinary backpressure
		return
	}
	var trouble error
	if full {
		trouble = fmt.Errorf("it holds the sources back, since the output that waits for %s has reached its limit; "+
			"flow.MaxPending can raise that from %d bytes", s.name, s.limit)
	}
	s.running.Job().Troubles.Set(fmt.Sprintf("the backlog of stage %q", s.running.Name), trouble)
}
