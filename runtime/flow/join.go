package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Join adds a stage that emits fn(l, r) once for each pair of values that have
// the same key, and times no more than within apart. It does so as soon as the
// second comes. The result has the later of the two times.
//
// Both inputs must be in event time, or both in arrival time. A value is kept,
// and its done function waits, until no partner can come. One that is behind the
// watermark is dropped, and counted as late.
func Join[K comparable, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string,
	within time.Duration, fn func(L, R) U, opts ...Option) Stream[U] {
	in, keys := bothSides(left, right)
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping, opts, fn == nil}
	out := addTimeKeeper(in, keys, spec, 0, func(clock *stageClock) timeKeeper[side[L, R], U] {
		sides := newJoinSides(fmt.Sprintf("a Join within %v", within), clock, left, right, within, within)
		return &innerJoin[K, L, R, U]{joinSides: sides, within: within, fn: fn}
	})
	if within < 0 {
		out.problem("joins within %v; that may not be negative", within)
	}
	return lateBySide[L, R](out)
}

// lateBySide parts the late values of a stage that reads both sides.
func lateBySide[L, R, U any](out Stream[U]) Stream[U] {
	if out.late != nil {
		both := out.late[0].(engine.Feed[side[L, R]])
		out.late = []any{
			engine.Convert(both, graph.LatePort, func(v side[L, R]) (L, bool) { return v.Left, !v.IsRight }),
			engine.Convert(both, graph.LatePort, func(v side[L, R]) (R, bool) { return v.Right, v.IsRight }),
		}
	}
	return out
}

// side is a value of either input of a join.
type side[L, R any] struct {
	Left    L
	Right   R
	IsRight bool
}

// bothSides folds two inputs into one, so that a join has one queue, and is
// never waiting for one input while the other fills up.
func bothSides[K comparable, L, R any](left Keyed[K, L], right Keyed[K, R]) (Stream[side[L, R]], keying[side[L, R]]) {
	both := Merge(
		converted(left.stream, func(l L) side[L, R] { return side[L, R]{Left: l} }),
		converted(right.stream, func(r R) side[L, R] { return side[L, R]{Right: r, IsRight: true} }))
	keys := Keyed[K, side[L, R]]{key: func(v side[L, R]) K {
		if v.IsRight {
			return right.key(v.Right)
		}
		return left.key(v.Left)
	}}.keying()
	keys.weighing = func(opts []Option) (int64, func(side[L, R]) int) {
		leftLimit, leftSize := weighing[L](opts)
		rightLimit, rightSize := weighing[R](opts)
		if leftSize == nil && rightSize == nil {
			return 0, nil
		}
		return max(leftLimit, rightLimit), func(v side[L, R]) int {
			if v.IsRight && rightSize != nil {
				return rightSize(v.Right)
			} else if !v.IsRight && leftSize != nil {
				return leftSize(v.Left)
			}
			return 0
		}
	}
	return both, keys
}

func converted[T, U any](in Stream[T], convert func(T) U) Stream[U] {
	out := Stream[U]{origin: in.origin}
	for _, feed := range in.feeds {
		out.feeds = append(out.feeds, engine.Convert(feed, feed.Port, func(v T) (U, bool) { return convert(v), true }))
	}
	return out
}

// joinSides is the state of one replica of either kind of join.
type joinSides[K comparable, L, R any] struct {
	kind     string
	clock    *stageClock
	leftKey  func(L) K
	rightKey func(R) K
	// A value is kept until the watermark is past its time by more than its stay.
	leftStay, rightStay time.Duration
	lefts               *window.Buffer[K, L]
	rights              *window.Buffer[K, R]
}

func newJoinSides[K comparable, L, R any](kind string, clock *stageClock, left Keyed[K, L], right Keyed[K, R], leftStay, rightStay time.Duration) joinSides[K, L, R] {
	return joinSides[K, L, R]{
		kind, clock, left.key, right.key, leftStay, rightStay,
		window.NewBuffer[K, L]("lefts", clock.durable), window.NewBuffer[K, R]("rights", clock.durable),
	}
}

