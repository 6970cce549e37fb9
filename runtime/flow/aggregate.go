package flow

import (
	"reflect"
	"slices"
	"sort"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Change revises a key's result. A zero Old says that it had none, and a zero New that it has none now. The last
// Change of each key has its result, and a stage below that adds up results takes back Old as it adds New.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
}

const ownFunction = perMessage&^contextual | stateful | keeping | expiring

// Aggregate adds a stage that folds each key's values, starting from the zero A, and emits a Change for each value that
// alters the result. A key whose result is zero again is forgotten, so a fold that returns its value, or zero
// for a deletion, keeps a table. For one that a TTL forgets, see [OnExpiry].
//
// Results are shared with the stages below, so fold is given a deep copy, which it may change. That takes time in
// proportion to the result; a [Process] copies nothing. What is behind an interface, or holds a lock, is not copied.
func Aggregate[K comparable, T, A any](in Keyed[K, T], name string, fold func(acc A, v T) A, opts ...Option) Stream[Change[K, A]] {
	same, cloner := equality[A](), codec.NewCloner[A]()
	return addProcess(in, stageSpec{name, graph.Operator, ownFunction | revising, opts, fold == nil}, processLogic[K, T, A, Change[K, A]]{
		changesInPlace: true, retract: retractChange[K, A],
		step: func(_ *engine.Train, key K, acc *A, v T, emit func(Change[K, A])) (bool, error) {
			own, err := cloner.Clone(*acc)
			if err != nil {
				return false, err
			}
			change := Change[K, A]{key, *acc, fold(own, v)}
			*acc = change.New
			if !same(change.Old, change.New) {
				emit(change)
			}
			return reflect.ValueOf(acc).Elem().IsZero(), nil
		},
	})
}

// retractChange takes back a key's result, if it has one.
func retractChange[K comparable, V any](key K, result V, emit func(Change[K, V])) {
	if !reflect.ValueOf(&result).Elem().IsZero() {
		emit(Change[K, V]{Key: key, Old: result})
	}
}

// equality returns == where that cannot panic, and otherwise a function that is never true.
func equality[A any]() func(a, b A) bool {
	if !strictlyComparable(reflect.TypeFor[A]()) {
		return func(A, A) bool { return false }
	}
	return func(a, b A) bool { return any(a) == any(b) }
}

func strictlyComparable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !strictlyComparable(field.Type) {
				return false
			}
		}
	case reflect.Array:
		return strictlyComparable(t.Elem())
	case reflect.Interface, reflect.Pointer: // what it points to may have changed
		return false
	}
	return t.Comparable()
}

// maxTop bounds what each change copies.
const maxTop = 10_000

// Top adds a stage that keeps each key's first n values in the order of compare, and emits a Change whenever
// a value gets in. Of values that compare equal, the earlier comes first. The limit of n is 10,000.
func Top[K comparable, T any](in Keyed[K, T], name string, n int, compare func(a, b T) int, opts ...Option) Stream[Change[K, []T]] {
	out := addProcess(in, stageSpec{name, graph.Operator, ownFunction | revising, opts, compare == nil}, processLogic[K, T, []T, Change[K, []T]]{
		retract: retractChange[K, []T],
		step: func(_ *engine.Train, key K, top *[]T, v T, emit func(Change[K, []T])) (bool, error) {
			old := *top
			if len(old) >= n && compare(v, old[n-1]) >= 0 {
				return false, nil
			}
			place := sort.Search(len(old), func(i int) bool { return compare(v, old[i]) < 0 })
			*top = slices.Concat(old[:place], []T{v}, old[place:min(len(old), n-1)])
			emit(Change[K, []T]{key, old, *top})
			return false, nil
		},
	})
	if n < 1 || n > maxTop {
		out.problem("keeps the top %d; that must be from 1 to %d", n, maxTop)
	}
	return out
}

// Distinct adds a stage that passes on each key's first value. With [EventTTL] or [StateTTL],
// it forgets a key that has not been repeated for so long.
func Distinct[K comparable, T any](in Keyed[K, T], name string, opts ...Option) Stream[T] {
	return addProcess(in, stageSpec{name, graph.Operator, ownFunction, opts, false}, processLogic[K, T, bool, T]{
		step: func(_ *engine.Train, _ K, seen *bool, v T, emit func(T)) (bool, error) {
			if !*seen {
				*seen = true
				emit(v)
			}
			return false, nil
		},
	})
}
