package window

import (
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// Queue holds events of any keys in time order, and those of one time in the order in which they came.
type Queue[K comparable, V any] struct {
	// Book has a record for each event.
	Book   state.Book[K, V]
	events state.Pool[state.Entry[K, V]]
	places state.Column[place]
	// Most come in order, and join a line. The rest take a place in the agenda.
	head, tail state.ID
	strays     state.Agenda

	tickets  state.Column[*message.Ticket]
	journal  *state.Journal
	numbered int64
	restored []restored[K, V]
}

type place struct {
	at, number int64
	next       state.ID
	waits      bool
}

// NewQueue returns an empty queue. It never packs its events, which are expected to leave soon.
func NewQueue[K comparable, V any](name string, durable bool) *Queue[K, V] {
	q := new(Queue[K, V])
	q.Book = state.Book[K, V]{Name: name, Durable: durable}
	describe := func(id state.ID, r *state.Record[K, V]) {
		p, e := q.places.Get(id), q.events.Peek(id)
		r.Key, r.Note, r.Value = e.Key, noteOf(p.number, p.at, q.tickets.Get(id)), e.Value
	}
	q.Book.All = func(yield func(state.Record[K, V]) bool) {
		for id, left := state.ID(1), q.Len(); left > 0; id++ {
			if !q.places.Get(id).waits {
				continue
			}
			var r state.Record[K, V]
			left--
			if describe(id, &r); !yield(r) {
				return
			}
		}
	}
	q.Book.Restore = func(r *state.Record[K, V], origin state.Origin) {
		q.restored = append(q.restored, restored[K, V]{r.Key, r.Place[0], Event[V]{r.At, r.Value, origin.Carry}, origin})
	}
	q.journal = q.Book.Journal(describe)
	return q
}

// Restored follows the last record that its book restores.
func (q *Queue[K, V]) Restored() {
	replay(q.restored, func(r restored[K, V]) {
		q.numbered = r.number
		q.add(r.key, r.event, r.origin)
	})
	q.restored = nil
}

// Len returns the number of events.
func (q *Queue[K, V]) Len() int { return q.events.Len() }

// Add adds an event.
func (q *Queue[K, V]) Add(key K, event Event[V]) {
	q.numbered++
	q.add(key, event, state.Origin{})
}

func (q *Queue[K, V]) add(key K, event Event[V], origin state.Origin) {
	id, entry := q.events.Add()
	entry.Key, entry.Value, *q.places.At(id) = key, event.Value, place{at: event.At, number: q.numbered, waits: true}
	if q.journal.Restored(id, origin); event.Ticket != nil {
		*q.tickets.At(id) = event.Ticket
	}
	switch {
	case q.head == 0:
		q.head, q.tail = id, id
	case q.places.At(q.tail).at <= event.At:
		q.places.At(q.tail).next, q.tail = id, id
	default:
		q.strays.Set(id, event.At)
	}
}

func (q *Queue[K, V]) first() state.ID {
	if at, ok := q.strays.Next(); ok {
		stray, head := q.strays.First(), q.places.Get(q.head)
		if q.head == 0 || at < head.at || at == head.at && q.places.Get(stray).number < head.number {
			return stray
		}
	}
	return q.head
}

// Next returns the time of the oldest event, if there is one.
func (q *Queue[K, V]) Next() (at int64, ok bool) {
	id := q.first()
	return q.places.Get(id).at, id != 0
}

// Pop removes the oldest event.
func (q *Queue[K, V]) Pop() (K, Event[V]) {
	id := q.first()
	q.journal.Remove(id)
	p, entry := q.places.Take(id), q.events.Get(id)
	if q.events.Remove(id); id == q.head {
		q.head = p.next
	} else {
		q.strays.Cancel(id)
	}
	return entry.Key, Event[V]{p.at, entry.Value, q.tickets.Take(id)}
}
