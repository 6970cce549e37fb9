package graph

import (
	"cmp"
	"reflect"
	"time"

	"github.com/actord/actord/qos"
)

// Overflow is what a full queue does.
type Overflow uint8

// The ways to overflow.
const (
	Block Overflow = iota
	DropOldest
	DropNewest
)

// Settings are the resolved options of a stage.
type Settings struct {
	Storage
	Parallel  int // 0: one on the CPU, and on a named server its workers
	Unordered bool
	Capacity  int
	OnFull    Overflow
	MaxBytes  int64 // of a queue; 0 for any number
	// OwnQueue says that its user has set what its queue holds, or where it runs, so it is never fused with the stage above.
	OwnQueue   bool
	Skip       bool // a failure costs its message, not the job
	Retries    int
	Backoff    time.Duration
	MaxBackoff time.Duration // 0 if it does not grow
	InTime     bool          // a batch leaves before its values would be late
	Timeout    time.Duration
	StateTTL   time.Duration
	EventTTL   time.Duration
	Expiry     Expiry // what becomes of a key's result when a TTL forgets the key
	Queryable  bool
	IdleAfter  time.Duration
	Cost       qos.Func
	Server     string
	Nodes      []string
	Migrations []Migration
	AtOnce     bool // a committing sink does not wait for checkpoints
	Divisible  bool // a log's partitions may be dealt over nodes
	Resumes    bool // a log goes on from positions that it keeps itself, if the flow is not durable

	// These are the options of the same names. A MaxAhead of 0 is the default.
	AllowRestartLoss, AdvanceWhenIdle bool
	MaxAhead                          time.Duration
}

// Durability is how a flow's checkpoints are taken.
type Durability struct {
	Identity
	Interval time.Duration // 0 for the default
	// Forget names the stages whose state may be dropped if it is of no use.
	Forget []string
	// KeepOpen says that the end of input is a pause, and flushes nothing.
	KeepOpen bool
}

// StoredName returns the name under which the flow's state and its sinks' markers are kept.
func (g *Graph) StoredName() string {
	if g.Durable == nil {
		return g.Name
	}
	return cmp.Or(g.Durable.StoredAs, g.Name)
}

// Migration turns state of one type into another. Convert takes a pointer to each.
type Migration struct {
	From, To reflect.Type
	Convert  func(from, to any) error
}
