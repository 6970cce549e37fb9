package durable

import (
	"fmt"
	"slices"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
)

// waitingSuffix follows a stage's name in that of the messages which wait for it. In a checkpoint they are a stage of their own.
const waitingSuffix = " (waiting)"

// stage is one that keeps state.
type stage struct {
	*engine.Stage
	name     string // in the checkpoint
	share    *Share
	index    int // in the whole flow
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
	flushed   bool
	tally     state.Tally
	stored    []state.Size // of each book that has been written
}

// recordsAtOnce take some 5 µs to write.
const recordsAtOnce = 32

func (r *replica) Cut() {
	r.Lock()
	defer r.Unlock()
	r.tally, r.stored = state.Tally{}, r.stored[:0]
	if r.Watermark != nil {
		r.watermark = *r.Watermark
	}
	r.flushed = r.Flushed != nil && *r.Flushed
	for _, book := range r.Books {
		r.tally.Add(book.Cut(r.stage.share.rewrite))
	}
	if sink := r.stage.sink; sink != nil {
		for _, block := range sink.cutOff(r.stage.share.taking) {
			r.stage.share.blocks.put(pendingBlock{Block{r.stage.tables[0].ID, block}, toOutput})
		}
	}
}

func (r *replica) Save() bool {
	r.Lock()
	defer r.Unlock()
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
func (s *stage) describe(saved *Saved) {
	kept := s.replicas[0].Kept
	described := checkpoint.Stage{
		Name: s.name, Kind: kept.Kind, Dispensable: kept.Dispensable, Watermark: message.BeforeTime, Tables: slices.Clone(s.tables),
	}
	slowest := s.replicas[0].watermark
	for _, r := range s.replicas {
		saved.Tally.Add(r.tally)
		described.Flushed = described.Flushed || r.flushed
		described.Watermark, slowest = max(described.Watermark, r.watermark), min(slowest, r.watermark)
		for i, size := range r.stored {
			described.Tables[i].Records += size.Records
			described.Tables[i].Bytes += size.Bytes
		}
	}
	if s.sink != nil {
		s.sink.describe(&described, saved)
	}
	saved.Stages = append(saved.Stages, SavedStage{described, s.index, s.Dealt, slowest})
	for _, t := range s.tables {
		if held := (checkpoint.Held{Table: t.ID}); s.destination() == toSegment {
			if s.Groups.Shards > 1 {
				held.Replicas, held.Shards, held.Shard = s.Groups.Replicas, s.Groups.Shards, s.Shard
			}
			saved.Held = append(saved.Held, held)
		}
	}
}

func (s *stage) destination() blockDestination {
	if s.Dealt {
		return toCoordinator
	}
	return toSegment
}

// replicaOf returns nil for a key group of another shard.
func (s *stage) replicaOf(group int) *replica {
	if s.Key == nil && s.name == s.Name {
		return s.replicas[0]
	}
	if shard, replica := s.Groups.PlaceGroup(group); shard == s.Shard {
		return s.replicas[min(replica, len(s.replicas)-1)]
	}
	return nil
}

func (s *stage) overlaps(held checkpoint.Held) bool {
	return s.Groups.Shards <= 1 || s.Broadcasts || s.Groups.Overlap(s.Shard, plan.Groups{Replicas: held.Replicas, Shards: held.Shards}, held.Shard)
}
