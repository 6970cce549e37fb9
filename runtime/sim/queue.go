package sim

import (
	"sort"
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
)

type message struct {
	policies.Message
	queued    time.Duration // when it joined this stage's queue
	service   time.Duration // what it needs at this stage
	remaining float64       // of that, in nanoseconds
	dice      chance.Dice
	caller
	failures int16
	replica  uint16 // at a keyed stage
	number   uint32 // at one that keeps order
}

// A caller is one of a class's tenants.
type caller struct {
	member int32 // among those of its kind
	kind   uint8
}

// A queue is a ring of messages, in the order they joined it.
type queue struct {
	ring       []message // its length is a power of two
	head, size int
}

func (q *queue) at(i int) *message { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// push makes room at the back, for the caller to fill.
func (q *queue) push() *message {
	if q.size == len(q.ring) {
		ring := make([]message, max(2*q.size, 4))
		copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
	q.size++
	return q.at(q.size - 1)
}

// remove closes the gap from the nearer end.
func (q *queue) remove(i int) {
	q.size--
	if i > q.size/2 {
		for ; i < q.size; i++ {
			*q.at(i) = *q.at(i + 1)
		}
		return
	}
	for ; i > 0; i-- {
		*q.at(i) = *q.at(i - 1)
	}
	q.head = (q.head + 1) & (len(q.ring) - 1)
}

// restore puts a preempted message back in its place.
func (q *queue) restore(m *message) {
	place := sort.Search(q.size, func(i int) bool { return q.at(i).queued >= m.queued })
	q.push()
	if place > q.size/2 {
		for i := q.size - 1; i > place; i-- {
			*q.at(i) = *q.at(i - 1)
		}
	} else {
		q.head = (q.head - 1) & (len(q.ring) - 1)
		for i := range place {
			*q.at(i) = *q.at(i + 1)
		}
	}
	*q.at(place) = *m
}
