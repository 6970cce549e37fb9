package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// keyedRows is the table of a Lookup.
type keyedRows[K comparable, R any] struct {
	key     func(R) K
	deletes func(R) bool
	pending *window.Queue[K, version[R]]
	rows    *keyedStates[K, version[R]]
}

func (r *keyedRows[K, R]) Change(from int64, v version[R], ticket *message.Ticket) {
	if r.deletes != nil {
		r.deletes(v.Row) // so that a panic is this row's failure
	}
	r.pending.Add(r.key(v.Row), window.Event[version[R]]{At: from, Value: v, Ticket: hold(ticket)})
}

func (r *keyedRows[K, R]) Next() (int64, bool) { return r.pending.Next() }

func (r *keyedRows[K, R]) Apply(t *engine.Train) {
	key, change := r.pending.Pop()
	defer letGo(change.Ticket, nil)
	if old := r.rows.Look(key); old != nil && old.Value.At > change.Value.At {
		return
	}
	id, row := r.rows.openAt(key, t.Now, change.At)
	if *row = change.Value; r.deletes != nil && r.deletes(row.Row) {
		r.rows.drop(id)
	}
}

func (r *keyedRows[K, R]) Find(key K, at int64) (row R, found bool) {
	if id := r.rows.IDOf(key); id != 0 && !r.rows.hasExpired(id, at) {
		return r.rows.Get(id).Value.Row, true
	}
	return row, false
}

func (r *keyedRows[K, R]) Passed(t *engine.Train, at int64) { r.rows.expireAt(t.Now, at) }

func (r *keyedRows[K, R]) Kept() *state.Kept {
	return &state.Kept{Books: append(r.rows.kept.Books, &r.pending.Book), Loaded: func(now time.Duration) {
		r.rows.kept.Loaded(now)
		r.pending.Restored()
	}}
}
