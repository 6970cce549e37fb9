package window

import (
	"cmp"
	"iter"
	"slices"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// Event is a value, its time, and its ticket, which may be nil.
type Event[V any] struct {
	At     int64
	Value  V
	Ticket *message.Ticket
}

// events holds the values and tickets of each key's events. Their times and their order are their owner's to keep.
type events[K comparable, V any] struct {
	// Book has a record for each event, which a number tells from others.
	Book    state.Book[K, V]
	roots   *state.Table[K, state.ID]
	values  state.Pool[V]
	tickets state.Column[*message.Ticket]

	journal  *state.Journal
	labels   state.Column[label] // with a journal
	numbered int64
	restored []restored[K, V]
	origin   state.Origin // of the event that is being added
}

type label struct {
	number int64
	owner  state.ID
}

type restored[K comparable, V any] struct {
	key    K
	number int64
	event  Event[V]
	origin state.Origin
}

func (e *events[K, V]) open(name string, durable bool, all iter.Seq2[K, Event[V]], timeOf func(state.ID) int64) {
	e.roots, e.values = state.NewTable[K, state.ID](durable), state.NewPool[V](durable)
	e.Book = state.Book[K, V]{Name: name, Durable: durable}
	e.Book.All = func(yield func(state.Record[K, V]) bool) {
		var number int64
		all(func(key K, event Event[V]) bool {
			number++
			return yield(state.Record[K, V]{Key: key, Note: noteOf(number, event.At, event.Ticket), Value: event.Value})
		})
	}
	e.Book.Restore = func(r *state.Record[K, V], origin state.Origin) {
		e.restored = append(e.restored, restored[K, V]{r.Key, r.Place[0], Event[V]{r.At, r.Value, origin.Carry}, origin})
	}
	e.journal = e.Book.Journal(func(id state.ID, r *state.Record[K, V]) {
		label := e.labels.Get(id)
		r.Key, r.Note, r.Value = e.roots.Peek(label.owner).Key, noteOf(label.number, timeOf(id), nil), *e.values.Peek(id)
	})
}

func noteOf(number, at int64, ticket *message.Ticket) state.Note {
	note := state.Note{Place: [2]int64{number}, At: at, Flags: state.HasAt}
	if ticket != nil && ticket.Tracked {
		note.Flags |= state.Tracked
	}
	return note
}

// replay adds the events that have been restored, in the order in which they first came.
func (e *events[K, V]) replay(add func(K, Event[V])) {
	replay(e.restored, func(r restored[K, V]) {
		e.numbered, e.origin = r.number-1, r.origin
		add(r.key, r.event)
	})
	e.restored, e.origin = nil, state.Origin{}
}

func replay[K comparable, V any](all []restored[K, V], add func(restored[K, V])) {
	slices.SortFunc(all, func(a, b restored[K, V]) int { return cmp.Compare(a.number, b.number) })
	for _, r := range all {
		if r.event.Ticket != nil {
			r.event.Ticket.RetainParked()
		}
		add(r)
	}
}

// Len returns the number of events.
func (e *events[K, V]) Len() int { return e.values.Len() }

func (e *events[K, V]) add(owner state.ID, event Event[V]) state.ID {
	id, value := e.values.Add()
	if *value = event.Value; event.Ticket != nil {
		*e.tickets.At(id) = event.Ticket
	}
	if e.journal != nil {
		e.numbered++
		*e.labels.At(id) = label{e.numbered, owner}
		e.journal.Restored(id, e.origin)
	}
	return id
}

func (e *events[K, V]) get(id state.ID, at int64) Event[V] {
	return Event[V]{at, e.values.Get(id), e.tickets.Get(id)}
}

// take must come before the event's key is removed.
func (e *events[K, V]) take(id state.ID, at int64) Event[V] {
	e.journal.Remove(id)
	event := Event[V]{at, e.values.Get(id), e.tickets.Take(id)}
	e.values.Remove(id)
	return event
}
