package graph

import (
	"cmp"
	"time"
)

// DropReason says why a message was dropped. As an error, a handler returns it
// to have its message counted so.
type DropReason uint8

// The reasons to drop a message.
const (
	Overflowed DropReason = iota // its queue was full
	Shed                         // its source was over its limit
	Late                         // its window had closed
	Cancelled                    // its job ended first
	DropReasons
)

func (r DropReason) Error() string {
	return [...]string{"overflow", "shed", "late", "cancelled"}[r]
}

// Counts are the accounts of a stage. They only grow.
type Counts struct {
	In      int64 // at a source, what it emitted
	Done    int64
	Failed  int64
	Dropped [DropReasons]int64
	Out     int64 // messages passed on, summed over its edges
	// HeldBack counts the times that a source waited for room.
	HeldBack int64
	// Service and Wait are totals over Served messages.
	Served        int64
	Service, Wait time.Duration
}

// AllDropped sums the drops over their reasons.
func (c Counts) AllDropped() (n int64) {
	for _, dropped := range c.Dropped {
		n += dropped
	}
	return n
}

// Add adds the accounts of another replica.
func (c *Counts) Add(other Counts) {
	c.In += other.In
	c.Done += other.Done
	c.Failed += other.Failed
	for reason, dropped := range other.Dropped {
		c.Dropped[reason] += dropped
	}
	c.Out += other.Out
	c.HeldBack += other.HeldBack
	c.Served += other.Served
	c.Service += other.Service
	c.Wait += other.Wait
}

// StageStats is the state of one stage on one node. It is plain data.
type StageStats struct {
	Name     string
	Kind     Kind
	Node     string
	Server   string   // empty at a first stage
	Inputs   []string // the stage above each edge
	Replicas int
	Capacity int // summed over its queues
	Counts
	// Waiting counts the messages queued or being handled. It is measured, not
	// derived, so In = Done + Failed + Dropped + Waiting is a check.
	Waiting   int64
	Outcome   Outcome
	LastError string
	// Link is the delay between nodes, where a stage stands for an outlet.
	Link time.Duration
}

// Merge adds the figures of other replicas of the stage.
func (s *StageStats) Merge(other StageStats) {
	s.Add(other.Counts)
	s.Outcome.Add(other.Outcome)
	s.Replicas += other.Replicas
	s.Capacity += other.Capacity
	s.Waiting += other.Waiting
	s.LastError = cmp.Or(other.LastError, s.LastError)
}

// JobStats is the state of one job on one node. It is plain data.
type JobStats struct {
	ID     string
	Name   string
	Stages []StageStats // in the order of the graph's
	// Losses says, in sentences, what went with nodes that died or left.
	Losses []string
}

// ServerStats is the state of one server. It is plain data.
type ServerStats struct {
	Name    string
	Node    string
	Workers int
	Busy    time.Duration      // summed over its workers
	Shares  map[string]float64 // by flow
}
