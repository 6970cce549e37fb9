package flow

import (
	"reflect"
	"slices"

	"github.com/actord/actord/internal/codec"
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
