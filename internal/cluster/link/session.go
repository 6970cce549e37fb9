package link

import (
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
)

const (
	// maxInFlight bounds the bytes sent and not acknowledged. It is all that
	// an urgent entry can find ahead of it, and all that a frozen peer costs.
	maxInFlight = 512 << 10
	ackDelay    = 10 * time.Millisecond
	probeDelay  = 40 * time.Millisecond
)

// ErrStale is the refusal of a frame from an epoch that has ended, or one
// meant for an earlier incarnation of this node.
var ErrStale = errors.New("a frame belongs to an old epoch")

// Events collects what the caller must act on. It does so after letting go of
// its lock, since a receipt or a wake-up may call back in.
type Events struct {
	// Down says that an epoch has ended: the peer was silent for too long, or
	// found this node so. Control messages not yet delivered are gone. It comes
	// before the other events of the same call.
	Down bool
	// Up says that frames now pass both ways.
	Up       bool
	Control  []Control
	Outcomes []Outcome
	// Wake holds the hooks of senders and receivers that have news.
	Wake []func()
}

// A Control is a message for the node itself.
type Control struct {
	Payload []byte
	Stamp   time.Duration // the time that its sender gave it, on this node's clock
}

// Health describes a session.
type Health struct {
	Up        bool
	RoundTrip time.Duration
	Silence   time.Duration // since the last proof that frames pass both ways
	Sent      uint64        // bytes
	Received  uint64        // bytes
	Resent    uint64        // frames
}

// A Session is one node's end of its link with one incarnation of another.
type Session struct {
	self, peer uuid.UUID
	failAfter  time.Duration
	number     uint64 // of the epoch
	epoch
	mux
	clock  peerClock
	health Health
}

// epoch is what a session forgets when it gives up on its peer.
type epoch struct {
	up bool

	unacked  [][]byte // frames from number base on
	base     uint64
	cursor   int // unacked[cursor:] are to be sent again
	inFlight int
	lastSent time.Duration
	rewound  time.Duration
	spoken   bool

	expected  uint64
	gap       bool
	answer    bool
	owed      int // bytes received and not acknowledged
	owedSince time.Duration

	heard              bool
	heardSent, heardAt time.Duration
	proven             time.Duration // the latest of our times that the peer has echoed
	silence, counted   time.Duration
}

// NewSession returns a session that rides out any silence of up to failAfter.
// A session of a node with itself works, given its own frames. The first epoch
// is 0, or later than any that these two have used.
func NewSession(self, peer uuid.UUID, first uint64, failAfter time.Duration) *Session {
	s := &Session{self: self, peer: peer, number: first, failAfter: failAfter}
	s.init()
	return s
}

// Health returns the session's figures.
func (s *Session) Health() Health {
	h := s.health
	h.Up, h.RoundTrip, h.Silence = s.up, s.clock.roundTrip, s.silence
	return h
}

// Epoch returns the number of the present epoch.
func (s *Session) Epoch() uint64 { return s.number }

// Flushed reports whether the peer has everything that there is to send.
func (s *Session) Flushed() bool { return len(s.unacked) == 0 && len(s.turns) == 0 }

func (s *Session) heartbeat() time.Duration {
	if s.peer == s.self { // no frame of it is lost, and nobody waits to hear that it lives
		return s.failAfter / 20
	}
	return min(s.failAfter/20, 500*time.Millisecond)
}

// patience is failAfter and some grace: an outage starts up to two heartbeats
// after the last proof of life, and a connection must be made after it ends.
func (s *Session) patience() time.Duration {
	return s.failAfter + max(s.failAfter/4, 400*time.Millisecond)
}

func (s *Session) begin(number uint64, ev *Events) {
	ev.Down = ev.Down || s.up
	s.number, s.epoch = number, epoch{}
	s.restart()
}

// Receive takes in a frame, and keeps parts of it. An error is for the log
// only: the session has dealt with it.
func (s *Session) Receive(now time.Duration, frame []byte, ev *Events) error {
	h, err := parseHeader(frame)
	if err != nil {
		return err
	}
	if h.from != s.peer || h.to != s.self || h.epoch < s.number {
		s.answer = s.answer || h.to == s.self
		return ErrStale
	}
	if h.epoch > s.number {
		s.begin(h.epoch, ev)
	}
	s.health.Received += uint64(len(frame))
	s.hear(now, h, ev)
	if err = s.acknowledge(now, h); err == nil {
		err = s.accept(now, h, frame[headerSize:], ev)
	}
	if err != nil {
		s.begin(s.number+1, ev)
		ev.Up, ev.Control = false, nil
		return fmt.Errorf("the peer broke the protocol: %w", err)
	}
	return nil
}

