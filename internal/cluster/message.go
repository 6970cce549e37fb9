package cluster

import (
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/graph"
)

// A message is control between two nodes. One of its fields is set, or Plan and Start.
type message struct {
	Status *status
	Post   *post
	Bye    bool // the sender has stopped, and this was its last
	Plan   *plan
	Start  *start
	Report *report
	Edges  *edgeNews
}

// status is what each node tells all others, whenever it changes.
type status struct {
	Flows   map[string]string // the fingerprint of each registered flow
	Leaving bool
	Workers int
	Load    float64 // the busy fraction of its CPU workers
}

// A post replaces what its sender last said on a topic.
type post struct {
	Topic string
	Data  []byte
}

// A plan is the owner's word on where each part of a job is.
type plan struct {
	Job         uint64
	ID          string // the job's, in reports
	Flow        string
	Fingerprint string
	Cut         cut
	Places      []place
	Draining    bool
	Over        bool // stop and free everything
}

type place struct {
	Host uuid.UUID // zero while the part has none
	// Generation counts the times that the part has been given to a node.
	Generation uint32
	Suspend    bool
	// Gone says that the part will never take or send anything again.
	Gone bool
}

// start gives a part to a node. The message's stamp is when State was saved.
type start struct {
	Part  int
	State []byte // nil to start afresh
	// Again says that the part has run before, so its sources are over.
	Again bool
}

type event uint8

const (
	progressed event = iota
	started
	refused  // the node cannot run the part
	declined // the node is leaving
	failed   // the job must stop
	faltered // a source failed, and the job must drain
	finished
	suspended
	stopped // because the job was over
)

// A report is a host's word on a part. The message's stamp is when State was saved.
type report struct {
	Job        uint64
	Part       int
	Generation uint32
	Event      event
	Error      string
	Figures    *figures
	Servers    *Servers
	State      []byte

	err error `cbor:"-"` // Error itself, if the host is the owner
}

// Servers are the figures of a node's servers.
type Servers struct {
	Stats   []graph.ServerStats
	Elapsed time.Duration
}

// figures are the statistics of one run of a part.
type figures struct {
	Stages []graph.StageStats
	// Crossing is, by stage, the records sent towards it less those that arrived.
	Crossing map[string]int64
}

// edgeNews passes between the two ends of routes, beside their records.
type edgeNews struct {
	Job      uint64
	Feedback map[int][]path // upstream
	Busy     map[int]bool   // downstream: the input is not idle
}

// A path is a feedback.Path less its cost function, which every node has.
type path struct {
	Sink   string
	Stages []feedback.Stage
}

// stamped is a message with the time that its sender gave it, on this node's clock.
type stamped struct {
	message
	stamp time.Duration
}
