package engine

import (
	"runtime"
	"time"
)

// Waking a thread that has gone to sleep takes as long as many trains of quick
// messages, by which time another worker has done the work alone. So a worker
// that runs dry at a high rate of messages looks a little longer before it rests.
const (
	// lingerAfter is the length of a train that shows a high rate.
	lingerAfter = 16
	// lingerRounds of spins come to some 30 µs. They are counted, not
	// timed, since a virtual clock would stand still.
	lingerRounds = 16
	crowdedFor   = 100 * time.Millisecond
)

// linger is called by a seeking goroutine. It may drop the lock.
func (s *Server) linger() {
	e := s.engine
	if s.ready > 0 || len(s.free) == 0 || s.lingering.Load() || e.cores == 1 || e.now < e.crowdedUntil {
		return
	}
	s.lingering.Store(true)
	began := e.now
	e.mu.Unlock()
	for round := 0; round < lingerRounds && s.lingering.Load(); round++ {
		runtime.Gosched()                                           // the source that we have made room for may be waiting for this core
		for look := 0; look < spins && s.lingering.Load(); look++ { //nolint:revive // the condition is the work
		}
	}
	e.lock()
	s.lingering.Store(false)
	e.noteCrowding(began)
}

// noteCrowding is told when a worker that has just got its core back gave it up.
// If other goroutines kept it long, lingering would make new work wait for them.
func (e *Engine) noteCrowding(since time.Duration) {
	if e.now-since > holdLimit {
		e.crowdedUntil = e.now + crowdedFor
	}
}
