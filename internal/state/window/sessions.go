package window

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"time"
)

// Sessions groups each key's events into runs in which each follows the last by
// less than Gap. With Gap set, the zero Sessions is empty.
type Sessions[K comparable, V any] struct {
	Gap    time.Duration
	byKey  map[K][]*session[K, V] // in time order; they never overlap
	ends   Agenda[*session[K, V]]
	length int
}

type session[K comparable, V any] struct {
	Span
	key    K
	events []Event[V] // those of one time are in the order in which they came
	end    Timer[*session[K, V]]
}

// Len returns the number of events.
func (s *Sessions[K, V]) Len() int { return s.length }

// Add adds an event, which may join two sessions into one. It adds nothing, and
// returns false, if the session would then have more than limit events.
func (s *Sessions[K, V]) Add(key K, event Event[V], limit int) bool {
	open := s.byKey[key]
	span := Span{event.At, Shift(event.At, s.Gap)}
	from := sort.Search(len(open), func(i int) bool { return open[i].End > span.Start })
	to, size := from, 1
	for ; to < len(open) && open[to].Start < span.End; to++ {
		size += len(open[to].events)
	}
	if size > limit {
		return false
	}

	switch to - from {
	case 0:
		if s.byKey == nil {
			s.byKey = map[K][]*session[K, V]{}
		}
		open = slices.Insert(open, from, &session[K, V]{Span: span, key: key})
		open[from].end.Owner, s.byKey[key] = open[from], open
	case 2:
		s.merge(open[from], open[from+1])
		s.byKey[key] = slices.Delete(open, from+1, to)
	}
	joined := open[from]
	joined.Span = Span{min(joined.Start, span.Start), max(joined.End, span.End)}
	joined.events = append(joined.events, event)
	s.ends.Set(&joined.end, joined.End)
	s.length++
	return true
}

func (s *Sessions[K, V]) merge(into, later *session[K, V]) {
	if len(into.events) < len(later.events) { // copy the shorter
		into.events, later.events = later.events, into.events
	}
	into.events, into.End = append(into.events, later.events...), later.End
	s.ends.Cancel(&later.end)
}

// Next returns the end of the session that ends first, if any is open.
func (s *Sessions[K, V]) Next() (end int64, ok bool) { return s.ends.Next() }

// Pop removes the session that ends first, and returns its events in time order.
func (s *Sessions[K, V]) Pop() (K, Span, []Event[V]) {
	first := s.ends.First()
	s.ends.Cancel(&first.end)
	if open := s.byKey[first.key]; len(open) > 1 {
		open[0], s.byKey[first.key] = nil, open[1:]
	} else {
		delete(s.byKey, first.key)
	}
	s.length -= len(first.events)
	slices.SortStableFunc(first.events, func(a, b Event[V]) int { return cmp.Compare(a.At, b.At) })
	return first.key, first.Span, first.events
}

// All yields every event, in an order in which adding them gives the same sessions.
func (s *Sessions[K, V]) All() iter.Seq2[K, Event[V]] {
	return func(yield func(K, Event[V]) bool) {
		for key, open := range s.byKey {
			for _, session := range open {
				for _, event := range session.events {
					if !yield(key, event) {
						return
					}
				}
			}
		}
	}
}
