package engine

import (
	"sync"
	"time"
)

// engineMutex tries for longer than nearly any holder keeps it before it parks.
// A sync.Mutex does not if its core has another goroutine to run, and waking a
// thread that has gone to sleep can take as long as several trains.
type engineMutex struct{ sync.Mutex }

func (m *engineMutex) Lock() {
	for range spins {
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}

// lock takes mu, with a fresh reading of the clock.
func (e *Engine) lock() { e.lockAt(e.clock.Now()) }

// lockAt takes mu, with a reading that the caller has already made.
func (e *Engine) lockAt(now time.Duration) {
	e.mu.Lock()
	e.now = max(e.now, now)
}
