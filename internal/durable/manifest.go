package durable

import (
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/state"
)

// assemble returns the manifest that follows the last, and the size of its new files.
func assemble(last *checkpoint.Manifest, shares []*Saved, began time.Time, cleaner *cleaner) (m *checkpoint.Manifest, written int64, err error) {
	m = &checkpoint.Manifest{
		Flow: last.Flow, Lineage: last.Lineage, Version: checkpoint.Version{Number: last.Number + 1}, At: began,
		LastTable: last.LastTable, Segments: slices.Clone(last.Segments), Holders: slices.Clone(last.Holders),
	}
	var tally state.Tally
	var stages []SavedStage
	var payload int64
	outputs := slices.Clone(last.Outputs)
	pending := map[Pending]bool{}
	for _, share := range shares {
		if f := share.Segment; f.Size > 0 {
			m.Segments = append(m.Segments, f)
			if f.Epoch > 0 && !slices.ContainsFunc(m.Holders, func(h checkpoint.Holder) bool { return h.Wrote(f) }) {
				m.Holders = append(m.Holders, checkpoint.Holder{Epoch: f.Epoch, Writer: f.Writer, Held: share.Held})
			}
		}
		tally.Add(share.Tally)
		stages = append(stages, share.Stages...)
		payload += share.Segment.Payload
		written += share.Segment.Size
		for _, o := range append(slices.Clone(share.Parts), share.Output) {
			outputs = append(outputs, o)
			written += o.Size
		}
		for _, p := range share.Pending {
			pending[p] = true
		}
	}
	if m.Stages, err = mergeStages(stages); err != nil {
		return m, 0, err
	}
	for _, s := range m.Stages {
		for _, t := range s.Tables {
			m.LastTable = max(m.LastTable, t.ID)
		}
	}
	m.Outputs = uncommitted(outputs, pending)
	cleaner.took(m, tally, payload)
	m.Holders = slices.DeleteFunc(m.Holders, func(h checkpoint.Holder) bool { return !slices.ContainsFunc(m.Segments, h.Wrote) })
	return m, written, nil
}

// mergeStages makes one of all the shards of each.
func mergeStages(shards []SavedStage) (stages []checkpoint.Stage, _ error) {
	slices.SortStableFunc(shards, func(a, b SavedStage) int { return a.Index - b.Index })
	for i, shard := range shards {
		if i == 0 || shard.Index != shards[i-1].Index {
			stages = append(stages, shard.Stage)
			continue
		}
		s := &stages[len(stages)-1]
		if s.Kind != shard.Kind || !sameTables(*s, shard.Stage) {
			return nil, fmt.Errorf("the nodes that run stage %q disagree on what it keeps (%s, and %s); give them all the same version of the flow",
				s.Name, s.Kind, shard.Kind)
		}
		s.Flushed = s.Flushed || shard.Flushed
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
	return stages, nil
}

// lastCommit returns a sink's last marker, less its lineage. Older manifests have more of the file than that.
func lastCommit(s checkpoint.Stage) Marker {
	if s.Committed == nil {
		return Marker{}
	}
	return Marker{Checkpoint: s.Committed.Number, Checksum: s.Committed.Checksum}
}

func sameTables(a, b checkpoint.Stage) bool {
	return slices.EqualFunc(a.Tables, b.Tables, func(a, b checkpoint.Table) bool { return a.ID == b.ID })
}

// uncommitted returns the files that hold values which have yet to be committed, with the tables of those.
func uncommitted(outputs []checkpoint.Output, pending map[Pending]bool) (left []checkpoint.Output) {
	for _, o := range outputs {
		o.Tables = slices.DeleteFunc(slices.Clone(o.Tables), func(id uint32) bool { return !pending[Pending{o.File, id}] })
		if len(o.Tables) > 0 {
			left = append(left, o)
		}
	}
	return left
}

// isAlike reports whether a manifest that has no new file says nothing that the last does not. A watermark that has
// only risen is not worth a checkpoint. One that has been taken back is, since the stored one would mislead the next run.
func isAlike(m, last *checkpoint.Manifest) bool {
	return len(m.Segments) == len(last.Segments) &&
		slices.EqualFunc(m.Outputs, last.Outputs, func(a, b checkpoint.Output) bool { return slices.Equal(a.Tables, b.Tables) }) &&
		slices.EqualFunc(m.Stages, last.Stages, func(a, b checkpoint.Stage) bool {
			return a.Name == b.Name && a.Flushed == b.Flushed && a.Watermark >= b.Watermark && sameTables(a, b) &&
				lastCommit(a) == lastCommit(b) && a.AsSink() == b.AsSink()
		})
}
