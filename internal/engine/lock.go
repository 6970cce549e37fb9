package engine

import (
	"sync"
	"time"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/internal/wake"
)

// spins is how many looks at an atomic take a few microseconds.
var spins = race.Choose(4000, 80)

// engineMutex tries for longer than nearly any holder keeps it before it parks.
// A sync.Mutex does not if its core has another goroutine to run, and waking a
// thread that has gone to sleep can take as long as several trains.
type engineMutex struct {
	mutex sync.Mutex
	timer holdTimer
	// For the same reason, goroutines are woken only once it has been unlocked.
	wakes  [4]chan struct{}
	waking int
}

func (m *engineMutex) Lock() {
	for look := 0; !m.mutex.TryLock(); look++ {
		if look == spins {
			m.mutex.Lock()
			break
		}
	}
	m.timer.start()
}

func (m *engineMutex) Unlock() {
	if m.timer.stop(); m.waking == 0 {
		m.mutex.Unlock()
		return
	}
	wakes, n := m.wakes, m.waking
	m.waking = 0
	m.mutex.Unlock()
	for _, woken := range wakes[:n] {
		wake.Nudge(woken)
	}
}

// wake puts a token in a channel that has room for one, at the next Unlock.
func (m *engineMutex) wake(woken chan struct{}) {
	if m.waking == len(m.wakes) {
		wake.Nudge(woken)
		return
	}
	m.wakes[m.waking] = woken
	m.waking++
}

// lock takes mu, with a fresh reading of the clock.
func (e *Engine) lock() { e.lockAt(e.clock.Now()) }

// lockAt takes mu, with a reading that the caller has already made.
func (e *Engine) lockAt(now time.Duration) {
	e.mu.Lock()
	e.now = max(e.now, now)
}