// admit returns the time of the current message, or why it cannot be kept.
func (j *joinSides[K, L, R]) admit(t *engine.Train) (int64, error) {
	at, watermark := j.clock.read(t)
	if at < watermark {
		return 0, message.Late
	}
	if j.lefts.Len()+j.rights.Len() >= maxHeld {
		return 0, errTooMuchHeld
	}
	return at, nil
}

func (j *joinSides[K, L, R]) keep(t *engine.Train, at int64, v side[L, R]) {
	if v.IsRight {
		j.rights.Add(j.rightKey(v.Right), window.Event[R]{At: at, Value: v.Right, Ticket: t.Current.Ticket})
	} else {
		j.lefts.Add(j.leftKey(v.Left), window.Event[L]{At: at, Value: v.Left, Ticket: t.Current.Ticket})
	}
	hold(t.Current.Ticket)
}

// first returns when the first value falls due, and on which side. The left wins
// a tie, since it may need the right.
func (j *joinSides[K, L, R]) first() (due int64, isLeft, ok bool) {
	left, hasLeft := j.lefts.Next()
	right, hasRight := j.rights.Next()
	left, right = window.Shift(window.Shift(left, j.leftStay), 1), window.Shift(window.Shift(right, j.rightStay), 1)
	if hasLeft && (!hasRight || left <= right) {
		return left, true, true
	}
	return right, false, hasRight
}

func (j *joinSides[K, L, R]) Next() (int64, bool) {
	due, _, ok := j.first()
	return due, ok
}

func (j *joinSides[K, L, R]) State() *state.Kept {
	return &state.Kept{Kind: j.kind, Books: []state.AnyBook{&j.lefts.Book, &j.rights.Book}, Loaded: func(time.Duration) {
		j.lefts.Restored()
		j.rights.Restored()
	}}
}

// forgetOldest drops the oldest value of one side.
func forgetOldest[K comparable, T any](values *window.Buffer[K, T]) {
	_, oldest := values.Pop()
	letGo(oldest.Ticket, nil)
}

type innerJoin[K comparable, L, R, U any] struct {
	joinSides[K, L, R]
	within time.Duration
	fn     func(L, R) U
	out    outlet[U]
}

func (j *innerJoin[K, L, R, U]) Value(t *engine.Train, v side[L, R], emit func(U)) error {
	at, err := j.admit(t)
	if err != nil {
		return err
	}
	first, last := window.Shift(at, -j.within), window.Shift(at, j.within)
	if v.IsRight {
		key := j.rightKey(v.Right)
		j.lefts.Between(key, first, last, func(l window.Event[L]) {
			j.pair(t, key, max(at, l.At), l.Ticket, emit, j.fn(l.Value, v.Right))
		})
	} else {
		key := j.leftKey(v.Left)
		j.rights.Between(key, first, last, func(r window.Event[R]) {
			j.pair(t, key, max(at, r.At), r.Ticket, emit, j.fn(v.Left, r.Value))
		})
	}
	j.keep(t, at, v)
	return nil
}

// pair emits what the current message and a kept one have made.
func (j *innerJoin[K, L, R, U]) pair(t *engine.Train, key K, at int64, kept *message.Ticket, emit func(U), result U) {
	h := *t.Current
	h.Time, h.Mark = at, message.BeforeTime
	var inputs makers
	inputs.add(hold(kept))
	sendFor(key, &j.out, t, h, inputs, emit, result)
}

func (*innerJoin[K, L, R, U]) OwesOutput() bool { return false }

func (j *innerJoin[K, L, R, U]) Release(*engine.Train, func(U)) error {
	if _, isLeft, _ := j.first(); isLeft {
		forgetOldest(j.lefts)
	} else {
		forgetOldest(j.rights)
	}
	return nil
}
