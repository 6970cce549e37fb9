package window

import "container/heap"

// Timer is a place in an [Agenda], to be embedded in its owner. The zero Timer is not set.
type Timer[T any] struct {
	Owner T
	at    int64
	order uint64 // breaks ties, first set first
	place int    // its index in the heap, plus one
}

// At returns the time to which the timer is set, if it is.
func (t *Timer[T]) At() (at int64, set bool) { return t.at, t.place > 0 }

// Agenda orders timers by their times. The zero Agenda is empty.
type Agenda[T any] struct {
	timers timerHeap[T]
	sets   uint64
}

// Set sets or moves a timer.
func (a *Agenda[T]) Set(t *Timer[T], at int64) {
	if t.place > 0 && t.at == at {
		return
	}
	a.sets++
	t.at, t.order = at, a.sets
	if t.place == 0 {
		heap.Push(&a.timers, t)
	} else {
		heap.Fix(&a.timers, t.place-1)
	}
}

// Cancel unsets a timer, if it is set.
func (a *Agenda[T]) Cancel(t *Timer[T]) {
	if t.place > 0 {
		heap.Remove(&a.timers, t.place-1)
	}
}

// Next returns the time of the earliest timer, if there is one.
func (a *Agenda[T]) Next() (at int64, ok bool) {
	if len(a.timers) == 0 {
		return 0, false
	}
	return a.timers[0].at, true
}

// First returns the owner of the earliest timer, of which there must be one.
func (a *Agenda[T]) First() T { return a.timers[0].Owner }

type timerHeap[T any] []*Timer[T]

func (h timerHeap[T]) Len() int { return len(h) }

func (h timerHeap[T]) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].order < h[j].order)
}

func (h timerHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap[T]) Push(timer any) {
	t := timer.(*Timer[T])
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap[T]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.place = nil, 0
	*h = (*h)[:last]
	return t
}
