package message

import (
	"math/bits"
	"reflect"
)

// MaxTrain is the most messages that a train holds.
const MaxTrain = 256

// Buffer holds the messages of an inbox or a train, in order. It grows on
// demand; its owner bounds it.
type Buffer interface {
	Len() int
	// Header returns the header at position i, valid until the buffer changes.
	Header(i int) *Header
	// Take moves n messages, from position on, to train, which must be empty
	// and of the same type.
	Take(train Buffer, position, n int)
	// Delete removes n messages, from position on.
	Delete(position, n int)
	// Clear removes all.
	Clear()
}

// Ring is the Buffer of a T.
type Ring[T any] struct {
	items        []Message[T] // its length is 0 or a power of two
	head, length int
	pointers     bool // values may hold pointers, so must be cleared on leaving
	// No message from this position on has a ticket. So one that is traced does
	// not make every later one pay for clearing.
	ticketed int
}

// NewRing returns an empty ring.
func NewRing[T any]() *Ring[T] { return &Ring[T]{pointers: holdsPointers(reflect.TypeFor[T]())} }

// Messages returns all that a train holds, which is always in one piece.
func (r *Ring[T]) Messages() []Message[T] { return r.items[:r.length] }

// Receive moves messages to the back. None after the first so many has a ticket.
func (r *Ring[T]) Receive(messages []Message[T], ticketed int) {
	if ticketed > 0 {
		r.ticketed = r.length + ticketed
	}
	if r.push(messages); r.pointers {
		ticketed = len(messages)
	}
	clear(messages[:ticketed])
}

// Len implements Buffer.
func (r *Ring[T]) Len() int { return r.length }

func (r *Ring[T]) at(i int) *Message[T] { return &r.items[(r.head+i)&(len(r.items)-1)] }

// Header implements Buffer.
func (r *Ring[T]) Header(i int) *Header { return &r.at(i).Header }

// span returns n messages from position on, in two pieces if they wrap.
func (r *Ring[T]) span(position, n int) (first, second []Message[T]) {
	if n == 0 {
		return nil, nil
	}
	start := (r.head + position) & (len(r.items) - 1)
	if end := start + n; end > len(r.items) {
		return r.items[start:], r.items[:end-len(r.items)]
	}
	return r.items[start : start+n], nil
}

func (r *Ring[T]) push(messages []Message[T]) {
	if len(messages) == 1 && r.length < len(r.items) {
		*r.at(r.length) = messages[0]
		r.length++
		return
	}
	if need := r.length + len(messages); need > len(r.items) {
		grown := make([]Message[T], 1<<bits.Len(uint(need-1)))
		first, second := r.span(0, r.length)
		copy(grown[copy(grown, first):], second)
		r.items, r.head = grown, 0
	}
	first, second := r.span(r.length, len(messages))
	copy(second, messages[copy(first, messages):])
	r.length += len(messages)
}

// Take implements Buffer.
func (r *Ring[T]) Take(train Buffer, position, n int) {
	to := train.(*Ring[T])
	if n == r.length && r.head == 0 && len(r.items) <= MaxTrain {
		*r, *to = *to, *r // a queue that keeps up copies nothing
		return
	}
	to.ticketed = min(max(r.ticketed-position, 0), n)
	first, second := r.span(position, n)
	to.push(first)
	if second != nil {
		to.push(second)
	}
	r.Delete(position, n)
}

// Delete implements Buffer.
func (r *Ring[T]) Delete(position, n int) {
	// Close the gap from the shorter side.
	after := r.length - position - n
	var first, second []Message[T]
	if position <= after {
		for i := position - 1; i >= 0; i-- {
			*r.at(i + n) = *r.at(i)
		}
		first, second = r.span(0, n)
		r.head += n
	} else {
		for i := position; i < position+after; i++ {
			*r.at(i) = *r.at(i + n)
		}
		first, second = r.span(r.length-n, n)
	}
	if r.pointers || r.ticketed > 0 {
		clear(first)
		clear(second)
		r.ticketed = max(r.ticketed-n, min(r.ticketed, position))
	}
	if r.length -= n; r.length == 0 {
		r.head = 0 // keeps a train in one piece, and a short queue in few cache lines
	}
}

// Clear implements Buffer.
func (r *Ring[T]) Clear() {
	if r.pointers || r.ticketed > 0 {
		r.Delete(0, r.length)
	}
	r.head, r.length = 0, 0
}
