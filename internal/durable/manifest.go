package durable

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/state"
)

// assemble returns the manifest that follows the last, and the size of its new files.
func assemble(last *checkpoint.Manifest, shares []*Saved, began time.Time, cleaner *cleaner) (m *checkpoint.Manifest, written int64) {
	m = &checkpoint.Manifest{
		Flow: last.Flow, Lineage: last.Lineage, Version: checkpoint.Version{Number: last.Number + 1}, At: began,
		LastTable: last.LastTable, Segments: slices.Clone(last.Segments), Holders: slices.Clone(last.Holders),
	}
	var tally state.Tally
	var stages []SavedStage
	var payload int64
	outputs := slices.Clone(last.Outputs)
	for _, share := range shares {
		if f := share.Segment; f.Size > 0 {
			m.Segments = append(m.Segments, f)
			if f.Epoch > 0 && !slices.ContainsFunc(m.Holders, func(h checkpoint.Holder) bool { return h.Wrote(f) }) {
				m.Holders = append(m.Holders, checkpoint.Holder{Epoch: f.Epoch, Writer: f.Writer, Held: share.Held})
			}
		}
		tally.Add(share.Tally)
		stages, outputs = append(stages, share.Stages...), append(outputs, share.Output)
		payload, written = payload+share.Segment.Payload, written+share.Segment.Size+share.Output.Size
	}
	m.Stages = mergeStages(stages)
	for _, s := range m.Stages {
		for _, t := range s.Tables {
			m.LastTable = max(m.LastTable, t.ID)
		}
	}
	m.Outputs = uncommitted(outputs, m.Stages)
	cleaner.took(m, tally, payload)
	m.Holders = slices.DeleteFunc(m.Holders, func(h checkpoint.Holder) bool { return !slices.ContainsFunc(m.Segments, h.Wrote) })
	return m, written
}

// mergeStages makes one of all the shards of each.
func mergeStages(shards []SavedStage) (stages []checkpoint.Stage) {
	slices.SortStableFunc(shards, func(a, b SavedStage) int { return a.Index - b.Index })
	for i, shard := range shards {
		if i == 0 || shard.Index != shards[i-1].Index {
			stages = append(stages, shard.Stage)
			continue
		}
		s := &stages[len(stages)-1]
		if shard.Dealt { // each reader has a time of its own, and after a restore any may have the slowest partition
			s.Watermark = min(s.Watermark, shard.Watermark)
		} else {
			s.Watermark = max(s.Watermark, shard.Watermark)
		}
		for k, t := range shard.Tables {
			s.Tables[k].Records += t.Records
			s.Tables[k].Bytes += t.Bytes
		}
	}
	// A replica's time stands still behind its waiting messages. By another's, they would be late once restored.
	hasRecords := map[string]bool{}
	for _, s := range stages {
		hasRecords[s.Name] = slices.ContainsFunc(s.Tables, func(t checkpoint.Table) bool { return t.Records > 0 })
	}
	for _, shard := range shards {
		if hasRecords[shard.Name+waitingSuffix] {
			s := &stages[slices.IndexFunc(stages, func(s checkpoint.Stage) bool { return s.Name == shard.Name })]
			s.Watermark = min(s.Watermark, shard.Slowest)
		}
	}
	return stages
}

// uncommitted returns the files that hold values which have yet to be committed, with the tables of those.
func uncommitted(outputs []checkpoint.Output, stages []checkpoint.Stage) (left []checkpoint.Output) {
	for _, o := range outputs {
		o.Tables = slices.DeleteFunc(slices.Clone(o.Tables), func(id uint32) bool {
			return !slices.ContainsFunc(stages, func(s checkpoint.Stage) bool {
				return s.Committed != nil && s.Committed.Number < o.Number && s.Awaits(checkpoint.Output{Tables: []uint32{id}})
			})
		})
		if len(o.Tables) > 0 {
			left = append(left, o)
		}
	}
	return left
}

// isAlike reports whether a manifest that has no new file says nothing that the last does not.
func isAlike(m, last *checkpoint.Manifest) bool {
	return len(m.Segments) == len(last.Segments) &&
		slices.EqualFunc(m.Outputs, last.Outputs, func(a, b checkpoint.Output) bool { return slices.Equal(a.Tables, b.Tables) }) &&
		slices.EqualFunc(m.Stages, last.Stages, func(a, b checkpoint.Stage) bool {
			return a.Name == b.Name && slices.EqualFunc(a.Tables, b.Tables, func(a, b checkpoint.Table) bool { return a.ID == b.ID })
		})
}
