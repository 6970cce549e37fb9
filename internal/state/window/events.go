package window

import "github.com/actord/actord/internal/state"

// Event is a value and its time.
type Event[V any, N comparable] struct {
	At    int64
	Value V
	Note  N
}

// events holds the values and notes of events, but not their times.
type events[V any, N comparable] struct {
	values state.Pool[V]
	notes  state.Column[N]
}

func newEvents[V any, N comparable]() events[V, N] { return events[V, N]{values: state.NewPool[V]()} }

// Len returns the number of events.
func (e *events[V, N]) Len() int { return e.values.Len() }

func (e *events[V, N]) add(event Event[V, N]) state.ID {
	id, value := e.values.Add()
	if *value = event.Value; event.Note != *new(N) {
		*e.notes.At(id) = event.Note
	}
	return id
}

func (e *events[V, N]) get(id state.ID, at int64) Event[V, N] {
	return Event[V, N]{at, e.values.Get(id), e.notes.Get(id)}
}

func (e *events[V, N]) take(id state.ID, at int64) Event[V, N] {
	event := Event[V, N]{at, e.values.Get(id), e.notes.Take(id)}
	e.values.Remove(id)
	return event
}
