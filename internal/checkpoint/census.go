package checkpoint

import (
	"slices"

	"github.com/actord/actord/internal/plan"
)

// A restore checks that each table has as many records as the manifest says. A node of a cluster reads only
// the segments that have its own keys, so for some tables it knows only a part of that number. It counts
// those by key group, and the job's owner adds up what all the nodes have found.

// Census has, for each table that a node has read only in part, the number of records in each key group.
type Census map[uint32][]int64

// unread stands for the number of a group that may have records in a segment which was passed over.
const unread = -1

// newCensus marks the groups that are in segments which the reader's manifest lacks.
func (r *Reader) newCensus() Census {
	census := Census{}
	if r.whole == nil {
		return census
	}
	read := map[File]bool{}
	for _, f := range r.Segments {
		read[f] = true
	}
	for _, holder := range r.whole.Holders {
		if slices.ContainsFunc(r.whole.Segments, func(f File) bool { return holder.Wrote(f) && !read[f] }) {
			for _, held := range holder.Held {
				census.markUnread(held)
			}
		}
	}
	return census
}

func (c Census) markUnread(held Held) {
	if c[held.Table] == nil {
		c[held.Table] = make([]int64, plan.GroupOf(^uint64(0))+1)
	}
	groups := plan.Groups{Replicas: held.Replicas, Shards: held.Shards}
	for group := range c[held.Table] {
		if shard, _ := groups.PlaceGroup(group); shard == held.Shard {
			c[held.Table][group] = unread
		}
	}
}

// Add takes in another node's census of the same checkpoint.
func (c Census) Add(other Census) {
	for table, groups := range other {
		if len(c[table]) != len(groups) {
			c[table] = slices.Clone(groups)
		}
		for group, n := range groups {
			c[table][group] = max(c[table][group], n)
		}
	}
}

// CheckCensus takes that of all the nodes which have restored the checkpoint. It passes over
// a table of which some group has been read by none, since its state is then being dropped.
func (r *Reader) CheckCensus(c Census) error {
	return r.checkCounts(func(table uint32) (n int64, known bool) {
		for _, records := range c[table] {
			n += records
		}
		return n, c[table] != nil && !slices.Contains(c[table], unread)
	})
}

func (r *Reader) checkCounts(found func(table uint32) (n int64, known bool)) error {
	for _, s := range r.Stages {
		for _, t := range s.Tables {
			if n, known := found(t.ID); known && n != t.Records {
				return r.damaged(r.manifest(), "stage %q should have %d %s, and has %d", s.Name, t.Records, t.Name, n)
			}
		}
	}
	return nil
}
