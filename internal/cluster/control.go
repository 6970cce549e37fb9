package cluster

import (
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/stats"
)

// A control is a message between two nodes that is not data. One of its fields is set, or Assignment and Start.
type control struct {
	Status     *placement.Status
	Post       *post
	Bye        bool // the sender has stopped, and this was its last
	Assignment *placement.Assignment
	Start      *start
	Report     *report
	Edges      *edgeNews
	Durable    *durableNews
	Query      *query
}

// A post replaces what its sender last said on a topic.
type post struct {
	Topic string
	Data  []byte
}

// start gives a part to a node. The message's stamp is when State was saved.
type start struct {
	Part  int
	State []byte // nil to start afresh
	// Again says that the part has run before, so its sources are over.
	Again bool
}

// A report is a host's word on a part. The message's stamp is when State was saved.
type report struct {
	Job uint64
	placement.Report
	Figures *figures
	Servers []stats.Server
}

// figures are the statistics of one run of a part.
type figures struct {
	Stages []stats.Stage
	// Crossing is, by stage, the records sent towards it less those that arrived.
	Crossing map[string]int64
	// Held is, by stage, the records for it that wait on the nodes that are sending them.
	Held       map[string]int64
	Partitions []stats.Partition
	Troubles   []string // each names its node
}

// edgeNews passes between the two ends of routes, beside their records.
type edgeNews struct {
	Job      uint64
	Feedback map[int][]path    // upstream
	Busy     map[int]bool      // downstream: the input is not idle
	Gone     map[int][2]uint64 // downstream: a farCaller that has cancelled
}

// durableNews passes between the owner of a durable job and its shares. One of the fields after Job is set.
type durableNews struct {
	Job uint64
	// To a share.
	Order   *durable.Order
	Slowest map[string]int64 // the least of all the shares'
	// To the owner.
	News   []byte // a durable.News as JSON, in which its schemas are stored too
	State  *shareState
	Census *checkpoint.Census // once, before it answers that it has started
}

// shareState is sent whenever it has changed.
type shareState struct {
	Checkpoint stats.Checkpoint
	Stalled    string
	Slowest    map[string]int64 // as partition.Set has it
}

// stamped is a message with the time that its sender gave it, on this node's clock.
type stamped struct {
	control
	stamp time.Duration
}
