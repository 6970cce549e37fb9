package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Lookup adds a stage that keeps a table, and emits fn(v, row, found) once for each value. Each of rows replaces
// its key's row, or removes it if deletes, which may be nil, is true of it.
//
// If both inputs are in event time, a value gets the row that its key had at the value's time, however the two
// interleave. It waits until the watermarks of both have passed it, so give a table that is seldom changed [IdleAfter].
// A value that is late is dropped, and counted. A row that is late counts from its own input's watermark on.
//
// If rows is not in event time, values wait until it has loaded: until it ends or, with IdleAfter on its
// source, is first silent. From then on they get the latest row.
func Lookup[K comparable, V, R, U any](values Keyed[K, V], rows Keyed[K, R], name string,
	deletes func(R) bool, fn func(v V, row R, found bool) U, opts ...Option) Stream[U] {
	times := timeInputs(&values.stream, &rows.stream, name, false)
	in, keys := bothSides(values, rows)
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping | expiring, opts, fn == nil}
	out := addTimeKeeper(in, keys, spec, 0, func(clock *stageClock) timeKeeper[side[V, R], U] {
		rows := &keyedRows[K, R]{
			key: rows.key, deletes: deletes, pending: window.NewQueue[K, version[R]]("changes", clock.durable),
			rows: newKeyedStates[K, version[R]](clock.stage, clock.durable),
		}
		return newLookup("a Lookup", clock, times, values.key, rows, fn)
	})
	if out.flow != nil && out.stage().EventTTL > 0 && !times.rows {
		out.problem("has an EventTTL, which needs flow.EventTime on its rows")
	}
	return lateBySide[V, R](finishLookup(times, out))
}

// version is a row, or a change to one, and its own time.
type version[R any] struct {
	Row R
	At  int64
}

// table is the rows of one replica of a lookup.
type table[K comparable, R any] interface {
	// Change adds one that counts from a time on.
	Change(from int64, v version[R], ticket *message.Ticket)
	// Next returns when the first change that has yet to count does, and Apply has it count.
	Next() (from int64, ok bool)
	Apply(t *engine.Train)
	Find(key K, at int64) (R, bool)
	// Passed says that no value from before a time is still to be looked up.
	Passed(t *engine.Train, at int64)
	Kept() *state.Kept
}

// lookup is one replica of a Lookup or a Broadcast.
type lookup[K comparable, V, R, U any] struct {
	kind    string
	clock   *stageClock
	times   lookupTimes
	key     func(V) K
	fn      func(V, R, bool) U
	table   table[K, R]
	waiting *window.Queue[K, V]
	out     outlet[U]
}

func newLookup[K comparable, V, R, U any](kind string, clock *stageClock, times lookupTimes, key func(V) K, rows table[K, R], fn func(V, R, bool) U) *lookup[K, V, R, U] {
	return &lookup[K, V, R, U]{kind: kind, clock: clock, times: times, key: key, fn: fn, table: rows, waiting: window.NewQueue[K, V]("values", clock.durable)}
}

func (l *lookup[K, V, R, U]) Value(t *engine.Train, v side[V, R], emit func(U)) error {
	at, watermark := l.clock.read(t)
	switch {
	case v.IsRight && l.times.rows:
		l.table.Change(max(at, watermark), version[R]{v.Right, at}, t.Current.Ticket)
	case v.IsRight:
		l.table.Change(at, version[R]{v.Right, at}, t.Current.Ticket)
	case l.times.values && at < watermark:
		return message.Late
	case !l.times.rows && l.isCaughtUp():
		row, found := l.table.Find(l.key(v.Left), at)
		emit(l.fn(v.Left, row, found))
	case l.waiting.Len() >= maxHeld:
		return errTooMuchHeld
	default:
		l.waiting.Add(l.key(v.Left), window.Event[V]{At: at, Value: v.Left, Ticket: hold(t.Current.Ticket)})
	}
	return nil
}

// isCaughtUp reports whether rows that have no times have loaded, and nothing waits.
func (l *lookup[K, V, R, U]) isCaughtUp() bool {
	_, holding := l.Next()
	return !holding && l.clock.watermark >= untimedRows.UnixNano()
}

func (l *lookup[K, V, R, U]) first() (due int64, isValue, ok bool) {
	value, hasValue := l.waiting.Next()
	if from, hasChange := l.table.Next(); hasChange && (!hasValue || from <= value) {
		return window.Shift(from, 1), false, true
	}
	if !l.times.rows {
		value = untimedValues.UnixNano()
	}
	return window.Shift(value, 1), true, hasValue
}

func (l *lookup[K, V, R, U]) Next() (int64, bool) {
	due, _, ok := l.first()
	return due, ok
}

func (l *lookup[K, V, R, U]) Release(t *engine.Train, emit func(U)) error {
	due, isValue, _ := l.first()
	if !isValue {
		l.table.Apply(t)
		return nil
	}
	key, v := l.waiting.Pop()
	var inputs makers
	inputs.add(v.Ticket)
	var result U
	if err := guarded(func() {
		row, found := l.table.Find(key, v.At)
		result = l.fn(v.Value, row, found)
	}); err != nil {
		inputs.letGo(err)
		return err
	}
	l.out.send(t, l.clock.header(t, due, v.At), inputs, emit, result)
	return nil
}

func (l *lookup[K, V, R, U]) Follow(t *engine.Train, _ func(U)) error {
	l.table.Passed(t, l.clock.firedUpTo(l.Next()))
	return nil
}

func (l *lookup[K, V, R, U]) State() *state.Kept {
	kept := l.table.Kept()
	loadTable := kept.Loaded
	kept.Kind, kept.Books, kept.Loaded = l.kind, append(kept.Books, &l.waiting.Book), func(now time.Duration) {
		loadTable(now)
		l.waiting.Restored()
	}
	if !l.times.values {
		kept.Kind += " of values that have no times"
	}
	return kept
}
