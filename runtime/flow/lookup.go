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

// Lookup adds a stage that keeps a table, and emits fn(v, row, found) once for each value. Each of rows replaces
// its key's row, or removes it if deletes, which may be nil, is true of it.
//
// Values wait until the table has loaded: until each partition of a [Log] has reached the end that it had when the run
// began, and any other source has called [Emitter.CaughtUp] or ended. A plain source that has [IdleAfter] has also
// loaded when it is silent after its first value. If rows is not in event time, values then get the latest row, and are never late.
//
// If both inputs are in event time, a value gets the row that its key had at the value's time, however the two
// interleave. It waits until the watermarks of both have passed it, so give a table that is seldom changed [IdleAfter].
// A value that is late is dropped, and counted. Rows are never late while the table loads. One that is late afterwards
// applies to the values from its input's watermark on, unless its key has a newer row, or has since been deleted.
func Lookup[K comparable, V, R, U any](values Keyed[K, V], rows Keyed[K, R], name string,
	deletes func(R) bool, fn func(v V, row R, found bool) U, opts ...Option) Stream[U] {
	times := timeInputs(&values.stream, &rows.stream, name, false)
	in, keys := bothSides(values, rows)
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping | expiring, opts, fn == nil}
	out := addTimeKeeper(in, keys, spec, 0, func(clock *stageClock) timeKeeper[side[V, R], U] {
		return newLookup("a Lookup", clock, times, values.key, newKeyedRows(clock, times, rows.key, deletes), fn)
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

// maxVersions is the most versions of one row that may wait for the values' watermark to pass them.
const maxVersions = 1 << 20

var errTooManyVersions = fmt.Errorf("one row has %d versions that values may yet need, which is the limit; "+
	"give the values IdleAfter if they can be silent, or take flow.EventTime off the rows to keep only the latest", maxVersions)

// table is the rows of one replica of a lookup.
type table[K comparable, R any] interface {
	// Change adds one that counts from a time on.
	Change(from int64, v version[R], ticket *message.Ticket) error
	// Next returns when the first change that has yet to count does, and Apply has it count.
	Next() (from int64, ok bool)
	Apply(t *engine.Train)
	Find(key K, at int64) (R, bool)
	// Trim drops the versions that no value from a time on needs.
	Trim(t *engine.Train, at int64)
	// Passed says that neither values nor rows from before a time are still to come, unless they are late.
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

	valuesMark int64 // no value from before this is still to come, even while the table holds the watermark back
	newest     int64 // of the values that have had to wait
	flushes    engine.FlushGate
}

func newLookup[K comparable, V, R, U any](kind string, clock *stageClock, times lookupTimes, key func(V) K, rows table[K, R], fn func(V, R, bool) U) *lookup[K, V, R, U] {
	return &lookup[K, V, R, U]{
		kind: kind, clock: clock, times: times, key: key, fn: fn, table: rows,
		waiting: window.NewQueue[K, V]("values", clock.durable), valuesMark: message.BeforeTime, newest: message.BeforeTime,
	}
}

func (l *lookup[K, V, R, U]) hasLoaded() bool { return l.clock.input != message.BeforeTime }

func (l *lookup[K, V, R, U]) Value(t *engine.Train, v side[V, R], emit func(U)) error {
	at, watermark := l.clock.read(t)
	switch {
	case v.IsRight && l.times.rows:
		return l.table.Change(max(at, watermark), version[R]{v.Right, at}, t.Current.Ticket)
	case v.IsRight:
		defer l.table.Trim(t, at) // only the latest row counts
		return l.table.Change(at, version[R]{v.Right, at}, t.Current.Ticket)
	case l.times.rows && at < watermark:
		return message.Late
	case !l.times.rows && l.hasLoaded() && l.waiting.Len() == 0:
		row, found := l.table.Find(l.key(v.Left), untimedMark)
		emit(l.fn(v.Left, row, found))
		return nil
	case l.waiting.Len() >= maxHeld:
		return errTooMuchHeld
	}
	l.waiting.Add(l.key(v.Left), window.Event[V]{At: at, Value: v.Left, Ticket: hold(t.Current.Ticket)})
	l.newest = max(l.newest, at)
	if l.times.marksInSequence && !t.Stage.BelowDealt {
		l.valuesMark = max(l.valuesMark, t.Current.Mark)
	}
	return nil
}

// first returns when the first change or value falls due. A change goes before a value of the same time.
func (l *lookup[K, V, R, U]) first() (due int64, isValue, ok bool) {
	if !l.hasLoaded() && !l.clock.ended { // though the watermark that was restored may have passed some
		return 0, false, false
	}
	value, hasValue := l.waiting.Next()
	if from, hasChange := l.table.Next(); hasChange && (!hasValue || from <= value) {
		return window.Shift(from, 1), false, true
	}
	if !l.times.rows {
		value = untimed
	}
	return window.Shift(value, 1), true, hasValue
}

func (l *lookup[K, V, R, U]) OwesOutput() bool { return l.waiting.Len() > 0 }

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
	if !l.hasLoaded() { // the job has drained, and half a table would give a wrong answer
		inputs.letGo(message.ErrDropped)
		t.LeaveUnfinished()
		return message.Cancelled
	}
	var result U
	if err := guarded(func() {
		row, found := l.table.Find(key, v.At)
		result = l.fn(v.Value, row, found)
	}); err != nil {
		inputs.letGo(err)
		return err
	}
	sendFor(key, &l.out, t, l.clock.header(t, due, v.At), inputs, emit, result)
	return nil
}

func (l *lookup[K, V, R, U]) Follow(t *engine.Train, _ func(U)) error {
	oldest, holding := l.waiting.Next()
	switch {
	case l.hasLoaded():
		l.table.Passed(t, l.clock.firedUpTo(l.Next()))
	case holding: // a table's history must not pile up while it loads
		l.table.Trim(t, min(oldest, l.valuesMark))
	}
	l.flushes.Pass(t, holding, oldest, l.newest)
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
