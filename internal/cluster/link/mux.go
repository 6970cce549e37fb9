package link

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Channel names one edge of one job. Its epoch rises whenever either end
// moves, so that nothing from the old place is taken for the new.
type Channel struct {
	Job         uint64
	Edge, Epoch uint32
}

// A frame's body is a run of pieces: lane kind, channel, whether the message
// goes on in a later piece, length, bytes.
const (
	laneControl = iota
	laneEntries // from a sender to its receiver
	laneAcks    // from a receiver to its sender

	maxPieceHeader = 1 + binary.MaxVarintLen64 + 2*binary.MaxVarintLen32 + 1 + 3
	// minPiece keeps greetings whole. They alone may be sent to an end that is
	// not attached yet, and it must not find half of one.
	minPiece = 64
)

// An end is what speaks on a lane: a sender, a receiver or the control queue.
type end interface {
	// produce appends the start of the next message to head, and returns the
	// rest of it as body. With nothing to say it returns an empty head.
	produce(head []byte, ev *Events) (_, body []byte)
	consume(message *reader, clock *peerClock, ev *Events)
	// greet starts afresh with whatever is at the far end.
	greet()
}

// A lane carries one end's messages, in order, and gathers those for it.
type lane struct {
	mux     *mux
	kind    uint64
	channel Channel
	end     end

	waiting    bool   // for a turn
	head, body []byte // what is left to send of a message
	scratch    []byte
	partial    []byte // what has come of a message
}

type laneKey struct {
	kind    uint64
	channel Channel
}

// wake asks for a turn. A nil lane, which is a detached end's, gets none.
func (l *lane) wake() {
	if l != nil && !l.waiting {
		l.waiting = true
		l.mux.turns = append(l.mux.turns, l)
	}
}

func (l *lane) close() {
	if l != nil {
		delete(l.mux.lanes, laneKey{l.kind, l.channel})
		l.mux.turns = slices.DeleteFunc(l.mux.turns, func(other *lane) bool { return other == l })
	}
}

// A mux shares a session's frames among its lanes, in turn.
type mux struct {
	lanes   map[laneKey]*lane
	turns   []*lane
	control controlQueue
	buffer  []byte
}

func (m *mux) init() {
	m.lanes = map[laneKey]*lane{}
	m.control.lane = m.open(laneControl, Channel{}, &m.control)
}

func (m *mux) open(kind uint64, channel Channel, e end) *lane {
	l := &lane{mux: m, kind: kind, channel: channel, end: e}
	m.lanes[laneKey{kind, channel}] = l
	return l
}

func (m *mux) restart() {
	m.turns = nil
	for _, key := range slices.SortedFunc(maps.Keys(m.lanes), func(a, b laneKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.channel.Job, b.channel.Job), cmp.Compare(a.channel.Edge, b.channel.Edge))
	}) {
		l := m.lanes[key]
		l.waiting, l.head, l.body, l.partial = false, nil, nil, nil
		l.end.greet()
	}
}

// pack returns a frame of whatever is waiting, with room for a header.
func (m *mux) pack(ev *Events) []byte {
	frame := append(m.buffer[:0], make([]byte, headerSize)...)
	for len(m.turns) > 0 && maxFrame-len(frame) >= maxPieceHeader+minPiece {
		l := m.turns[0]
		m.turns, l.waiting = m.turns[1:], false
		frame = l.fill(frame, ev)
	}
	m.buffer = frame
	return slices.Clone(frame)
}

// fill adds pieces until the lane has no more or the frame is full, in which
// case the lane goes to the back of the line.
func (l *lane) fill(frame []byte, ev *Events) []byte {
	for {
		room := maxFrame - len(frame) - maxPieceHeader
		if room < minPiece {
			l.wake()
			return frame
		}
		if len(l.head)+len(l.body) == 0 {
			if l.head, l.body = l.end.produce(l.scratch[:0], ev); len(l.head) == 0 {
				return frame
			}
			l.scratch = l.head
		}
		heads := min(room, len(l.head))
		bodies := min(room-heads, len(l.body))
		more := heads+bodies < len(l.head)+len(l.body)
		frame = appendUints(frame, l.kind, l.channel.Job, uint64(l.channel.Edge), uint64(l.channel.Epoch), bit(more), uint64(heads+bodies))
		frame = append(append(frame, l.head[:heads]...), l.body[:bodies]...)
		l.head, l.body = l.head[heads:], l.body[bodies:]
	}
}

func (m *mux) unpack(body []byte, clock *peerClock, ev *Events) error {
	for r := (reader{data: body}); r.more(); {
		kind := r.uint()
		channel := Channel{Job: r.uint(), Edge: uint32(r.uint()), Epoch: uint32(r.uint())}
		more, piece := r.uint() != 0, r.bytes()
		if r.err != nil || kind > laneAcks {
			return errMalformed
		}
		listener := [...]uint64{laneControl: laneControl, laneEntries: laneAcks, laneAcks: laneEntries}[kind]
		l := m.lanes[laneKey{listener, channel}]
		if l == nil {
			continue // for an end that has gone, or that will greet when it comes
		}
		if more || l.partial != nil {
			if limit := [...]int{laneControl: MaxControl, laneEntries: maxEntry, laneAcks: MaxControl}[kind]; len(l.partial) > limit+minPiece {
				return fmt.Errorf("a message is over %d bytes", limit)
			}
			if l.partial = append(l.partial, piece...); more {
				continue
			}
			piece, l.partial = l.partial, nil
		}
		message := reader{data: piece}
		if l.end.consume(&message, clock, ev); message.err != nil {
			return message.err
		}
	}
	return nil
}

// Send queues a control message of up to [MaxControl] bytes. Within an epoch
// they arrive once each, in order.
func (s *Session) Send(message Control) {
	s.control.waiting = append(s.control.waiting, message)
	s.control.lane.wake()
}

// Backlog returns how many control messages are waiting to leave.
func (s *Session) Backlog() int { return len(s.control.waiting) }

type controlQueue struct {
	lane    *lane
	waiting []Control
}

func (q *controlQueue) greet() { q.waiting = nil }

func (q *controlQueue) produce(head []byte, _ *Events) (_, body []byte) {
	if len(q.waiting) == 0 {
		return head, nil
	}
	next := q.waiting[0]
	q.waiting[0], q.waiting = Control{}, q.waiting[1:]
	return binary.AppendVarint(head, int64(next.Stamp)), next.Payload
}

func (q *controlQueue) consume(message *reader, clock *peerClock, ev *Events) {
	stamp := clock.local(time.Duration(message.int()))
	ev.Control = append(ev.Control, Control{Payload: message.data, Stamp: stamp})
}
