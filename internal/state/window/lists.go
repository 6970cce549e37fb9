package window

import "github.com/actord/actord/internal/state"

// Lists holds each key's events for good, in the order in which they came.
type Lists[K comparable, V any] struct {
	events[K, V]
	links state.Column[listed] // a key's root is its last event, which leads round to its first
}

type listed struct {
	at   int64
	next state.ID
}

// NewLists returns empty lists.
func NewLists[K comparable, V any](name string, durable bool) *Lists[K, V] {
	l := new(Lists[K, V])
	l.open(name, durable, l.all, func(id state.ID) int64 { return l.links.Get(id).at })
	return l
}

// Restored follows the last record that its book restores.
func (l *Lists[K, V]) Restored() { l.replay(l.Add) }

// Add adds an event.
func (l *Lists[K, V]) Add(key K, event Event[V]) {
	owner, last := l.roots.Open(key)
	id := l.add(owner, event)
	added := listed{event.At, id}
	if *last != 0 {
		added.next, l.links.At(*last).next = l.links.At(*last).next, id
	}
	*l.links.At(id), *last = added, id
}

// Each gives visit a key's events. It must not change the lists.
func (l *Lists[K, V]) Each(key K, visit func(Event[V])) {
	if _, last := l.roots.Find(key); last != nil {
		l.upTo(*last, func(e Event[V]) bool { visit(e); return true })
	}
}

func (l *Lists[K, V]) upTo(last state.ID, yield func(Event[V]) bool) bool {
	for id := l.links.Get(last).next; yield(l.get(id, l.links.Get(id).at)); id = l.links.Get(id).next {
		if id == last {
			return true
		}
	}
	return false
}

func (l *Lists[K, V]) all(yield func(K, Event[V]) bool) {
	for _, entry := range l.roots.All() {
		if !l.upTo(entry.Value, func(e Event[V]) bool { return yield(entry.Key, e) }) {
			return
		}
	}
}
