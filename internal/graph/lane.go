package graph

import (
	"time"
)

// MaxTrain is the most messages that a train or a lane holds.
const MaxTrain = 256

// Outbox is where one handler or source emits. It has a lane for each queue
// below it, so that emitting takes no lock.
type Outbox struct {
	// Current is the header that emitted values get.
	Current *Header
	// Attention asks a running handler to call the engine at its next chance.
	Attention signal
	Courier   Courier
	// Only is its lane, if it has just one and nothing converts values on the way.
	Only Lane
}

// Courier is the engine's side of an outbox.
type Courier interface {
	// MakeRoom returns once the lane has been grown or rewound.
	MakeRoom(full Lane)
	// Flush passes on what can be passed on, without waiting.
	Flush()
}

// Lane holds what has been emitted for one queue. The engine may read it while
// its owner writes, so a handler that blocks does not hold up its earlier output.
type Lane interface {
	// Pending returns how many messages have not been sent.
	Pending() int
	// Send moves the next n messages to a queue's buffer, with their Queued
	// times brought between earliest and now. With arrived, they are also new to its server.
	Send(to Buffer, n int, earliest, now time.Duration, arrived bool)
	// Size returns how many messages fit in an empty lane.
	Size() int
	// Grow enlarges the lane, unless it is at MaxTrain. Neither it nor Rewind
	// may overlap the owner's writing or the engine's reading.
	Grow() bool
	// Rewind makes the lane's space free again if nothing is pending.
	Rewind()
}

type lane[T any] struct {
	out       *Outbox
	items     []Message[T]
	written   int    // the owner's
	published cursor // written, for the engine
	sent      int    // the engine's
	pointers  bool   // values may hold pointers, so must be cleared once sent
}

func (l *lane[T]) put(v T) {
	if l.space() == 0 {
		l.out.Courier.MakeRoom(l)
	}
	h := l.out.Current
	if h.Ticket != nil {
		h.Ticket.Retain()
	}
	l.add(h, v)
	// The engine sets Attention and a while later reads published, so one of us flushes v.
	if l.out.Attention.Load() {
		l.out.Courier.Flush()
	}
}

// add is put for a lane that has room, and a header that has no ticket.
func (l *lane[T]) add(h *Header, v T) {
	m := &l.items[l.written]
	m.Header, m.Value = *h, v
	l.publish()
}

func (l *lane[T]) space() int { return len(l.items) - l.written }

// publish lets the engine see the next message.
func (l *lane[T]) publish() {
	l.written++
	l.published.Store(int32(l.written))
}

func (l *lane[T]) Pending() int { return int(l.published.Load()) - l.sent }

func (l *lane[T]) Size() int { return len(l.items) }

func (l *lane[T]) Send(to Buffer, n int, earliest, now time.Duration, arrived bool) {
	messages := l.items[l.sent : l.sent+n]
	ticketed := 0
	for i := range messages {
		h := &messages[i].Header
		if h.Ticket != nil {
			ticketed = i + 1
		}
		h.Queued = min(max(h.Queued, earliest), now)
		if arrived {
			h.Arrived = h.Queued
		}
	}
	buffer := to.(*ring[T])
	buffer.push(messages)
	if ticketed > 0 {
		buffer.ticketed = buffer.length - n + ticketed
	}
	if l.pointers {
		buffer.pointers = true
		clear(messages)
	} else {
		clear(messages[:ticketed])
	}
	l.sent += n
}

func (l *lane[T]) Grow() bool {
	if len(l.items) == MaxTrain {
		return false
	}
	grown := make([]Message[T], max(1, 4*len(l.items)))
	copy(grown, l.items)
	l.items = grown
	return true
}

func (l *lane[T]) Rewind() {
	if l.sent > 0 && l.sent == l.written {
		l.sent, l.written = 0, 0
		l.published.Store(0)
	}
}
