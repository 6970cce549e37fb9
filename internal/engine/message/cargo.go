package message

import (
	"reflect"
	"time"
)

// Load is a [Cargo] of any type.
type Load interface {
	Len() int
	// Unpack lays the messages out for the train. Their Queued times are right only if
	// that is asked for, or they have tickets. It needs no lock, and nor do Header and Clear.
	Unpack(queued bool)
	Header(i int) *Header
	// Clear lets go of what a range of the messages refer to.
	Clear(from, until int)
	// Copy adds a range of the messages, which have been unpacked, to a cargo of the same type.
	Copy(from, until int, to Load)
	// Return empties the cargo, once it has all been cleared. It needs the lock of the queue that lent it.
	Return()
}

// Cargo is the messages of a train. They are borrowed, from a queue or from the stage above.
type Cargo[T any] struct {
	// Messages is valid once it has been unpacked.
	Messages []Message[T]

	length       int
	lender       *Queue[T]
	pieces       []piece[T]
	whole, aside []Message[T] // for pieces that are joined, and one from within a chunk
	pointers     bool
	ticketed     bool
}

type piece[T any] struct {
	messages []Message[T]
	chunk    *chunk[T] // nil if they are in none
	stamps   bool
	stamp    Stamp
}

// NewCargo returns an empty cargo.
func NewCargo[T any]() *Cargo[T] { return &Cargo[T]{pointers: HoldsPointers(reflect.TypeFor[T]())} }

// Len implements Load.
func (c *Cargo[T]) Len() int { return c.length }

// Borrow fills an empty cargo with messages that pass through no queue.
func (c *Cargo[T]) Borrow(messages []Message[T], ticketed bool, now time.Duration) {
	c.length, c.ticketed = len(messages), ticketed
	c.pieces = append(c.pieces, piece[T]{messages: messages, stamps: true, stamp: Stamp{Earliest: now, Now: now}})
}

// Add puts a message in a cargo that has borrowed none. It needs no unpacking.
func (c *Cargo[T]) Add(m Message[T]) {
	c.aside = append(c.aside[:c.length], m)
	c.Messages, c.length, c.ticketed = c.aside, c.length+1, c.ticketed || m.Ticket != nil
}

// Copy implements Load.
func (c *Cargo[T]) Copy(from, until int, to Load) {
	for _, m := range c.Messages[from:until] {
		to.(*Cargo[T]).Add(m)
	}
}

// Unpack implements Load.
func (c *Cargo[T]) Unpack(queued bool) {
	for i := range c.pieces {
		if p := &c.pieces[i]; p.stamps && (queued || c.ticketed || p.stamp.Arrived) {
			for j := range p.messages {
				p.stamp.apply(&p.messages[j].Header)
			}
		}
	}
	if len(c.pieces) == 1 {
		c.Messages = c.pieces[0].messages
		return
	} else if len(c.pieces) == 0 {
		return
	}
	c.whole = c.whole[:0]
	for _, p := range c.pieces {
		if c.whole = append(c.whole, p.messages...); c.pointers || c.ticketed {
			clear(p.messages)
		}
	}
	c.Messages = c.whole
}

// Header implements Load.
func (c *Cargo[T]) Header(i int) *Header { return &c.Messages[i].Header }

// Clear implements Load.
func (c *Cargo[T]) Clear(from, until int) {
	if c.pointers || c.ticketed {
		clear(c.Messages[from:until])
	}
}

// Return implements Load.
func (c *Cargo[T]) Return() {
	for i := range c.pieces {
		if p := &c.pieces[i]; p.chunk != nil {
			c.lender.release(p.chunk)
		}
		c.pieces[i].messages, c.pieces[i].chunk = nil, nil
	}
	c.Messages, c.length, c.pieces, c.ticketed = nil, 0, c.pieces[:0], false
}
