package flow

import (
	"context"
	"reflect"
	"slices"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
)

// Keyed is a stream whose values have keys. All the values of one key go to the
// same replica of the stage that reads it, in order.
type Keyed[K comparable, T any] struct {
	stream Stream[T]
	key    func(T) K
}

// KeyBy gives a stream's values keys. It is only wiring, and adds no stage. The
// function may be called more than once for a value, and concurrently, so it
// must be quick and depend on the value alone.
//
// Two keys are the same if == says so, or if they differ only in having NaNs, or
// one instant in different zones.
func KeyBy[K comparable, T any](in Stream[T], key func(T) K) Keyed[K, T] {
	if key == nil {
		in.problems = append(slices.Clip(in.problems), "reads from a KeyBy with a nil function")
	}
	return Keyed[K, T]{in, key}
}

// keying is how a stage's input is dealt to its replicas. It is zero if they share all.
type keying[T any] struct {
	key  reflect.Type
	hash func(T) uint64
	// weighing, if set, stands in for the function of that name.
	weighing func([]Option) (int64, func(T) int)
}

func (k Keyed[K, T]) keying() keying[T] {
	keys := codec.KeysOf[K]()
	return keying[T]{key: reflect.TypeFor[K](), hash: func(v T) uint64 { return keys.Hash(k.key(v)) }}
}

// Process adds a stage that keeps a state for each key, which starts as the
// zero S. The pointer is valid only during the call. State is kept in memory,
// until [StateTTL] forgets it or, unless the flow is [Durable], the job ends.
func Process[K comparable, T, S, U any](in Keyed[K, T], name string,
	fn func(ctx context.Context, key K, state *S, v T, emit func(U)) error, opts ...Option) Stream[U] {
	spec := stageSpec{name, graph.Operator, perMessage | stateful | keeping | expiring, opts, fn == nil}
	return addProcess(in, spec, func(t *engine.Train, key K, kept *S, v T, emit func(U)) (bool, error) {
		return false, fn(t.Context, key, kept, v, emit)
	})
}

// addProcess adds a stage that keeps a state for each key, until fn says to forget it.
func addProcess[K comparable, T, S, U any](in Keyed[K, T], spec stageSpec, fn func(*engine.Train, K, *S, T, func(U)) (forget bool, _ error)) Stream[U] {
	out := addOperator(in.stream, in.keying(), spec, func(stage *graph.Stage) engine.Handler[T, U] {
		states, guard := newKeyedStates[K, S](stage, in.stream.durable()), newGuard[U](stage)
		return guarding(guard, states.Table, whole, engine.Handler[T, U]{
			Value: func(t *engine.Train, v T, emit func(U)) error {
				key := in.key(v)
				id, kept := states.openAt(key, t.Now, max(t.Current.Time, t.Current.Mark))
				forget, err := fn(t, key, kept, v, guard.holdBack(emit))
				if forget {
					states.drop(id)
				}
				return err
			},
			Advance: func(t *engine.Train, _ func(U)) error {
				t.WakeAt = min(t.WakeAt, states.expireAt(t.Now, t.Progress.Watermark))
				return nil
			},
			State: states.kept,
		})
	})
	if out.flow != nil {
		out.stage().WakesAtStart = out.stage().StateTTL > 0 // state that is restored needs its timer
		checkStateOptions(in.stream.origin, out)
	}
	return out
}

func whole[S any](s *S) *S { return s }

func checkStateOptions[U any](in origin, out Stream[U]) {
	stage := out.stage()
	if stage.EventTTL > 0 && (in.timing != eventTime || stage.StateTTL > 0) {
		out.problem("has an EventTTL, which needs flow.EventTime on all its inputs, and no StateTTL")
	}
	if !stage.Queryable {
		return
	}
	if err := plan.CheckState(stage); err != nil {
		out.problem("cannot be Queryable, since an answer is a copy: %v", err)
	}
}
