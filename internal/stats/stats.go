package stats

import (
	"cmp"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/model/fair"
)

// Counts are the accounts of a stage. They only grow.
type Counts struct {
	In      int64 // at a source, what it emitted
	Done    int64
	Failed  int64
	Dropped [message.DropReasons]int64
	Out     int64 // messages passed on, summed over its edges
	// HeldBack counts the times that a source waited for room.
	HeldBack int64
	// Service and Wait are totals over Served messages.
	Served        int64
	Service, Wait time.Duration
	// Blocked is the part of Service that took no worker, since a spare had been given it.
	Blocked time.Duration
	// Hottest is the part of Served that went to the busiest replica, if each has its own queue.
	Hottest int64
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
	c.Blocked += other.Blocked
	c.Hottest += other.Hottest
}

// Stage is the state of one stage on one node. It is plain data.
type Stage struct {
	Name     string
	Kind     graph.Kind
	Node     string
	Server   string   // empty at a first stage
	Inputs   []string // the stage above each edge
	Replicas int
	Capacity int // summed over its queues
	Counts
	// Waiting counts the messages queued or being handled. It is measured, not
	// derived, so In = Done + Failed + Dropped + Waiting is a check.
	Waiting int64
	// LongestWait is how long the oldest of those has been queued, and LongestCall how long the oldest call has been running.
	LongestWait, LongestCall time.Duration
	Services                 Coarse // empty unless histograms were asked for
	Stalled                  bool   // it is a source that is waiting for room
	Outcome                  Outcome
	LastError                string
	// Classes splits the figures by class. It has at least one, at a stage that has been measured.
	Classes []Class
	// Tenants are the heaviest, at a stage where messages are given tenants.
	Tenants []fair.Count
	// Awaits names the nodes without which it cannot go on.
	Awaits []string
	// Link is the delay between nodes, where a stage stands for an outlet.
	Link time.Duration
}

// Merge adds the figures of other replicas of the stage.
func (s *Stage) Merge(other Stage) {
	s.Add(other.Counts)
	s.Outcome.Add(other.Outcome)
	s.Classes, s.Tenants = AddClasses(s.Classes, other.Classes), fair.Top(slices.Concat(s.Tenants, other.Tenants))
	s.Replicas += other.Replicas
	s.Capacity += other.Capacity
	s.Waiting += other.Waiting
	s.LongestWait, s.LongestCall = max(s.LongestWait, other.LongestWait), max(s.LongestCall, other.LongestCall)
	s.Services = s.Services.Plus(other.Services, 1)
	s.Stalled = s.Stalled || other.Stalled
	s.LastError = cmp.Or(other.LastError, s.LastError)
}

// Vacate is for a stage that no longer runs.
func (s *Stage) Vacate() {
	s.Waiting, s.LongestWait, s.LongestCall, s.Stalled = 0, 0, 0, false
	s.Classes = slices.Clone(s.Classes) // reports share them
	for class := range s.Classes {
		s.Classes[class].Waiting = 0
	}
}

// Job is the state of one job on one node. It is plain data.
type Job struct {
	ID     string
	Name   string
	Stages []Stage // in the order of the graph's
	// Losses says, in sentences, what went with nodes that died or left.
	Losses     []string
	Checkpoint *Checkpoint // nil unless it is durable
	Partitions []Partition
	// Owner is the node that was elected to run it, if it has one. Stalled says what it is waiting for, if that is a node or a server.
	Owner, Stalled string
	// Troubles has a line for each thing that it is retrying, waiting for or dropping.
	Troubles []string
}

// Server is the state of one server. It is plain data.
type Server struct {
	Name    string
	Node    string
	Workers int
	Rate    float64 // its limit on calls a second, or 0
	// Busy is the time that its workers have spent in functions, and Available all that they have had.
	Busy, Available time.Duration
	Shares          map[string]float64 // by flow
}
