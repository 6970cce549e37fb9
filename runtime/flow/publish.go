package flow

import (
	"fmt"
	"slices"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Published names a stream that other flows can subscribe to. It keeps nothing of a run.
type Published[T any] struct {
	stage  *graph.Stage
	timing timing
	rules  timeRules
}

// Publish ends a stream in a sink that gives each value to the jobs that [Subscribe] to it at that moment. The stages
// above run once, however many those are, and serve the sum of their costs and the flow's own.
// Subscribers share the values, and must not change them.
//
// In a flow that is not [Durable], a [Resumer]'s positions wait for the subscribers that do not drop. A done function or a checkpoint does not.
func Publish[T any](in Stream[T], name string, opts ...Option) Published[T] {
	spec := stageSpec{name: name, kind: graph.Sink, traits: queued | delivering, options: opts}
	out := addCode(in, keying[T]{}, spec, func(running *engine.Stage) func() engine.Handler[T, struct{}] {
		return func() engine.Handler[T, struct{}] { return engine.Publishing[T](running) }
	})
	if out.flow == nil {
		return Published[T]{}
	}
	out.stage().Topic = fmt.Sprintf("%q of flow %q", name, in.flow.Name())
	return Published[T]{out.stage(), in.timing, in.timeRules}
}

// Subscribe adds a source of what a job of another flow publishes, with its births, event times, watermarks and traces.
// Either may be deployed first. The source ends when that job's stream does, and waits for the next if the job is cancelled or fails.
//
// By default a subscriber whose queue is full holds the publisher back. With OnFull(DropOldest) it loses
// its oldest values instead, counted, and delays nobody.
//
// The source runs where the stream is published: on the nodes that Publish was given with [On], or else on the
// node that deploys it. If the publisher is deployed on another, name that with On. A [Durable] flow cannot subscribe.
func Subscribe[T any](f *Flow, name string, to Published[T], opts ...Option) Stream[T] {
	out := addSource[T](f, stageSpec{name: name, options: opts}, false, nil)
	if out.flow == nil {
		return out
	}
	stage := out.stage()
	if to.stage == nil {
		out.problem("subscribes to a zero Published; take one from flow.Publish")
		return out
	} else if slices.Contains(f.graph.Stages, to.stage) {
		out.problem("subscribes to its own flow; read the stream that is published instead")
	}
	if stage.Nodes == nil {
		stage.Nodes = to.stage.Nodes
	}
	stage.Code, stage.Topic, stage.Called, out.timing = engine.Producer[T](engine.Subscribed[T]), to.stage.Topic, true, to.timing
	out.timeRules = out.with(to.rules)
	return out
}