func (s *Session) hear(now time.Duration, h header, ev *Events) {
	if !s.heard || h.sent > s.heardSent {
		s.heard, s.heardSent, s.heardAt = true, h.sent, now
	}
	s.answer = s.answer || h.flags&flagAnswer != 0
	if h.flags&flagEcho == 0 {
		return
	}
	s.clock.observe(now, h)
	// Only a fresh echo counts as life, so a link that works one way is down.
	if !s.up || h.echo > s.proven {
		ev.Up = ev.Up || !s.up
		s.up, s.proven, s.silence, s.counted = true, h.echo, 0, now
	}
}

func (s *Session) acknowledge(now time.Duration, h header) error {
	if h.ack > s.base+uint64(len(s.unacked)) {
		return errors.New("it acknowledged a frame that was never sent")
	}
	for ; s.base < h.ack; s.base++ {
		s.inFlight -= len(s.unacked[0])
		s.unacked[0], s.unacked = nil, s.unacked[1:]
		s.cursor = max(s.cursor-1, 0)
	}
	// One loss makes many reports. Heed those that have seen the last repair.
	if h.flags&flagGap != 0 && h.ack == s.base && h.echo > s.rewound {
		s.cursor, s.rewound = 0, now
	}
	return nil
}

func (s *Session) accept(now time.Duration, h header, body []byte, ev *Events) error {
	if h.seq > s.expected {
		s.answer = s.answer || !s.gap
		s.gap = true
	}
	// Heartbeats fall into step, so that an idle node wakes once for both directions.
	s.answer = s.answer || len(body) == 0 && now-s.lastSent >= s.heartbeat()/2
	if h.seq != s.expected || len(body) == 0 {
		return nil
	}
	s.expected++
	s.gap = false
	if s.owed == 0 {
		s.owedSince = now
	}
	s.owed += headerSize + len(body)
	return s.unpack(body, &s.clock, ev)
}

// Poll returns the next frame to send, or nil. Call it until then after any
// change that makes [Session.Deadline] due. The frame must not be changed.
func (s *Session) Poll(now time.Duration, ev *Events) []byte {
	if s.up {
		// Time for which this node was itself frozen says nothing of the peer.
		s.silence += min(now-s.counted, 4*s.heartbeat())
		s.counted = now
		if s.silence > s.patience() {
			s.begin(s.number+1, ev)
		}
	}
	if s.cursor < len(s.unacked) {
		s.health.Resent++
		return s.send(now, append([]byte(nil), s.unacked[s.cursor]...))
	}
	if s.canSend() {
		if frame := s.pack(ev); len(frame) > headerSize {
			s.unacked = append(s.unacked, frame)
			s.inFlight += len(frame)
			return s.send(now, frame)
		}
	}
	if now >= s.Deadline() {
		return s.send(now, make([]byte, headerSize))
	}
	return nil
}

func (s *Session) canSend() bool { return s.up && s.inFlight < maxInFlight && len(s.turns) > 0 }

func (s *Session) send(now time.Duration, frame []byte) []byte {
	h := header{from: s.self, to: s.peer, epoch: s.number, seq: s.base + uint64(s.cursor), ack: s.expected, sent: now}
	if s.heard {
		h.flags, h.echo, h.held = flagEcho, s.heardSent, now-s.heardAt
	}
	if s.gap {
		h.flags |= flagGap
	}
	if len(frame) > headerSize {
		s.cursor++
	} else if s.wantsAnswer(now) {
		h.flags |= flagAnswer
	}
	h.append(frame[:0])
	s.spoken, s.lastSent, s.answer, s.owed = true, now, false, 0
	s.health.Sent += uint64(len(frame))
	return frame
}

// wantsAnswer reports whether an empty frame is a probe: for life, or for what
// is missing. Sending frames again unasked would pile them up in front of a
// peer that is only slow.
func (s *Session) wantsAnswer(now time.Duration) bool {
	overdue := len(s.unacked) > 0 && now >= s.lastSent+probeDelay
	return !s.up || !s.answer && (overdue || s.silence >= 2*s.heartbeat())
}

// Deadline returns when Poll should next be called, which may be at once.
func (s *Session) Deadline() time.Duration {
	if !s.spoken || s.answer || s.owed >= maxInFlight/4 || s.cursor < len(s.unacked) || s.canSend() {
		return s.lastSent
	}
	next := s.lastSent + s.heartbeat()
	if len(s.unacked) > 0 {
		next = min(next, s.lastSent+probeDelay)
	}
	if s.owed > 0 {
		next = min(next, s.owedSince+ackDelay)
	}
	return next
}
