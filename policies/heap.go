package policies

import "time"

// A rank orders candidates: the highest index first, then the longest queued.
type rank struct {
	index float64
	since time.Duration
}

func (r rank) before(other rank) bool {
	return r.index > other.index || r.index == other.index && r.since < other.since
}

// A heap keeps the item of the first rank at position 0. Unlike container/heap
// it neither allocates nor makes a dynamic call for each comparison.
type heap[T any] []entry[T]

type entry[T any] struct {
	rank rank
	item *T
	slot *int // where the item keeps its position
}

func (h *heap[T]) push(item *T, slot *int, r rank) {
	*h = append(*h, entry[T]{item: item, slot: slot})
	h.rerank(len(*h)-1, r)
}

func (h *heap[T]) remove(i int) {
	last := len(*h) - 1
	moved := (*h)[last]
	(*h)[last] = entry[T]{}
	*h = (*h)[:last]
	if i < last {
		(*h)[i] = moved
		h.rerank(i, moved.rank)
	}
}

func (h heap[T]) rerank(i int, r rank) {
	e := h[i]
	e.rank = r
	for i > 0 && r.before(h[(i-1)/2].rank) {
		h.place(i, h[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].rank.before(h[child].rank) {
			child++
		}
		if !h[child].rank.before(r) {
			break
		}
		h.place(i, h[child])
		i = child
	}
	h.place(i, e)
}

func (h heap[T]) place(i int, e entry[T]) {
	h[i] = e
	*e.slot = i
}
