package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// sourcePause is the gap between two messages that shows a source to have waited for the second.
const sourcePause = 200 * time.Microsecond

// commit follows admit. It is called without the lock, as is the rest of this file.
func (s *Source) commit(n int) {
	sends, breathe := s.lease == nil || !s.lease.covers(n, s.now), false
	if sends {
		breathe = s.send(n)
	}
	if s.lease != nil && s.lease.left > 1 {
		// Each Emit ends in a fence, which would otherwise wait for a line that a worker's core has.
		if s.share(); sends && n == 1 && s.sharing > 0 && s.lease.used > 1 {
			s.lease.lane.values.claim(min(s.lease.left, 8*(s.lease.used-1)))
		}
	}
	if ticket := s.header.Ticket; ticket != nil {
		s.header.Ticket = nil
		ticket.Release(nil)
	}
	s.emitting.Unlock()
	if breathe {
		s.breathe()
	}
}

// revoked follows a message that shared a header, if the lease turns out to have been revoked meanwhile.
func (s *Source) revoked() {
	s.emitting.Lock()
	s.now, s.header.Born = max(s.now, s.engine.clock.Now()), message.Never
	s.commit(0)
}

// send hands the queues the n messages just put, and reports whether the source
// has been emitting for so long that it should take a breath.
func (s *Source) send(n int) (breathe bool) {
	s.engine.lockAt(s.now)
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.renew()
	} else {
		s.stage.counts.In += int64(n)
		s.stage.counts.Done += int64(n)
		s.outbox.flush()
	}
	if s.now-s.sentAt > sourcePause || s.outbox.waiting > 0 {
		s.rhythm.Rested(s.now)
	}
	s.sentAt = s.now
	return s.engine.breathDue(&s.rhythm)
}

// breathe does for a source that is never held back what breatheIfDue does for a worker.
func (s *Source) breathe() {
	e := s.engine
	e.lock()
	began, rhythm := e.now, s.rhythm // a copy, since several goroutines may be emitting
	e.mu.Unlock()
	e.lockAt(rhythm.Take(&e.poller, e.clock, began))
	defer e.mu.Unlock()
	s.sentAt, s.rhythm = e.now, rhythm
}
