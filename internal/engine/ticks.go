package engine

import "time"

// Reading the clock costs more than the rest of an Emit. So in a burst, messages
// share a reading until the engine ticks, or for so many of them. It ticks as
// trains end, and at each round of the watchdog, which runs while any reading is shared.
const (
	maxSharing   = 31
	tickInterval = 25 * time.Microsecond
	// sharedFor is the most that the last reading may have aged, for the next to be shared.
	sharedFor = 8 * time.Microsecond
)

// ticks has a cache line to itself, since every bursting source reads it.
type ticks struct {
	_     [64]byte
	count cursor
	_     [64]byte
	last  time.Duration
}

func (e *Engine) tick() {
	e.ticks.last = e.now
	e.ticks.count.Store(e.ticks.count.Load() + 1)
}

func (e *Engine) tickIfDue() {
	if e.now-e.ticks.last >= tickInterval {
		e.tick()
	}
}

// share lets the next messages have the header of the last, if that is no lie.
// It is called under emitting, but not the lock, by a source whose lease covers more.
func (s *Source) share() {
	quick := s.now-s.readAt < sharedFor
	plain := s.shares && s.header.Born == s.now && s.header.Ticket == nil && (s.sampler == nil || s.sampler.Idle())
	if s.readAt, s.sharing = s.now, 0; quick && plain && s.engine.watchdog.set.Load() {
		s.sharing = min(s.lease.left-1, maxSharing)
	}
}
