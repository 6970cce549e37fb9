package engine

import (
	"math"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/policies"
)

// turns spaces the calls of a server that has a rate. No unused turn is saved up, so at most 1 + rate · d start in any time d.
// The policy is asked only when a turn has come, and so gives it to whatever is most urgent by then.
type turns struct {
	interval time.Duration
	timer    *time.Timer
	closed   bool // the next turn has yet to come
	// errands has the inboxes. What they compete for is no call, and so waits for no turn. Calls compete through lines.
	errands policies.Picker
	calls   int // lines that are offered
}

// Limit gives the server a rate. It is called before any job is prepared.
func (s *Server) Limit(perSecond float64) {
	s.turns = &turns{interval: time.Duration(math.Ceil(1e9 / perSecond)), errands: policies.FIFO().NewPicker(policies.Server{})}
	s.turns.timer = time.AfterFunc(message.Never, s.openTurn)
	s.turns.timer.Stop()
}

// pickerOf returns the picker that has a contender while that is offered.
func (s *Server) pickerOf(c *contender) policies.Picker {
	if s.turns != nil && c.line == nil {
		return s.turns.errands
	}
	return s.picker
}

// count keeps ready, given a contender that has been offered, or with -1 is so no more.
func (s *Server) count(c *contender, change int) {
	if s.turns != nil && c.line != nil {
		if s.turns.calls += change; s.turns.closed {
			return
		}
	}
	s.ready += change
}

// nextPicker is called when something is ready.
func (s *Server) nextPicker() policies.Picker {
	if t := s.turns; t != nil && (t.closed || s.ready > t.calls) {
		return t.errands
	}
	return s.picker
}

// takeTurn follows the picking of a call.
func (s *Server) takeTurn() {
	if t := s.turns; t != nil {
		t.closed, s.ready = true, s.ready-t.calls
		t.timer.Reset(t.interval)
	}
}

// openTurn is called by the timer, without the lock.
func (s *Server) openTurn() {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.turns.closed, s.ready = false, s.ready+s.turns.calls
	s.wake()
	s.relieve()
}
