package message

import (
	"math/bits"
	"reflect"
	"slices"
	"sort"
	"time"
)

// MaxTrain is the most messages that a lane, a chunk or a stage's own train holds.
const MaxTrain = 256

// Buffer is a [Queue] of any type.
type Buffer interface {
	Len() int
	// Times returns those of the message at position i.
	Times(i int) (born, arrived, queued time.Duration)
	// Lend moves n messages, from position on, to a train's cargo, which must be empty and of the same type.
	Lend(to Load, position, n int)
	// Drop removes n messages, from position on, and shows each to visit first.
	Drop(position, n int, visit func(*Header))
}

// Stamp is what joining a queue does to a header.
type Stamp struct {
	Earliest, Now time.Duration // its Queued time is brought between these
	Arrived       bool          // it is also new to the server
}

func (s Stamp) apply(h *Header) {
	if h.Queued = min(max(h.Queued, s.Earliest), s.Now); s.Arrived {
		h.Arrived = h.Queued
	}
}

// Queue holds the messages of an inbox, in chunks. It can take over a sender's
// memory, and lends its own to trains, so whoever guards it need copy nothing.
// It grows on demand; its owner bounds it.
type Queue[T any] struct {
	chunks      []*chunk[T] // from first on
	first       int
	start, stop int64 // the numbers of its first message, and of the next to come
	spare       []*chunk[T]
	pointers    bool // values may hold pointers, so must be cleared on leaving
}

type chunk[T any] struct {
	items      []Message[T]
	head, tail int   // of those that wait
	stop       int64 // the number of the message after its last
	borrowers  int   // cargoes, and the queue itself while it lists the chunk
	ticketed   bool  // some message may have a ticket
	// One that was adopted takes no more, and its messages have yet to be stamped.
	adopted bool
	stamp   Stamp
}

// maxSpare is enough chunks for a queue of the default size to allocate none.
const maxSpare = 12

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{pointers: HoldsPointers(reflect.TypeFor[T]())} }

// Len implements Buffer.
func (q *Queue[T]) Len() int { return int(q.stop - q.start) }

// find returns the place in chunks of the message at a position, and its place in that chunk.
func (q *Queue[T]) find(position int) (i, j int) {
	number := q.start + int64(position)
	if i = q.first; number >= q.chunks[i].stop {
		i += sort.Search(len(q.chunks)-i, func(k int) bool { return q.chunks[q.first+k].stop > number })
	}
	return i, q.chunks[i].tail - int(q.chunks[i].stop-number)
}

// Times implements Buffer.
func (q *Queue[T]) Times(position int) (born, arrived, queued time.Duration) {
	i, j := q.find(position)
	c := q.chunks[i]
	h := Header{Born: c.items[j].Born, Arrived: c.items[j].Arrived, Queued: c.items[j].Queued}
	if c.adopted {
		c.stamp.apply(&h)
	}
	return h.Born, h.Arrived, h.Queued
}

// addChunk lists an empty chunk, with whatever memory a spare one had.
func (q *Queue[T]) addChunk() (c *chunk[T]) {
	if last := len(q.spare) - 1; last >= 0 {
		c, q.spare = q.spare[last], q.spare[:last]
	} else {
		c = new(chunk[T])
	}
	if 2*q.first >= len(q.chunks) {
		q.chunks, q.first = slices.Delete(q.chunks, 0, q.first), 0
	}
	c.borrowers, q.chunks = 1, append(q.chunks, c)
	return c
}

func (q *Queue[T]) release(c *chunk[T]) {
	if c.borrowers--; c.borrowers == 0 && len(q.spare) < maxSpare {
		*c = chunk[T]{items: c.items}
		q.spare = append(q.spare, c)
	}
}

// Push copies messages to the back, and clears what they refer to where they were.
func (q *Queue[T]) Push(messages []Message[T], stamp Stamp) {
	for len(messages) > 0 {
		var c *chunk[T]
		if last := len(q.chunks) - 1; last >= q.first {
			c = q.chunks[last]
		}
		if c == nil || c.adopted || c.tail == len(c.items) {
			size := min(max(4, 2*(q.Len()+len(messages))), MaxTrain)
			if c = q.addChunk(); 2*len(c.items) < size {
				c.items = make([]Message[T], 1<<bits.Len(uint(size-1)))
			}
		}
		n := min(len(messages), len(c.items)-c.tail)
		for i := range messages[:n] {
			m := &c.items[c.tail+i]
			*m = messages[i]
			if stamp.apply(&m.Header); m.Ticket != nil {
				c.ticketed, messages[i].Ticket = true, nil
			}
		}
		if q.pointers {
			clear(messages[:n])
		}
		q.stop += int64(n)
		c.tail, c.stop, messages = c.tail+n, q.stop, messages[n:]
	}
}

// Adopt takes over items, of which those from head to tail join the queue. It
// returns other memory, which may be empty, in exchange.
func (q *Queue[T]) Adopt(items []Message[T], head, tail int, ticketed bool, stamp Stamp) (other []Message[T]) {
	c := q.addChunk()
	q.stop += int64(tail - head)
	other, *c = c.items, chunk[T]{items, head, tail, q.stop, 1, ticketed, true, stamp}
	return other
}

// Lend implements Buffer.
func (q *Queue[T]) Lend(to Load, position, n int) {
	cargo := to.(*Cargo[T])
	cargo.length, cargo.lender = n, q
	q.remove(position, n, func(c *chunk[T], from, until int) {
		piece := piece[T]{messages: c.items[from:until], stamps: c.adopted, stamp: c.stamp}
		if cargo.ticketed = cargo.ticketed || c.ticketed; from == c.head {
			c.borrowers++
			piece.chunk = c
		} else { // the gap is about to be closed
			cargo.aside = append(cargo.aside[:0], piece.messages...)
			piece.messages = cargo.aside
		}
		cargo.pieces = append(cargo.pieces, piece)
	})
}

// Drop implements Buffer.
func (q *Queue[T]) Drop(position, n int, visit func(*Header)) {
	q.remove(position, n, func(c *chunk[T], from, until int) {
		for i := from; i < until; i++ {
			visit(&c.items[i].Header)
		}
		clear(c.items[from:until])
	})
}

// remove takes n messages out, from position on, and first shows each run of them to leaving.
func (q *Queue[T]) remove(position, n int, leaving func(c *chunk[T], from, until int)) {
	for n > 0 {
		i, from := q.find(position)
		c := q.chunks[i]
		count := min(n, c.tail-from)
		leaving(c, from, from+count)
		if from > c.head {
			copy(c.items[c.head+count:], c.items[c.head:from])
			clear(c.items[c.head : c.head+count])
		}
		// Renumber whichever side of the gap is shorter.
		if c.head, n = c.head+count, n-count; i-q.first < len(q.chunks)-i {
			q.start += int64(count)
			for _, earlier := range q.chunks[q.first:i] {
				earlier.stop += int64(count)
			}
		} else {
			q.stop -= int64(count)
			for _, later := range q.chunks[i:] {
				later.stop -= int64(count)
			}
		}
		if c.head < c.tail {
			continue
		}
		if q.release(c); i == q.first {
			q.chunks[i], q.first = nil, i+1
		} else {
			q.chunks = slices.Delete(q.chunks, i, i+1)
		}
	}
}
