package durable

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// stage is one that keeps state.
type stage struct {
	*engine.Stage
	job      *Job
	replicas []*replica
	// tables has one for each book, and then any of a sink's older ones that its pending values are in.
	tables []checkpoint.Table
	sink   *Sink // if it commits
}

// replica is the engine.Saver of one replica or source.
type replica struct {
	*state.Kept
	stage *stage

	// As of the last cut.
	watermark int64
	tally     state.Tally
	stored    []state.Size // of each book that has been written
}

// recordsAtOnce take some 5 µs to write.
const recordsAtOnce = 32

func (r *replica) Cut() {
	r.tally, r.stored = state.Tally{}, r.stored[:0]
	if r.Watermark != nil {
		r.watermark = *r.Watermark
	}
	for _, book := range r.Books {
		r.tally.Add(book.Cut(r.stage.job.rewrite))
	}
	if sink := r.stage.sink; sink != nil {
		for _, block := range sink.cutOff() {
			r.stage.job.blocks.put(pendingBlock{r.stage.tables[0].ID, block, true})
		}
	}
}

func (r *replica) Save() bool {
	for _, book := range r.Books[len(r.stored):] {
		done, err := book.Write(recordsAtOnce)
		if err != nil {
			r.stage.Fail(fmt.Errorf("its state cannot be saved: %w", err))
			return true
		}
		if !done {
			return false
		}
		r.stored = append(r.stored, book.Stored())
	}
	return true
}

// describe is called once every replica has saved.
func (s *stage) describe(tally *state.Tally) checkpoint.Stage {
	kept := s.replicas[0].Kept
	described := checkpoint.Stage{
		Name: s.Name, Kind: kept.Kind, Dispensable: kept.Dispensable, Watermark: message.BeforeTime, Tables: slices.Clone(s.tables),
	}
	for _, r := range s.replicas {
		tally.Add(r.tally)
		described.Watermark = max(described.Watermark, r.watermark)
		for i, size := range r.stored {
			described.Tables[i].Records += size.Records
			described.Tables[i].Bytes += size.Bytes
		}
	}
	if s.sink != nil {
		if described.Committed = s.sink.lastCommitted(); described.Committed.Number >= s.sink.lastRestored {
			described.Tables = described.Tables[:1]
		}
	}
	return described
}

// blockQueue takes blocks from replicas, which must not wait for a disk, to the goroutine that writes them.
type blockQueue struct {
	mu      sync.Mutex
	waiting []pendingBlock
	spare   [][]byte
	added   chan struct{}
}

type pendingBlock struct {
	table    uint32
	records  []byte
	isOutput bool
}

func (q *blockQueue) put(block pendingBlock) (spare []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, block)
	signal(q.added)
	if last := len(q.spare) - 1; last >= 0 {
		spare, q.spare = q.spare[last], q.spare[:last]
	}
	return spare
}

// writeUntil writes blocks until there are to be no more, or ctx ends.
func (q *blockQueue) writeUntil(ctx context.Context, saved <-chan struct{}, segment, output *checkpoint.Writer) error {
	const maxSpare, maxSpareSize = 16, 256 << 10
	for last := false; !last; {
		select {
		case <-q.added:
		case <-saved:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		q.mu.Lock()
		blocks := q.waiting
		q.waiting = nil
		q.mu.Unlock()
		for _, block := range blocks {
			if block.isOutput {
				output.Add(block.table, block.records)
			} else {
				segment.Add(block.table, block.records)
			}
			if q.mu.Lock(); len(q.spare) < maxSpare && cap(block.records) <= maxSpareSize {
				q.spare = append(q.spare, block.records[:0])
			}
			q.mu.Unlock()
		}
	}
	return ctx.Err() // a replica that fails to save cancels the job first
}
