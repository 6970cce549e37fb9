package actors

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
	if s.now-s.sentAt > breathInterval/2 || s.outbox.waiting > 0 {
		s.breathAt = s.now + breathInterval
	}
	s.sentAt = s.now
	return s.now >= s.breathAt
}

// breathe does for a source that is never held back what breatheIfDue does for a worker.
func (s *source) breathe() {
	began := s.engine.clock.Now()
	s.engine.poller.poll()
	s.engine.lock()
	defer s.engine.mu.Unlock()
	s.sentAt, s.breathAt = s.engine.now, nextBreath(began, s.engine.now)
}
