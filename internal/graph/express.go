package graph

import "context"

// An express loop is Handler.Value and the lane's put, fused, for the commonest
// stages: one call a message instead of four. It goes on from the train's
// position while messages are ordinary, and leaves any other to the general
// loop. It is given a lane only if that is the stage's only one.
//
// The functions that make one are never inlined, since the compiler inlines
// nothing into the copy of a closure that it would then make.
type express[T, U any] func(t *Train, in []Message[T], out *lane[U]) error

// Mapping returns the handler of a stage that emits one value for each.
func Mapping[T, U any](fn func(context.Context, T) (U, error)) Handler[T, U] {
	return Handler[T, U]{
		Value: func(t *Train, v T, emit func(U)) error {
			result, err := fn(t.Context, v)
			if err == nil {
				emit(result)
			}
			return err
		},
		express: func(t *Train, in []Message[T], out *lane[U]) error {
			ctx := t.Context
			for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
				if out.written == len(out.items) {
					break
				}
				result, err := fn(ctx, in[i].Value)
				if err != nil {
					return err
				}
				out.add(&in[i].Header, result)
				t.position.Store(int32(i + 1))
			}
			return nil
		},
	}
}

// Filtering returns the handler of a stage that emits the values that it keeps.
func Filtering[T any](keep func(T) bool) Handler[T, T] {
	return Handler[T, T]{
		Value: func(_ *Train, v T, emit func(T)) error {
			if keep(v) {
				emit(v)
			}
			return nil
		},
		express: func(t *Train, in []Message[T], out *lane[T]) error {
			for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
				if out.written == len(out.items) {
					break
				}
				if keep(in[i].Value) {
					out.add(&in[i].Header, in[i].Value)
				}
				t.position.Store(int32(i + 1))
			}
			return nil
		},
	}
}

// Consuming returns the handler of a sink.
func Consuming[T any](fn func(context.Context, T) error) Handler[T, struct{}] {
	return Handler[T, struct{}]{
		Value: func(t *Train, v T, _ func(struct{})) error { return fn(t.Context, v) },
		express: func(t *Train, in []Message[T], _ *lane[struct{}]) error {
			ctx := t.Context
			for i := t.Position(); i < len(in) && in[i].Ticket == nil && !t.Attention.Load(); i++ {
				if err := fn(ctx, in[i].Value); err != nil {
					return err
				}
				t.position.Store(int32(i + 1))
			}
			return nil
		},
	}
}
