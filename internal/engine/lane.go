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
	sizes  []int64  // if they are bounded in bytes, of each message
	routes []uint16 // if it has several inboxes, which each message is for

	relabelsClass, relabelsTenant bool

	size      int
	written   int    // the owner's
	published cursor // written, for the engine
	sent      int    // the engine's
	inLine    bool
	ticketed  bool  // the owner's: some message has a ticket
	weight    int64 // the owner's: the sum of sizes
}

// values is the typed side of a lane.
type values interface {
	// copyTo moves the next n messages to an inbox's buffer.
	copyTo(buffer message.Buffer, n int, stamp message.Stamp)
	// giveTo moves them all, with the lane's memory, and leaves it empty.
	giveTo(buffer message.Buffer, stamp message.Stamp)
	// next returns the header of the next message, and shelve moves that message to a sorted inbox.
	next() *message.Header
	shelve(shelf message.Shelf, stamp message.Stamp) *message.Slot
	// handTo lends all that has been written to the train behind. The owner calls it.
	handTo(input message.Load, now time.Duration)
	// claim writes to the next n places, to bring them into this core's cache all at once.
	claim(n int)
	// resize keeps what has been written.
	resize(size int)
}

func (l *lane) pending() int { return int(l.published.Load()) - l.sent }

// send moves messages to their inboxes until one has no room, and returns that one.
func (l *lane) send(earliest time.Duration) (full *inbox) {
	if to := l.to[0].Stage; l.outbox.isAhead(to) {
		return &to.ahead
	}
	for left := l.pending(); left > 0; {
		p, n := l.to[0], left
		if len(l.to) > 1 {
			routes := l.routes[l.sent : l.sent+left]
			for p, n = l.to[routes[0]], 1; n < left && routes[n] == routes[0]; {
				n++
			}
		}
		in := &p.inbox
		if in.senders.len() > 0 && in.senders.first() != l && p.sorter == nil || !in.receive(l, n, earliest, l.outbox.isAway()) {
			return in
		}
		if left -= n; len(l.to) > 1 {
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
	in.senders.push(l)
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
	l.resize(min(max(1, 4*l.size), max(limit, message.MaxTrain)))
	return true
}

func (l *lane) resize(size int) {
	l.values.resize(size)
	l.fit(size)
}

// fit follows a change in the size of the lane's memory.
func (l *lane) fit(size int) {
	if l.size = size; len(l.to) > 1 && len(l.routes) != size {
		l.routes = append(make([]uint16, 0, size), l.routes[:l.written]...)[:size]
	}
	if l.to[0].MaxBytes > 0 && len(l.sizes) != size {
		l.sizes = append(make([]int64, 0, size), l.sizes[:l.written]...)[:size]
	}
}

// disown leaves the lane's memory to the train that has borrowed it.
func (l *lane) disown() {
	l.empty()
	l.resize(0)
}

func (l *lane) empty() {
	l.sent, l.written, l.weight, l.ticketed = 0, 0, 0, false
	l.published.Store(0)
}

// rewind makes the lane's space free again if nothing is pending.
func (l *lane) rewind() {
	if l.sent > 0 && l.sent == l.written {
		if l.empty(); l.size > maxFused {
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
		l.ticketed = true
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

func (l *laneOf[T]) copyTo(buffer message.Buffer, n int, stamp message.Stamp) {
	buffer.(*message.Queue[T]).Push(l.items[l.sent:l.sent+n], stamp)
	l.sent += n
}

func (l *laneOf[T]) giveTo(buffer message.Buffer, stamp message.Stamp) {
	other := buffer.(*message.Queue[T]).Adopt(l.items, l.sent, l.written, l.ticketed, stamp)
	if len(other) < min(len(l.items), message.MaxTrain) {
		other = make([]message.Message[T], min(len(l.items), message.MaxTrain))
	}
	l.items = other
	l.empty()
	l.fit(len(l.items))
}

func (l *laneOf[T]) next() *message.Header { return &l.items[l.sent].Header }

func (l *laneOf[T]) shelve(shelf message.Shelf, stamp message.Stamp) *message.Slot {
	l.sent++
	return shelf.(*message.ShelfOf[T]).Put(&l.items[l.sent-1], stamp)
}

func (l *laneOf[T]) handTo(input message.Load, now time.Duration) {
	input.(*message.Cargo[T]).Borrow(l.items[:l.written], l.ticketed, now)
}

func (l *laneOf[T]) claim(n int) { clear(l.items[l.written:][:n]) }

func (l *laneOf[T]) resize(size int) {
	l.items = append(make([]message.Message[T], 0, size), l.items[:l.written]...)[:size]
}
