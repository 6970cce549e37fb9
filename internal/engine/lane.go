package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// lane holds what one sender has emitted for an inbox, or for a run of them.
// The engine may read it while its owner writes, so a handler that blocks does
// not hold up its earlier output.
type lane struct {
	outbox *outbox
	to     []*pool
	values values
	routes []uint16 // if it has several inboxes, which each message is for

	size      int
	written   int    // the owner's
	published cursor // written, for the engine
	sent      int    // the engine's
	inLine    bool
}

// values is the typed side of a lane.
type values interface {
	// moveTo moves the next n messages to an inbox's buffer, with their Queued
	// times brought between earliest and now. With arrived, they are also new to its server.
	moveTo(buffer message.Buffer, n int, earliest, now time.Duration, arrived bool)
	// resize keeps what has been written.
	resize(size int)
}

func (l *lane) pending() int { return int(l.published.Load()) - l.sent }

// send moves messages to their inboxes until one has no room, and returns that one.
func (l *lane) send(earliest time.Duration) (full *inbox) {
	for left := l.pending(); left > 0; {
		p, n := l.to[0], left
		if l.routes != nil {
			routes := l.routes[l.sent : l.sent+left]
			for p, n = l.to[routes[0]], 1; n < left && routes[n] == routes[0]; {
				n++
			}
		}
		in := &p.inbox
		if in.line.len() > 0 && in.line.first() != l || !in.receive(l, n, earliest) {
			return in
		}
		if left -= n; l.routes != nil {
			p.refresh()
		}
	}
	return nil
}

// sendOrQueue is send, and has the lane wait in line with what is left.
func (l *lane) sendOrQueue(earliest time.Duration) {
	if full := l.send(earliest); full != nil {
		l.joinLine(full)
		full.pool.refresh()
	} else {
		l.to[0].refresh()
	}
}

func (l *lane) joinLine(in *inbox) {
	in.line.push(l)
	l.inLine = true
	if l.outbox.waiting++; l.outbox.waiting == 1 {
		l.outbox.roomAwaited(true)
	}
}

func (l *lane) leaveLine() {
	l.inLine = false
	if l.outbox.waiting--; l.outbox.waiting == 0 {
		l.outbox.roomAwaited(false)
	}
}

// grow enlarges the lane, unless it is at the limit. Neither it nor rewind may
// overlap the owner's writing or the engine's reading.
func (l *lane) grow(limit int) bool {
	if l.size >= limit {
		return false
	}
	l.resize(max(1, 4*l.size))
	return true
}

func (l *lane) resize(size int) {
	l.size = size
	if l.values.resize(size); len(l.to) > 1 {
		l.routes = append(make([]uint16, 0, size), l.routes[:l.written]...)[:size]
	}
}

// rewind makes the lane's space free again if nothing is pending.
func (l *lane) rewind() {
	if l.sent > 0 && l.sent == l.written {
		l.sent, l.written = 0, 0
		if l.published.Store(0); l.size > message.MaxTrain {
			l.resize(message.MaxTrain)
		}
	}
}

// laneOf is a lane and its values. Its methods are inlined in users' packages; see [cursor].
type laneOf[T any] struct {
	lane
	items []message.Message[T]
}

func (l *laneOf[T]) put(v T) {
	if l.space() == 0 {
		l.outbox.makeRoom(&l.lane)
	}
	h := l.outbox.Current
	if h.Ticket != nil {
		h.Ticket.Retain()
	}
	l.add(h, v)
	// The engine sets Attention and a while later reads published, so one of us flushes v.
	if l.outbox.Attention.Load() {
		l.outbox.train.hurry()
	}
}

// putFor is put for a lane to several inboxes.
func (l *laneOf[T]) putFor(inbox int, v T) {
	if l.space() == 0 {
		l.outbox.makeRoom(&l.lane)
	}
	l.routes[l.written] = uint16(inbox)
	l.put(v)
}

// add is put for a lane that has room, and a header that has no ticket.
func (l *laneOf[T]) add(h *message.Header, v T) {
	m := &l.items[l.written]
	m.Header, m.Value = *h, v
	l.publish()
}

func (l *laneOf[T]) space() int { return len(l.items) - l.written }

// publish lets the engine see the next message.
func (l *laneOf[T]) publish() {
	l.written++
	l.published.Store(int32(l.written))
}

func (l *laneOf[T]) moveTo(buffer message.Buffer, n int, earliest, now time.Duration, arrived bool) {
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
	buffer.(*message.Ring[T]).Receive(messages, ticketed)
	l.sent += n
}

func (l *laneOf[T]) resize(size int) {
	l.items = append(make([]message.Message[T], 0, size), l.items[:l.written]...)[:size]
}
