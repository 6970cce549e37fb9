package flow

import (
	"cmp"
	"slices"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

const defaultCapacity = 1024

// traits say which options a stage takes, besides those that all take.
type traits uint32

const (
	queued      traits = 1 << iota // has a queue, or is a source, which feeds some
	served                         // runs on a server
	fallible                       // calls a user's function, whose failure it may skip
	retriable                      // can call that function again
	contextual                     // gives that function a context for each message
	replicable                     // can run as several replicas
	reorderable                    // does not depend on the order of its messages
	stateful                       // keeps a user's state for each key
	delivering                     // is a sink
	idling                         // can be taken for idle: a source, or EventTime
	supervised                     // is a user's actor
	splitting                      // can take a batch apart again
	committing                     // is a CommitTo
	keeping                        // has state of a type that its user chose
	gathering                      // is a Batch
	listing                        // is a log
	expiring                       // can forget a key by event time
	windowing                      // is a Window
	unsaved                        // holds what a checkpoint may be unable to save: a source, or a user's actor
	stamping                       // is an EventTime
	revising                       // emits a Change for each new result

	anyOperator = queued | served | fallible
	// perMessage is an operator that is a user's function of each message.
	perMessage = anyOperator | retriable | contextual | replicable | reorderable
)

// stageSpec is what each function that adds a stage says about it.
type stageSpec struct {
	name    string
	kind    graph.Kind
	traits  traits
	options []Option
	nilFunc bool // the user passed a nil function
}

// addStage adds a stage that has its settings, but no logic yet. It returns nil
// if the input belongs to no flow.
func addStage(in origin, spec stageSpec) *graph.Stage {
	f := in.flow
	if f == nil || f.graph == nil {
		return nil
	}
	stage := &graph.Stage{
		Name: spec.name, Kind: spec.kind, EventTime: in.timing&eventTime != 0, OneByOne: spec.traits&(reorderable|stateful|supervised) == reorderable,
		Labelled: in.labelled, Batched: in.batching == wholeBatches, Independent: spec.traits&(reorderable|supervised) == reorderable,
		Settings: graph.Settings{Capacity: defaultCapacity, Cost: f.graph.Cost, Server: graph.CPU},
	}
	stage.Actors, stage.Commits, stage.RecallFor = spec.traits&supervised != 0, spec.traits&committing != 0, in.longestIdle
	if spec.traits&listing != 0 {
		stage.Replay = graph.ByPosition
	}
	f.graph.Add(stage)
	if spec.kind == graph.Source {
		spec.traits |= idling | unsaved
	}
	if spec.traits&supervised != 0 {
		spec.traits |= unsaved
	}
	if spec.traits&replicable == 0 {
		stage.Parallel = 1
	}
	for _, problem := range in.problems {
		f.graph.Problem(stage, "%s", problem)
	}
	if spec.nilFunc {
		f.graph.Problem(stage, "has a nil function")
	}

	for _, opt := range f.defaults {
		if opt.fits(spec.traits) && (spec.kind != graph.Source || opt.needs&^unsaved == 0) {
			opt.apply(&stage.Settings)
		}
	}
	for _, opt := range in.queueing {
		opt.apply(&stage.Settings)
	}
	for _, opt := range spec.options {
		if problem := opt.check(); problem != "" {
			f.graph.Problem(stage, "has a bad option: %s", problem)
		} else if !opt.fits(spec.traits) {
			f.graph.Problem(stage, "does not take %s, which is for %s", opt.name, opt.meantFor)
		} else {
			opt.apply(&stage.Settings)
		}
	}
	return stage
}

// addOperator adds a stage that has a queue, and returns its output. If it is
// keyed, each replica has its own queue and handler.
func addOperator[T, U any](in Stream[T], keys keying[T], spec stageSpec, newHandler func(*graph.Stage) engine.Handler[T, U]) Stream[U] {
	var stage *graph.Stage
	out := addCode(in, keys, spec, func(*engine.Stage) func() engine.Handler[T, U] {
		return func() engine.Handler[T, U] { return newHandler(stage) }
	})
	if out.flow != nil {
		stage = out.stage()
	}
	return out
}

// addCode is addOperator for a stage whose handlers share something in each job.
func addCode[T, U any](in Stream[T], keys keying[T], spec stageSpec, open func(*engine.Stage) func() engine.Handler[T, U]) Stream[U] {
	stage := addStage(in.origin, spec)
	if stage == nil {
		return Stream[U]{}
	}
	weigh := keys.weighing
	if weigh == nil {
		weigh = weighing[T]
	}
	code := engine.Operator[T, U]{Hash: keys.hash, Open: open}
	stage.MaxBytes, code.Size = weigh(slices.Concat(in.flow.defaults, in.queueing, spec.options))
	stage.Key, stage.Code, stage.OwnQueue = keys.key, code, stage.OwnQueue || code.Size != nil
	for _, opt := range spec.options {
		if _, size := weigh([]Option{opt}); opt.size != nil && opt.problem == "" && size == nil {
			in.flow.graph.Problem(stage, "has %s, but takes other values", opt.name)
		}
	}
	for _, feed := range in.feeds {
		stage.Read(feed.Edge)
	}
	if !slices.ContainsFunc(spec.options, func(opt Option) bool { return opt.onFull }) {
		checkInputsDropAlike(in.flow, stage)
	}
	out := origin{flow: in.flow, timing: in.timing, timeRules: in.timeRules, calls: in.calls, inSequence: in.inSequence && keepsOrder(stage)}
	if out.labelled, out.batching = in.labelled, in.batching; in.batching != 0 && (spec.traits&(splitting|keeping) != 0 || keys.key != nil) {
		out.batching = splitBatches
	}
	out.partitioned = in.partitioned && (in.timing != arrivalTime || spec.traits&reorderable != 0)
	out.idleAfter = cmp.Or(stage.IdleAfter, in.idleAfter)
	if in.calls == batchedCalls && spec.traits&(splitting|stateful) != 0 {
		out.calls = mixedCalls
	}
	return Stream[U]{origin: out, feeds: []engine.Feed[U]{engine.Output[U](stage)}}
}

// checkInputsDropAlike keeps one source's OnFull from dropping the messages of
// other inputs, which share the stage's queue.
func checkInputsDropAlike(f *Flow, stage *graph.Stage) {
	var defaults graph.Settings
	for _, opt := range f.defaults {
		opt.apply(&defaults)
	}
	if defaults.OnFull != graph.Block {
		return
	}
	var dropping, waiting *graph.Stage
	for _, edge := range stage.Inputs {
		if from := edge.From; from.Kind == graph.Source && from.OnFull != graph.Block {
			dropping = from
		} else {
			waiting = from
		}
	}
	if dropping != nil && waiting != nil {
		f.graph.Problem(stage, "has one queue for %q, which drops when it is full, and %q, which waits; "+
			"give this stage an OnFull for both, or %q a stage of its own first", dropping.Name, waiting.Name, dropping.Name)
	}
}

// keepsOrder reports whether all of a stage's output is in the order of its input.
func keepsOrder(stage *graph.Stage) bool {
	alone := stage.Parallel == 1 || (stage.Parallel == 0 && stage.Server == graph.CPU)
	if stage.Unordered && stage.Retries > 0 {
		return false
	}
	return alone || (!stage.Unordered && stage.Key == nil)
}
