package window

import (
	"iter"
	"slices"
	"sort"
)

// Event is a value and its time.
type Event[V any] struct {
	At    int64
	Value V
}

// Buffer holds one side of a join: each key's events in time order, and those
// of one time in the order in which they came. The zero Buffer is empty.
type Buffer[K comparable, V any] struct {
	byKey  map[K]*history[K, V]
	oldest Agenda[*history[K, V]]
	length int
}

type history[K comparable, V any] struct {
	key    K
	events []Event[V]
	oldest Timer[*history[K, V]]
}

// upTo counts the events that are no later than at.
func (h *history[K, V]) upTo(at int64) int {
	return sort.Search(len(h.events), func(i int) bool { return h.events[i].At > at })
}

// Len returns the number of events.
func (b *Buffer[K, V]) Len() int { return b.length }

// Add adds an event.
func (b *Buffer[K, V]) Add(key K, event Event[V]) {
	h := b.byKey[key]
	if h == nil {
		if b.byKey == nil {
			b.byKey = map[K]*history[K, V]{}
		}
		h = &history[K, V]{key: key}
		h.oldest.Owner, b.byKey[key] = h, h
	}
	h.events = slices.Insert(h.events, h.upTo(event.At), event)
	b.oldest.Set(&h.oldest, h.events[0].At)
	b.length++
}

// Between returns a key's events from first to last, both included. They are
// valid until the buffer changes.
func (b *Buffer[K, V]) Between(key K, first, last int64) []Event[V] {
	h := b.byKey[key]
	if h == nil {
		return nil
	}
	events := h.events[:h.upTo(last)]
	return events[sort.Search(len(events), func(i int) bool { return events[i].At >= first }):]
}

// Next returns the time of the oldest event, if there is one.
func (b *Buffer[K, V]) Next() (at int64, ok bool) { return b.oldest.Next() }

// Pop removes the oldest event.
func (b *Buffer[K, V]) Pop() (K, Event[V]) {
	h := b.oldest.First()
	event := h.events[0]
	h.events[0] = Event[V]{}
	b.length--
	if h.events = h.events[1:]; len(h.events) > 0 {
		b.oldest.Set(&h.oldest, h.events[0].At)
	} else {
		b.oldest.Cancel(&h.oldest)
		delete(b.byKey, h.key)
	}
	return h.key, event
}

// All yields every event, each key's in order.
func (b *Buffer[K, V]) All() iter.Seq2[K, Event[V]] {
	return func(yield func(K, Event[V]) bool) {
		for key, h := range b.byKey {
			for _, event := range h.events {
				if !yield(key, event) {
					return
				}
			}
		}
	}
}
