package actors

import "time"

// sourcePause is the gap between two messages that shows a source to have waited for the second.
const sourcePause = 200 * time.Microsecond

// Commit implements graph.Intake.
func (s *source) Commit(n int) {
	breathe := false
	if s.lease == nil || !s.lease.covers(n, s.now) {
		breathe = s.send(n)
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

// send hands the queues the n messages just put, and reports whether the source
// has been emitting for so long that it should take a breath.
func (s *source) send(n int) (breathe bool) {
	s.engine.lockAt(s.now)
	defer s.engine.mu.Unlock()
	if s.lease != nil {
		s.lease.renew()
	} else {
		s.counts.In += int64(n)
		s.counts.Done += int64(n)
		s.outbox.flush()
	}
	if s.now-s.sentAt > sourcePause || s.outbox.waiting > 0 {
		s.breaths.rested(s.now)
	}
	s.sentAt = s.now
	return s.breaths.due(s.engine)
}

// breathe does for a source that is never held back what breatheIfDue does for a worker.
func (s *source) breathe() {
	e := s.engine
	e.lock()
	began, breaths := e.now, s.breaths // a copy, since several goroutines may be emitting
	e.mu.Unlock()
	e.lockAt(breaths.take(e, began))
	defer e.mu.Unlock()
	s.sentAt, s.breaths = e.now, breaths
}
