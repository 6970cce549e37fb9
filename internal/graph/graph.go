package graph

import (
	"fmt"
	"reflect"
	"slices"
	"time"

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
	// CallerContext and DropExpired are the options of those names.
	CallerContext, DropExpired bool
	Classes                    []Class     // a label counts them from 1
	Durable                    *Durability // nil unless it is
	Stages                     []*Stage    // each after all its inputs

	// Whole is set in a part of a flow that runs on several nodes.
	Whole *Graph
	// TakeOver is set where its owner is elected. It is how long a node may be silent before another takes its place.
	TakeOver time.Duration

	names    map[string]bool
	problems []error
}

// Class is a kind of message that has a cost of its own.
type Class struct {
	Name string
	Cost qos.Func
}

// ClassName returns "" for the messages that have none.
func (g *Graph) ClassName(class int) string {
	if class == 0 {
		return ""
	}
	return g.Classes[class-1].Name
}

// ClassNamed returns 0 if there is none of that name.
func (g *Graph) ClassNamed(name string) uint8 {
	return uint8(1 + slices.IndexFunc(g.Classes, func(c Class) bool { return c.Name == name }))
}

// ClassCosts returns the costs of the classes that can reach a stage: all, or none.
func (g *Graph) ClassCosts(at *Stage) (costs []qos.Func) {
	for i := 0; at.Labelled && i < len(g.Classes); i++ {
		costs = append(costs, g.Classes[i].Cost)
	}
	return costs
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

// Stage is one vertex of a graph.
type Stage struct {
	Name string
	Kind Kind
	Settings
	Recovery
	KeyOrder
	Inputs []Edge
	// Ports names its outputs if it has several, each of which must be used.
	Ports []string
	// EventTime says that its input carries watermarks, and so is never reordered.
	EventTime bool
	// KeepsTime says that it holds values until time has passed them.
	KeepsTime bool
	// ByArrival says that it goes by when its messages were queued.
	ByArrival bool
	// WakesAtStart gives it an empty train when the job starts, to set a timer.
	WakesAtStart bool

	// EndsItself says that a source takes values that it cannot give back, so
	// draining waits for it to return instead of refusing what it emits.
	EndsItself bool
	// Called says that other flows may feed a source, so it is the last to close.
	Called bool
	// Log says that a source reads a log.
	Log bool
	// Beside is a log that the stage must run with, since it carries or reads its partitions.
	Beside *Stage
	// OneByOne says that it handles each message by itself, so that a copy may run beside each reader of a log.
	OneByOne bool

	// Labelled says that its input has classes or tenants.
	Labelled bool
	// InOrder says that it is, or feeds, an EventTime, to which a message that had been overtaken would seem late.
	InOrder bool
	// Independent says that it is a function of each message, and keeps no time, so that one may wait while others go on.
	Independent bool
	// Answers says that a service's reply is below it.
	Answers bool
	// Batched says that each message is still the whole batch whose births its label has.
	Batched bool
	// Broadcasts says that it keeps some state of which each replica needs all.
	Broadcasts bool
	// Topic names the stream that a sink publishes, or that a source subscribes to.
	Topic string

	Code Code
	// Key is the type of its keys, if each replica has some to itself.
	Key reflect.Type
	// Readers are the stages that it feeds, once for each edge. They are those of the
	// flow as its user wrote it, even where this stage is in a part cut from that.
	Readers []*Stage
	// Shard, of Shards, is the share of its replicas that a part has. Both are 0 for all.
	Shard, Shards int
	// Dealt says that a part has all its replicas, and a share of the partitions of the logs.
	// BelowDealt says that its input has come through several such parts.
	Dealt, BelowDealt bool
}

// Code is what a stage does. Only the engine can run it.
type Code interface {
	// Takes returns the type of the stage's input, and Keeps those in its saved state. Either may be nil.
	Takes() reflect.Type
	Keeps() []reflect.Type
}

// Edge joins one output of a stage to the stage that lists it among its inputs.
type Edge struct {
	From *Stage
	Port int
	// Adapt turns a function that takes the lower stage's input into one that
	// takes the upper stage's output. It is nil if they are of one type.
	// Before it calls that function, it writes in mark what it sets of the value's label.
	Adapt func(put any, mark *Mark) any
	// SetsClass and SetsTenant say which that is.
	SetsClass, SetsTenant bool
}

// LatePort is the port of the values that a stage which keeps time has found late. They are of its input's type.
const LatePort = -1

// Mark is the class and the tenant that an edge gives to a value.
type Mark struct {
	Class  uint8
	Tenant string
}

// Relabels reports whether the edge changes its messages' labels.
func (e Edge) Relabels() bool { return e.SetsClass || e.SetsTenant }

// Add adds a stage below those that there are.
func (g *Graph) Add(stage *Stage) {
	if g.names == nil {
		g.names = map[string]bool{}
	}
	g.Stages, g.names[stage.Name] = append(g.Stages, stage), true
}

// Has reports whether a stage of that name has been added.
func (g *Graph) Has(name string) bool { return g.names[name] }

// Read makes an edge one of the stage's inputs.
func (s *Stage) Read(edge Edge) {
	s.Inputs, edge.From.Readers = append(s.Inputs, edge), append(edge.From.Readers, s)
	s.followKeys(edge.From)
}

// Below yields, once each, the stages that messages can reach from this one.
func (s *Stage) Below(yield func(*Stage) bool) {
	seen := map[*Stage]bool{}
	for pending := []*Stage{s}; len(pending) > 0; pending = pending[1:] {
		for _, reader := range pending[0].Readers {
			if seen[reader] {
				continue
			}
			if seen[reader], pending = true, append(pending, reader); !yield(reader) {
				return
			}
		}
	}
}

// AndAbove yields, once each, the stage and all from which messages can reach it.
func (s *Stage) AndAbove(yield func(*Stage) bool) {
	seen := map[*Stage]bool{s: true}
	for pending := []*Stage{s}; len(pending) > 0 && yield(pending[0]); pending = pending[1:] {
		for _, edge := range pending[0].Inputs {
			if !seen[edge.From] {
				seen[edge.From], pending = true, append(pending, edge.From)
			}
		}
	}
}

// FollowsLog reports whether the stage is a log, or is below one. It is asked of a stage of the whole flow.
func (s *Stage) FollowsLog() bool {
	for above := range s.AndAbove {
		if above.Log {
			return true
		}
	}
	return false
}

// ByClass reports whether the stage's classes and tenants may overtake each other.
func (s *Stage) ByClass() bool { return s.Labelled && !s.InOrder }

// SetsAside reports whether messages may leave a train of the stage's, and wait for a replica anew.
// Later results of their keys would pass them, so a stage that keeps that order sets none aside.
func (s *Stage) SetsAside() bool {
	return s.Independent && !s.InOrder && !s.InKeyOrder && (s.Unordered || s.Labelled)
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

// SubscribersFirst orders flows to be deployed, so that none misses what another publishes. Any may be nil or zero.
func SubscribersFirst[F interface {
	comparable
	held() *Graph
}](flows []F) []F {
	rank := func(f F) int {
		if f != *new(F) && Of(f) != nil && slices.ContainsFunc(Of(f).Stages, func(s *Stage) bool { return s.Kind == Source && s.Topic != "" }) {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(flows), func(a, b F) int { return rank(a) - rank(b) })
}
