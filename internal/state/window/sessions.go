package window

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/state"
)

// Sessions groups each key's events into runs in which each follows the last by less than a gap.
type Sessions[K comparable, V any] struct {
	events[K, V]
	links    state.Column[link] // by event
	gap      time.Duration
	sessions state.Pool[session]
	starts   forest       // of each key's sessions, which never overlap
	ends     state.Agenda // by session
}

// A session lists its events. Those of one time are in the order in which they came.
type session struct {
	end             int64
	key, head, tail state.ID
	size            int32
}

type link struct {
	at   int64
	next state.ID
}

// NewSessions returns sessions that have no events.
func NewSessions[K comparable, V any](gap time.Duration, durable bool) *Sessions[K, V] {
	s := &Sessions[K, V]{gap: gap}
	s.open("values", durable, s.all(), func(id state.ID) int64 { return s.links.At(id).at })
	return s
}

// Restored follows the last record that its book restores.
func (s *Sessions[K, V]) Restored() {
	s.replay(func(key K, event Event[V]) { s.Add(key, event, math.MaxInt32) })
}

// Add adds an event, which may join two sessions into one. It adds nothing, and
// returns false, if the session would then have more than limit events.
func (s *Sessions[K, V]) Add(key K, event Event[V], limit int) bool {
	owner, root := s.roots.Open(key)
	end := Shift(event.At, s.gap)
	var earlier, later session
	before, after := s.starts.around(*root, event.At)
	if before != 0 && s.sessions.At(before).end > event.At {
		earlier = *s.sessions.At(before)
	}
	if after != 0 && s.starts.at(after) < end {
		later = *s.sessions.At(after)
	}
	if int(earlier.size+later.size) >= limit {
		return false
	}

	id := s.add(owner, event)
	*s.links.At(id) = link{event.At, later.head}
	joined := session{end, owner, cmp.Or(earlier.head, id), cmp.Or(later.tail, id), earlier.size + later.size + 1}
	if later.size > 0 {
		joined.end = later.end
		s.forget(root, after)
	}
	if earlier.size > 0 {
		joined.end, s.links.At(earlier.tail).next = max(joined.end, earlier.end), id
	} else {
		before, _ = s.sessions.Add()
		*root = s.starts.insert(*root, before, event.At)
	}
	*s.sessions.At(before) = joined
	s.ends.Set(before, joined.end)
	return true
}

func (s *Sessions[K, V]) forget(root *state.ID, session state.ID) {
	*root = s.starts.remove(*root, session)
	s.ends.Cancel(session)
	s.sessions.Remove(session)
}

// Next returns the end of the session that ends first, if any is open.
func (s *Sessions[K, V]) Next() (end int64, ok bool) { return s.ends.Next() }

// Pop removes the session that ends first, and returns its events in time order.
func (s *Sessions[K, V]) Pop() (K, Span, []Event[V]) {
	id := s.ends.First()
	first := *s.sessions.At(id)
	events := make([]Event[V], 0, first.size)
	for event := first.head; event != 0; event = s.links.At(event).next {
		events = append(events, s.take(event, s.links.At(event).at))
	}
	entry := s.roots.At(first.key)
	key, span := entry.Key, Span{s.starts.at(id), first.end}
	if s.forget(&entry.Value, id); entry.Value == 0 {
		s.roots.Remove(first.key)
	}
	slices.SortStableFunc(events, func(a, b Event[V]) int { return cmp.Compare(a.At, b.At) })
	return key, span, events
}

// all yields every event, in an order in which adding them gives the same sessions.
func (s *Sessions[K, V]) all() iter.Seq2[K, Event[V]] {
	return func(yield func(K, Event[V]) bool) {
		for _, entry := range s.roots.All() {
			each := func(session state.ID) bool {
				event := s.sessions.At(session).head
				for event != 0 && yield(entry.Key, s.get(event, s.links.At(event).at)) {
					event = s.links.At(event).next
				}
				return event == 0
			}
			if !s.starts.between(entry.Value, math.MinInt64, math.MaxInt64, each) {
				return
			}
		}
	}
}
