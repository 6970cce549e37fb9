package durable

import (
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/state"
)

// Order is what a coordinator tells all shares. They hear each, in sequence.
type Order struct {
	// Hold says, in every order, whether the sources are to wait.
	Hold bool
	// Take is the number of a checkpoint to save for, or 0.
	Take    uint64
	At      time.Time
	Rewrite state.Rewrite
	// Current says that the checkpoint last taken is, or that it had nothing new.
	Current bool
	// Close lets the job end.
	Close bool
}

// News is what a share tells its coordinator.
type News struct {
	Condition
	// Work says that there is something to save, and Urgent that it is not to wait for the interval.
	Work, Urgent bool
	Saved        *Saved
}

// Condition is in all news.
type Condition struct {
	Checked   bool // the marker of each destination has been seen to fit, or is not to be waited for
	Full      bool // a sink has too much to commit
	Committed bool // no sink has anything that was cut
	Finished  bool // every stage has seen the end of its input, or of a drain
}

// Saved is a share's part of a checkpoint.
type Saved struct {
	Segment checkpoint.File
	// Parts and then Output are the files of output that are new, in the order in which they are to be committed.
	Parts  []checkpoint.Output
	Output checkpoint.Output
	// Pending is all that the share's sinks have yet to commit, in those files and in older ones.
	Pending []Pending
	Held    []checkpoint.Held
	Stages  []SavedStage
	Tally   state.Tally
	// Common is the records of stages that are dealt. Every node needs them all, so the coordinator writes them, to one file.
	Common []Block
}

// Pending is the values of one table in one file of output.
type Pending struct {
	File  checkpoint.File
	Table uint32
}

// SavedStage is as much of a stage as one part has.
type SavedStage struct {
	checkpoint.Stage
	Index int // in the whole flow
	Dealt bool
	// Slowest is the least of its replicas' watermarks.
	Slowest int64
}

// Block is some records of one table.
type Block struct {
	Table   uint32
	Records []byte
}
