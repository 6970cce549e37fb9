package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/breath"
)

// restAsBreath is how long a slot must have been free for that to count as a breath.
const restAsBreath = 20 * time.Microsecond

func (e *Engine) breathDue(r *breath.Rhythm) bool { return r.Due(e.now, len(e.jobs) == 1) }

// breatheIfDue is called by a seeking goroutine with the slot that it has just
// freed, or nil. It may drop the lock.
func (s *Server) breatheIfDue(freed *slot) {
	e := s.engine
	if freed == nil || !e.breathDue(&freed.rhythm) || len(s.free) == 0 || s.free[len(s.free)-1] != freed {
		return
	}
	pop(&s.free) // left free, it would go to another goroutine, and the core would get no rest
	e.breathing++
	s.stopSeeking() // a breath can be long, so let a free worker have what is ready
	began := e.now
	e.mu.Unlock()
	e.lockAt(freed.rhythm.Take(&e.poller, e.clock, began))
	e.breathing--
	s.seeking++
	s.release(freed)
	e.noteCrowding(began)
}

// Breathe takes a breath, if one is due, for a busy goroutine that is not a worker.
func (e *Engine) Breathe(r *breath.Rhythm) {
	if now := e.clock.Now(); r.Due(now, false) {
		r.Take(&e.poller, e.clock, now)
	}
}
