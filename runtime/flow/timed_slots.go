package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// slots holds the keys of one replica of a ProcessTimed stage. A TTL spares those that have a timer.
type slots[K comparable, S any] struct {
	*states[K, Slot[K, S]]
	clock  *stageClock
	timers state.Agenda
	// deferred has the times of the timers that are put off to the end of input.
	deferred map[state.ID]int64
}

// slot returns a key's slot, which is new if the last has expired. Afterwards it must be given to settle, or forgotten.
func (s *slots[K, S]) slot(key K, now time.Duration) (_ state.ID, _ *Slot[K, S], isNew bool) {
	if s.ttl > 0 {
		s.expire(now, nil)
	}
	id, slot, isNew := s.add(key)
	slot.Key = key // the user can change it
	return id, slot, isNew
}

// look returns a key's state for a query, or nil.
func (s *slots[K, S]) look(key K) *S {
	if entry := s.Look(key); entry != nil {
		return &entry.Value.State
	}
	return nil
}

// followClockBack follows a restore in arrival time. If the clock now reads less than it did when the stage last ran, the timers were set
// by one that was ahead. Each is then given the time that it had left, rather than wait for the clock to get there again.
func (s *slots[K, S]) followClockBack(saved int64) {
	const negligible = time.Second // as between two nodes
	now := time.Now().UnixNano()
	if s.clock.event || saved < window.Shift(now, negligible) {
		return
	}
	for id := range s.All() {
		if due, set := s.timers.At(id); set && due != message.AfterTime {
			s.Journal.Touch(id)
			s.timers.Set(id, window.Shift(due, time.Duration(now-saved)))
		}
	}
}

// settle acts on what a call did to its slot.
func (s *slots[K, S]) settle(t *engine.Train, id state.ID, slot *Slot[K, S]) {
	if slot.moved {
		slot.moved = false
		delete(s.deferred, id)
		if slot.wake.IsZero() {
			s.timers.Cancel(id)
		} else {
			s.timers.Set(id, s.clock.instant(t, slot.wake))
		}
	}
	if _, set := s.timers.At(id); set {
		s.idle.Remove(id)
	} else if slot.deleted {
		s.forget(id)
	} else {
		s.use(id, t.Now)
	}
}

// putOff has a timer fire only at the end of input.
func (s *slots[K, S]) putOff(id state.ID, due int64) {
	s.deferred[id] = due
	s.timers.Set(id, message.AfterTime)
}

// dueAt returns the time that a key's timer was given, if it is set.
func (s *slots[K, S]) dueAt(id state.ID) (int64, bool) {
	if due, ok := s.deferred[id]; ok {
		return due, true
	}
	return s.timers.At(id)
}

func (s *slots[K, S]) set(id state.ID, due int64) { s.timers.Set(id, due) }

func stateIn[K comparable, S any](slot *Slot[K, S]) *S { return &slot.State }
