package flow

import (
	"context"
	"fmt"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Failure is a value that a stage could not handle, and why. The error is text,
// so that a failure can be stored, or sent to another node.
type Failure[T any] struct {
	Value T
	Stage string
	Err   string
}

// tried is what a TryMap emits, before its outputs part.
type tried[T, U any] struct {
	Result  U
	Failure *Failure[T]
}

// TryMap is [Map] with a second stream, of dead letters: the values for which fn
// returned an error or panicked, once any [Retry] has failed too. They do not
// count as failed, and their done functions wait for that stream's sink. Both
// streams must be used.
func TryMap[T, U any](in Stream[T], name string, fn func(context.Context, T) (U, error),
	opts ...Option) (Stream[U], Stream[Failure[T]]) {
	spec := stageSpec{name, graph.Operator, perMessage, opts, fn == nil}
	both := addOperator(in, keying[T]{}, spec, func(*graph.Stage) engine.Handler[T, tried[T, U]] {
		return engine.Handler[T, tried[T, U]]{
			Value: func(t *engine.Train, v T, emit func(tried[T, U])) error {
				result, err := fn(t.Context, v)
				if err == nil {
					emit(tried[T, U]{Result: result})
				}
				return err
			},
			Rescue: func(_ *engine.Train, v T, err error, emit func(tried[T, U])) {
				emit(tried[T, U]{Failure: &Failure[T]{v, name, fmt.Sprint(err)}}) // Sprint survives an Error that panics
			},
		}
	})
	if both.flow == nil {
		return Stream[U]{}, Stream[Failure[T]]{}
	}
	both.stage().Ports = []string{"results", "failures"}
	results := engine.Convert(both.feeds[0], 0, func(v tried[T, U]) (U, bool) { return v.Result, v.Failure == nil })
	failures := engine.Convert(both.feeds[0], 1, func(v tried[T, U]) (failure Failure[T], failed bool) {
		if v.Failure == nil {
			return failure, false
		}
		return *v.Failure, true
	})
	return Stream[U]{origin: both.origin, feeds: []engine.Feed[U]{results}}, Stream[Failure[T]]{origin: both.origin, feeds: []engine.Feed[Failure[T]]{failures}}
}
