package graph

import (
	"context"
	"fmt"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

// CPU names the server on which a stage runs unless it names another.
const CPU = "cpu"

// Graph describes a flow. It holds no state, so it can be deployed many times.
type Graph struct {
	Name      string
	Cost      qos.Func
	Share     float64
	Sheddable bool
	Spread    bool
	Stages    []*Stage // each after all its inputs

	problems []error
}

// Kind is the part that a stage plays.
type Kind uint8

// Inlets and outlets stand where an edge has been cut between nodes. They are
// sources and sinks, except that messages are neither born nor delivered there.
const (
	Source Kind = iota
	Operator
	Sink
	Inlet
	Outlet
)

func (k Kind) String() string {
	return [...]string{"source", "operator", "sink", "inlet", "outlet"}[k]
}

// First reports whether a stage of this kind has no input, and so no queue.
func (k Kind) First() bool { return k == Source || k == Inlet }

// Last reports whether a stage of this kind has no output.
func (k Kind) Last() bool { return k == Sink || k == Outlet }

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
	Parallel  int // 0: one on the CPU, and on a named server its workers
	Unordered bool
	Capacity  int
	OnFull    Overflow
	Skip      bool // a failure costs its message, not the job
	Retries   int
	Backoff   time.Duration
	Timeout   time.Duration
	StateTTL  time.Duration
	IdleAfter time.Duration
	Cost      qos.Func
	Server    string
	Nodes     []string
}

// Stage is one vertex of a graph.
type Stage struct {
	Name string
	Kind Kind
	Settings
	Inputs []Edge
	// Ports names its outputs if it has several, each of which must be used.
	Ports []string
	// EventTime says that its input carries watermarks, and so is never reordered.
	EventTime bool
	// WakesAtStart gives it an empty train when the job starts, to set a timer.
	WakesAtStart bool

	// Payload and NewReplica are set on a stage that has a queue.
	Payload    Payload
	NewReplica func() Replica

	// NewProducer is set on a first stage. It is given a put function for each
	// edge out, and returns the function to run.
	NewProducer func(intake Intake, out *Outbox, puts []any) func(context.Context) error
	// EndsItself says that a source takes values that it cannot give back, so
	// draining waits for it to return instead of refusing what it emits.
	EndsItself bool

	// Below, on an outlet, returns the latest feedback from beyond it.
	Below func() feedback.Report
	// Above, on an inlet, is given each report of the stages below it. It must not block.
	Above func(feedback.Report)
}

// Problem records what is wrong with the flow, or with one stage of it, for
// Check to report.
func (g *Graph) Problem(stage *Stage, format string, args ...any) {
	g.problems = append(g.problems, g.errorf(stage, format, args...))
}

func (g *Graph) errorf(stage *Stage, format string, args ...any) error {
	if stage == nil {
		return fmt.Errorf("flow %q "+format, append([]any{g.Name}, args...)...)
	}
	return fmt.Errorf("flow %q: stage %q "+format, append([]any{g.Name, stage.Name}, args...)...)
}

// Holder is embedded in flow.Flow, which lets [Of] reach the graph without
// package flow exporting it.
type Holder struct{ graph *Graph }

// Hold wraps g.
func Hold(g *Graph) Holder { return Holder{g} }

func (h Holder) held() *Graph { return h.graph }

// Of returns the graph of a flow, or nil if flow.New did not make it.
func Of(flow interface{ held() *Graph }) *Graph { return flow.held() }
