package flow

import (
	"context"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Map adds a stage that turns each value into another.
func Map[T, U any](in Stream[T], name string, fn func(context.Context, T) (U, error), opts ...Option) Stream[U] {
	spec := stageSpec{name, graph.Operator, perMessage, opts, fn == nil}
	return addStateless(in, spec, engine.Mapping(fn))
}

// Filter adds a stage that passes on the values that keep is true of.
func Filter[T any](in Stream[T], name string, keep func(T) bool, opts ...Option) Stream[T] {
	spec := stageSpec{name, graph.Operator, perMessage &^ contextual, opts, keep == nil}
	return addStateless(in, spec, engine.Filtering(keep))
}

// FlatMap adds a stage that emits any number of values for each one. Its emit
// waits for room, so memory stays bounded however many that is. Under
// [Retry] they wait in memory until the call has succeeded.
func FlatMap[T, U any](in Stream[T], name string, fn func(ctx context.Context, v T, emit func(U)) error, opts ...Option) Stream[U] {
	spec := stageSpec{name, graph.Operator, perMessage | splitting, opts, fn == nil}
	return addOperator(in, keying[T]{}, spec, func(stage *graph.Stage) engine.Handler[T, U] {
		return engine.Handler[T, U]{
			Value: wholeAttempts(stage, func(t *engine.Train, v T, emit func(U)) error { return fn(t.Context, v, emit) }),
		}
	})
}

// Sink ends a stream. A message is delivered when fn returns nil.
func Sink[T any](in Stream[T], name string, fn func(context.Context, T) error, opts ...Option) {
	spec := stageSpec{name, graph.Sink, perMessage | delivering, opts, fn == nil}
	addStateless(in, spec, engine.Consuming(fn))
}

// Yield lets more urgent work run, and returns when it is the caller's turn
// again. Call it in a function that computes for long, with the context that the
// function was given; with any other it does nothing. When there is no need to
// pause, it costs one reading of the clock.
func Yield(ctx context.Context) { engine.Yield(ctx) }

func addStateless[T, U any](in Stream[T], spec stageSpec, handler engine.Handler[T, U]) Stream[U] {
	return addOperator(in, keying[T]{}, spec, func(*graph.Stage) engine.Handler[T, U] { return handler })
}
