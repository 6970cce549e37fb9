package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state/window"
)

// LeftJoin adds a stage that emits fn(l, rights) once for each left value. The
// rights are those of its key from before it to after it, both ends included, in
// time order. There may be none, and fn may keep the slice.
//
// It emits when time has passed the last moment at which a right could come, or the input ends. The result has the
// left value's time. When a job that is not [Durable] drains, a left that has rights is emitted with those. One that has
// none yet is dropped, and counted, since its match could still come. In all else it is like [Join].
func LeftJoin[K comparable, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string,
	before, after time.Duration, fn func(L, []R) U, opts ...Option) Stream[U] {
	in, keys := bothSides(left, right)
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping, opts, fn == nil}
	out := addTimeKeeper(in, keys, spec, after, func(clock *stageClock) timeKeeper[side[L, R], U] {
		kind := fmt.Sprintf("a LeftJoin from %v before to %v after", before, after)
		sides := newJoinSides(kind, clock, left, right, after, time.Duration(window.Shift(int64(before), after)))
		return &leftJoin[K, L, R, U]{joinSides: sides, before: before, after: after, fn: fn}
	})
	if before < 0 || after < 0 {
		out.problem("joins from %v before to %v after; neither may be negative", before, after)
	}
	return lateBySide[L, R](out)
}

type leftJoin[K comparable, L, R, U any] struct {
	joinSides[K, L, R]
	before, after time.Duration
	fn            func(L, []R) U
	out           outlet[U]
}

func (j *leftJoin[K, L, R, U]) Value(t *engine.Train, v side[L, R], _ func(U)) error {
	at, err := j.admit(t)
	if err == nil {
		j.keep(t, at, v)
	}
	return err
}

func (j *leftJoin[K, L, R, U]) OwesOutput() bool { return j.lefts.Len() > 0 }

func (j *leftJoin[K, L, R, U]) Release(t *engine.Train, emit func(U)) error {
	due, isLeft, _ := j.first()
	if !isLeft {
		forgetOldest(j.rights)
		return nil
	}
	key, left := j.lefts.Pop()
	var inputs makers
	inputs.add(left.Ticket)
	var rights []R
	j.rights.Between(key, window.Shift(left.At, -j.before), window.Shift(left.At, j.after), func(r window.Event[R]) {
		rights = append(rights, r.Value)
		inputs.add(hold(r.Ticket))
	})
	if rights == nil && j.clock.ended && due > j.clock.dueAtEnd && t.Progress.CutShort {
		inputs.letGo(message.ErrDropped)
		return message.Cancelled
	}
	var result U
	if err := guarded(func() { result = j.fn(left.Value, rights) }); err != nil {
		inputs.letGo(err)
		return err
	}
	sendFor(key, &j.out, t, j.clock.header(t, due, left.At), inputs, emit, result)
	return nil
}
