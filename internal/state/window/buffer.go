package window

import (
	"iter"
	"math"

	"github.com/actord/actord/internal/state"
)

// Buffer holds one side of a join: each key's events in time order, and those
// of one time in the order in which they came.
type Buffer[K comparable, V any] struct {
	events[K, V]
	order  forest
	oldest state.Agenda // by key
}

// NewBuffer returns an empty buffer.
func NewBuffer[K comparable, V any](name string, durable bool) *Buffer[K, V] {
	b := new(Buffer[K, V])
	b.open(name, durable, b.all(), b.order.at)
	return b
}

// Restored follows the last record that its book restores.
func (b *Buffer[K, V]) Restored() { b.replay(b.Add) }

// Add adds an event.
func (b *Buffer[K, V]) Add(key K, event Event[V]) {
	owner, root := b.roots.Open(key)
	*root = b.order.insert(*root, b.add(owner, event), event.At)
	if oldest, set := b.oldest.At(owner); !set || event.At < oldest {
		b.oldest.Set(owner, event.At)
	}
}

// Between gives visit a key's events from first to last, both included. It must not change the buffer.
func (b *Buffer[K, V]) Between(key K, first, last int64, visit func(Event[V])) {
	if _, root := b.roots.Find(key); root != nil {
		b.order.between(*root, first, last, func(id state.ID) bool {
			visit(b.get(id, b.order.at(id)))
			return true
		})
	}
}

// Next returns the time of the oldest event, if there is one.
func (b *Buffer[K, V]) Next() (at int64, ok bool) { return b.oldest.Next() }

// Pop removes the oldest event.
func (b *Buffer[K, V]) Pop() (K, Event[V]) {
	owner := b.oldest.First()
	entry := b.roots.At(owner)
	key, id := entry.Key, b.order.first(entry.Value)
	event := b.take(id, b.order.at(id))
	if entry.Value = b.order.remove(entry.Value, id); entry.Value != 0 {
		b.oldest.Set(owner, b.order.at(b.order.first(entry.Value)))
	} else {
		b.oldest.Cancel(owner)
		b.roots.Remove(owner)
	}
	return key, event
}

// all yields every event, each key's in order.
func (b *Buffer[K, V]) all() iter.Seq2[K, Event[V]] {
	return func(yield func(K, Event[V]) bool) {
		for _, entry := range b.roots.All() {
			each := func(id state.ID) bool { return yield(entry.Key, b.get(id, b.order.at(id))) }
			if !b.order.between(entry.Value, math.MinInt64, math.MaxInt64, each) {
				return
			}
		}
	}
}
