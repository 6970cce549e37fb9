package actors

import (
	"runtime"
	"slices"
	"time"
)

// While every core is busy, Go fires timers only when it preempts, and polls the
// network only every 10 ms. An urgent source would wait that long to be heard,
// whatever the policy. So a busy goroutine now and then takes a breath: it lets
// Go fire timers and run others. In a deep one it parks until the network is polled.
const (
	breathInterval     = 100 * time.Microsecond
	deepBreathInterval = 400 * time.Microsecond
	// restAsBreath is how long a slot must have been free for that to count as a breath.
	restAsBreath = 20 * time.Microsecond
	// maxBreathInterval is Go's own time slice.
	maxBreathInterval = 10 * time.Millisecond
)

// breaths says when a busy goroutine is next to breathe.
type breaths struct{ dueAt, deepAt time.Duration }

func (b *breaths) rested(now time.Duration) {
	b.dueAt, b.deepAt = now+breathInterval, now+deepBreathInterval
}

// due is called with the lock held. A job that has the node to itself delays no
// other, so it takes only the deep breaths.
func (b *breaths) due(e *Engine) bool {
	return e.now >= b.dueAt && (e.now >= b.deepAt || len(e.jobs) > 1)
}

// take takes a breath that begins now, and returns when it ended. It is called without the lock.
func (b *breaths) take(e *Engine, now time.Duration) (ended time.Duration) {
	deep := now >= b.deepAt
	if deep {
		e.poller.poll()
	} else {
		runtime.Gosched()
	}
	ended = e.clock.Now()
	// Other busy goroutines keep the core for a whole time slice; running at
	// least as long as we waited keeps them from starving us.
	b.dueAt = ended + min(max(breathInterval, ended-now), maxBreathInterval)
	if deep {
		b.deepAt = ended + deepBreathInterval
	}
	return ended
}

// breatheIfDue is called by a seeking goroutine with the slot that it has just
// freed, or nil. It may drop the lock.
func (s *server) breatheIfDue(freed *slot) {
	e := s.engine
	if freed == nil || !freed.due(e) {
		return
	}
	// Left free, the slot would go to another goroutine, and the core would get no rest.
	remove(&s.free, slices.Index(s.free, freed))
	e.breathing++
	s.stopSeeking() // a breath can be long, so let a free worker have what is ready
	began := e.now
	e.mu.Unlock()
	e.lockAt(freed.take(e, began))
	e.breathing--
	s.seeking++
	s.release(freed)
	e.noteCrowding(began)
}

// A Breather lets a busy goroutine that is not a worker take breaths as workers do.
type Breather struct {
	engine *Engine
	breaths
}

// Breather returns a breather for one goroutine.
func (e *Engine) Breather() *Breather { return &Breather{engine: e} }

// Rested says that the goroutine has just waited for something.
func (b *Breather) Rested() { b.rested(b.engine.clock.Now()) }

// Breathe takes a breath, if one is due.
func (b *Breather) Breathe() {
	if now := b.engine.clock.Now(); now >= b.dueAt {
		b.take(b.engine, now)
	}
}
