package engine

import (
	"context"

	"github.com/actord/actord/internal/engine/message"
)

// express is Handler.Value and the lane's put, fused, for the commonest stages:
// one call a message instead of four. It goes on from the train's position while
// messages are ordinary, and leaves any other to the general loop. A loop that
// emits is used only if the stage has a single lane.
//
// The loops are methods, not closures, because the compiler inlines nothing into
// the closures of a function that it has inlined.
type express[T, U any] interface {
	Run(t *Train, in []message.Message[T], out *laneOf[U]) error
}

type mapping[T, U any] func(context.Context, T) (U, error)

// Mapping returns the handler of a stage that emits one value for each.
func Mapping[T, U any](fn func(context.Context, T) (U, error)) Handler[T, U] {
	return Handler[T, U]{express: mapping[T, U](fn), Value: func(t *Train, v T, emit func(U)) error {
		result, err := fn(t.Context, v)
		if err == nil {
			emit(result)
		}
		return err
	}}
}

func (fn mapping[T, U]) Run(t *Train, in []message.Message[T], out *laneOf[U]) error {
	ctx, from := t.Context, t.Position()
	in = in[:min(len(in), from+out.space())]
	for i := from; i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
		result, err := fn(ctx, in[i].Value)
		if err != nil {
			return err
		}
		out.add(&in[i].Header, result)
		t.position.Store(int32(i + 1))
	}
	return nil
}

type filtering[T any] func(T) bool

// Filtering returns the handler of a stage that emits the values that it keeps.
func Filtering[T any](keep func(T) bool) Handler[T, T] {
	return Handler[T, T]{express: filtering[T](keep), Value: func(_ *Train, v T, emit func(T)) error {
		if keep(v) {
			emit(v)
		}
		return nil
	}}
}

func (keep filtering[T]) Run(t *Train, in []message.Message[T], out *laneOf[T]) error {
	for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load() && out.space() > 0; i++ {
		if keep(in[i].Value) {
			out.add(&in[i].Header, in[i].Value)
		}
		t.position.Store(int32(i + 1))
	}
	return nil
}

type stamping[T any] func(*message.Header, T) error

// Stamping returns the handler of a stage that changes only its messages' headers.
func Stamping[T any](stamp func(*message.Header, T) error) Handler[T, T] {
	return Handler[T, T]{express: stamping[T](stamp), Value: func(t *Train, v T, emit func(T)) error {
		err := stamp(t.Current, v)
		if err == nil {
			emit(v)
		}
		return err
	}}
}

func (stamp stamping[T]) Run(t *Train, in []message.Message[T], out *laneOf[T]) error {
	from := t.Position()
	in = in[:min(len(in), from+out.space())]
	for i := from; i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
		// Stamping the copy spares reading back a header that has just been written.
		m := &out.items[out.written]
		*m = in[i]
		if err := stamp(&m.Header, in[i].Value); err != nil {
			*m = message.Message[T]{}
			return err
		}
		out.publish()
		t.position.Store(int32(i + 1))
	}
	return nil
}

type consuming[T any] func(context.Context, T) error

// Consuming returns the handler of a sink.
func Consuming[T any](fn func(context.Context, T) error) Handler[T, struct{}] {
	return Handler[T, struct{}]{express: consuming[T](fn), Value: func(t *Train, v T, _ func(struct{})) error {
		return fn(t.Context, v)
	}}
}

func (fn consuming[T]) Run(t *Train, in []message.Message[T], _ *laneOf[struct{}]) error {
	ctx := t.Context
	for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
		if err := fn(ctx, in[i].Value); err != nil {
			return err
		}
		t.position.Store(int32(i + 1))
	}
	return nil
}

type absorbing[T, U any] func(*message.Header, T) bool

// Absorb gives a handler a short cut for messages that only change its state.
// Value is called for those that absorb declines, having done nothing.
func (h *Handler[T, U]) Absorb(absorb func(*message.Header, T) bool) {
	h.express = absorbing[T, U](absorb)
}

func (absorb absorbing[T, U]) Run(t *Train, in []message.Message[T], _ *laneOf[U]) error {
	for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load() && absorb(&in[i].Header, in[i].Value); i++ {
		t.position.Store(int32(i + 1))
	}
	return nil
}
