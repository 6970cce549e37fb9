package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// keyedRows is the table of a Lookup.
//
// In event time, a row that deletes its key is kept as a tombstone, or else an older version that came late would bring
// the key back. A row can be late by any amount, so only an EventTTL, past which rows are dropped, lets a tombstone go.
type keyedRows[K comparable, R any] struct {
	key     func(R) K
	deletes func(R) bool // nil if none does
	timed   bool
	ttl     time.Duration
	rows    *keyedStates[K, version[R]]
	pending *window.Queue[K, version[R]]
	// versions counts each key's changes that are pending, if they have event times.
	versions *state.Table[K, int32]
}

func newKeyedRows[K comparable, R any](clock *stageClock, times lookupTimes, key func(R) K, deletes func(R) bool) table[K, R] {
	r := &keyedRows[K, R]{
		key: key, deletes: deletes, timed: times.rows, ttl: clock.stage.EventTTL,
		rows:    newKeyedStates[K, version[R]](clock.stage, clock.durable),
		pending: window.NewQueue[K, version[R]]("changes", clock.durable), versions: state.NewTable[K, int32](false),
	}
	r.rows.horizon = clock.rules.horizon
	return r
}

func (r *keyedRows[K, R]) isDeletion(row R) bool { return r.deletes != nil && r.deletes(row) }

func (r *keyedRows[K, R]) Change(from int64, v version[R], ticket *message.Ticket) error {
	r.isDeletion(v.Row) // so that a panic is this row's failure
	key := r.key(v.Row)
	if r.timed {
		if r.ttl > 0 && window.Shift(v.At, r.ttl) <= from {
			return message.Late
		}
		if r.pending.Len() >= maxHeld {
			return errTooMuchHeld
		}
		_, versions := r.versions.Open(key)
		if *versions >= maxVersions {
			return errTooManyVersions
		}
		*versions++
	}
	r.pending.Add(key, window.Event[version[R]]{At: from, Value: v, Ticket: hold(ticket)})
	return nil
}

func (r *keyedRows[K, R]) Next() (int64, bool) { return r.pending.Next() }

func (r *keyedRows[K, R]) Apply(t *engine.Train) {
	key, change := r.pending.Pop()
	defer letGo(change.Ticket, nil)
	if id, versions := r.versions.Find(key); versions != nil {
		*versions--
		if *versions == 0 {
			r.versions.Remove(id)
		}
	}
	if old := r.rows.Look(key); r.timed && old != nil && old.Value.At > change.Value.At {
		return
	}
	id, row := r.rows.openAt(key, t.Now, change.At)
	*row = change.Value
	if !r.timed && r.isDeletion(row.Row) {
		r.rows.drop(id)
	}
}

func (r *keyedRows[K, R]) Find(key K, at int64) (_ R, found bool) {
	var none R
	id := r.rows.IDOf(key)
	if id == 0 || r.rows.hasExpired(id, at) {
		return none, false
	}
	row := r.rows.Get(id).Value.Row
	if r.isDeletion(row) {
		return none, false
	}
	return row, true
}

func (r *keyedRows[K, R]) Trim(t *engine.Train, at int64) {
	for from, ok := r.Next(); ok && from <= at; from, ok = r.Next() {
		r.Apply(t)
	}
}

func (r *keyedRows[K, R]) Passed(t *engine.Train, at int64) { r.rows.expireAt(t.Now, at) }

func (r *keyedRows[K, R]) Kept() *state.Kept {
	return &state.Kept{Books: append(r.rows.kept.Books, &r.pending.Book), Loaded: func(now time.Duration) {
		r.rows.kept.Loaded(now)
		r.pending.Restored()
		for change := range r.pending.Book.All {
			_, versions := r.versions.Open(change.Key)
			*versions++
		}
	}}
}
