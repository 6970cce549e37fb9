package flow

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

var (
	// ErrDropped tells a done function that its message, or something that came
	// of it, was dropped: by a full queue, by burst control, for being late or
	// expired, or because the job ended first.
	ErrDropped = message.ErrDropped
	// ErrClosed is what emitting returns once the source has ended, or its job
	// is draining or over.
	ErrClosed = engine.ErrClosed
)

// Source adds a source that runs a function of the caller's, on a goroutine of
// its own, and ends when that returns. The context ends when the job drains or
// is cancelled. In a [Durable] flow it must use [Emitter.EmitAck], or have [AllowRestartLoss].
func Source[T any](f *Flow, name string, run func(context.Context, *Emitter[T]) error, opts ...Option) Stream[T] {
	spec := stageSpec{name: name, traits: retriable, options: opts, nilFunc: run == nil}
	out := addSource(f, spec, false, func(ctx context.Context, e *engine.Emitter[T]) error {
		return run(ctx, &Emitter[T]{e})
	})
	if out.flow != nil {
		out.stage().Replay = graph.ByAck
	}
	return out
}

// Emitter puts values into a flow. It is safe for concurrent use. A value for
// which a method returns an error has not been emitted, and is not counted.
type Emitter[T any] struct{ emitter *engine.Emitter[T] }

// Emit waits for room, and emits v. Its delay counts from the call.
func (e *Emitter[T]) Emit(ctx context.Context, v T) error {
	return e.emitter.Emit(ctx, v, engine.Birth{})
}

// EmitAt is Emit for a value whose delay counts from born. The zero time means now.
func (e *Emitter[T]) EmitAt(ctx context.Context, v T, born time.Time) error {
	return e.emitter.Emit(ctx, v, engine.Birth{At: born})
}

// EmitAck is EmitAt for a source that must know when it may commit. Unless it
// returns an error, done is called exactly once, when all that came of v has
// finished: with nil (being filtered out counts), [ErrDropped], or the failure.
//
// In a [Durable] flow it is called once a checkpoint holds all that came of v, even
// if that waits in a window.
//
// A source's done functions are called one at a time, on a goroutine that is not
// a worker, in the order in which their messages finish. All have been called
// when the job ends. If 65,536 are due at once, EmitAck waits for them, unless it
// is a done function that is calling.
func (e *Emitter[T]) EmitAck(ctx context.Context, v T, born time.Time, done func(error)) error {
	if done == nil {
		return errors.New("EmitAck was given a nil done function; use EmitAt")
	}
	return e.emitter.Emit(ctx, v, engine.Birth{At: born, Done: done})
}

// CaughtUp says that the source has emitted all that exists at present. A [Lookup] or a [Broadcast]
// holds its values back until the source of its table has said so, or has ended.
func (e *Emitter[T]) CaughtUp() { e.emitter.Loaded() }

// Close ends the source and waits until every done function has returned, so
// that the source can then close its connection. The source's own context
// ending because the job drains does not cut the wait short. Cancelling the job
// does, unless ctx comes from [context.WithoutCancel]. A source that has closed
// is not retried. Called from a done function, it does not wait.
func (e *Emitter[T]) Close(ctx context.Context) error { return e.emitter.Close(ctx) }

// FromChan adds a source that emits what it receives until ch is closed.
// Draining loses nothing that it has received.
func FromChan[T any](f *Flow, name string, ch <-chan T, opts ...Option) Stream[T] {
	out := addSource(f, stageSpec{name: name, options: opts}, true, func(ctx context.Context, e *engine.Emitter[T]) error {
		batch, untilCancelled := make([]T, 0, e.Batch()), context.WithoutCancel(ctx)
		for open := true; open && ctx.Err() == nil; {
			batch, open = receive(ctx, ch, batch[:0])
			if left, err := emitAll(untilCancelled, e, batch, nil); err != nil {
				e.Abandon(left)
				return err
			}
			clear(batch)
		}
		return nil
	})
	if ch == nil {
		out.problem("has a nil channel, which would never yield")
	}
	return out
}

// receive waits for one value, and then fills batch with any that are already there.
func receive[T any](ctx context.Context, ch <-chan T, batch []T) (_ []T, open bool) {
	for len(batch) < cap(batch) {
		var v T
		open = false
		select {
		case v, open = <-ch:
		default:
			if len(batch) > 0 {
				return batch, true
			}
			select {
			case v, open = <-ch:
			case <-ctx.Done():
			}
		}
		if !open {
			return batch, false
		}
		batch = append(batch, v)
	}
	return batch, true
}

// FromSeq adds a source that emits the values of seq. Draining stops it at its
// next value, which is still emitted.
func FromSeq[T any](f *Flow, name string, seq iter.Seq[T], opts ...Option) Stream[T] {
	spec := stageSpec{name: name, options: opts, nilFunc: seq == nil}
	return addSource(f, spec, true, func(ctx context.Context, e *engine.Emitter[T]) error {
		untilCancelled := context.WithoutCancel(ctx)
		for v := range seq {
			if err := e.Emit(untilCancelled, v, engine.Birth{}); err != nil {
				e.Abandon(1)
				return err
			}
			if ctx.Err() != nil {
				break
			}
		}
		return nil
	})
}

// emitAll returns, with an error, how many of values it did not emit.
func emitAll[T any](ctx context.Context, e *engine.Emitter[T], values []T, cursor *engine.Cursor) (left int, err error) {
	for len(values) > 0 && err == nil {
		var taken int
		taken, err = e.EmitBatch(ctx, values, cursor)
		values = values[taken:]
	}
	return len(values), err
}

// addSource adds a source. See graph.Stage for endsItself.
func addSource[T any](f *Flow, spec stageSpec, endsItself bool, run func(context.Context, *engine.Emitter[T]) error) Stream[T] {
	spec.kind = graph.Source
	spec.traits |= queued | fallible
	stage := addStage(origin{flow: f}, spec)
	if stage == nil {
		return Stream[T]{}
	}
	stage.EndsItself = endsItself
	stage.Code = engine.Produce(run)
	out := Stream[T]{origin: origin{flow: f, timing: arrivalTime, idleAfter: stage.IdleAfter}, feeds: []engine.Feed[T]{engine.Output[T](stage)}}
	out.advancesWhenIdle = stage.AdvanceWhenIdle
	for _, opt := range spec.options {
		if opt.needs == queued && opt.check() == "" {
			out.queueing = append(out.queueing, opt)
		}
		if _, weighs := opt.size.(func(T) int); opt.size != nil && !weighs {
			out.problem("has %s, but emits other values", opt.name)
		}
	}
	return out
}
