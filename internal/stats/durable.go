package stats

import "time"

// Checkpoint is the state of a durable job's checkpoints. It is plain data, and runtime.CheckpointReport says what its fields are.
type Checkpoint struct {
	Number           uint64
	At               time.Time
	Age, Took        time.Duration
	Written, Stored  int64
	Records, Pending int64
	Restoring        bool
	Restored         float64
	WaitingFor, Err  string
	Restarts         int
}

// Partition is the state of one partition of a log. It is plain data, and runtime.PartitionReport says what its fields are.
type Partition struct {
	Stage, Name, State string
	Lag                int64
	Latest             time.Time
}
