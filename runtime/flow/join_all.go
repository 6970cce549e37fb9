package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// JoinAll is [Join] with no bound in time: it emits fn(l, r) once for each pair of values that have the same key.
// No value is late, and every one is kept for as long as the job's state is, so its done function does not wait.
// To match values with a table's present rows, and keep only those, use [Lookup].
func JoinAll[K comparable, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string, fn func(L, R) U, opts ...Option) Stream[U] {
	in, keys := bothSides(left, right)
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping, opts, fn == nil}
	return addOperator(in, keys, spec, func(*graph.Stage) engine.Handler[side[L, R], U] {
		lefts, rights := window.NewLists[K, L]("lefts", in.durable()), window.NewLists[K, R]("rights", in.durable())
		var header message.Header
		pair := func(t *engine.Train, partnerAt int64, emit func(U), result U) {
			current := t.Current
			header, t.Current = *current, &header
			header.Time = max(header.Time, partnerAt)
			emit(result)
			t.Current = current
		}
		return engine.Handler[side[L, R], U]{
			Value: func(t *engine.Train, v side[L, R], emit func(U)) error {
				if v.IsRight {
					key := right.key(v.Right)
					lefts.Each(key, func(l window.Event[L]) { pair(t, l.At, emit, fn(l.Value, v.Right)) })
					rights.Add(key, window.Event[R]{At: t.Current.Time, Value: v.Right})
				} else {
					key := left.key(v.Left)
					rights.Each(key, func(r window.Event[R]) { pair(t, r.At, emit, fn(v.Left, r.Value)) })
					lefts.Add(key, window.Event[L]{At: t.Current.Time, Value: v.Left})
				}
				return nil
			},
			State: &state.Kept{Kind: "a JoinAll", Books: []state.AnyBook{&lefts.Book, &rights.Book}, Loaded: func(time.Duration) {
				lefts.Restored()
				rights.Restored()
			}},
		}
	})
}
