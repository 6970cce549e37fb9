package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// slots holds the keys of one replica of a ProcessTimed stage. A TTL spares those that have a timer.
type slots[K comparable, S any] struct {
	*states[K, Slot[K, S]]
	clock  *stageClock
	timers state.Agenda
	// deferred has the times of the timers that are put off to the end of input.
	deferred map[state.ID]int64
}

// slot returns a key's slot, which settle must be given afterwards.
func (s *slots[K, S]) slot(key K, now time.Duration) (state.ID, *Slot[K, S]) {
	id, slot := s.open(key, now)
	slot.Key = key // the user can change it
	return id, slot
}

// settle acts on what a call did to its slot.
func (s *slots[K, S]) settle(t *engine.Train, id state.ID, slot *Slot[K, S]) {
	if slot.moved {
		slot.moved = false
		if delete(s.deferred, id); slot.wake.IsZero() {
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
