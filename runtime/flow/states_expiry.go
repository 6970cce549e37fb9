package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// EventTTL forgets a key once event time is d past its latest value. Unlike [StateTTL], it gives
// a replay the results of the live run. It is for [Process], [Aggregate], [Top], [Distinct] and the rows of a [Lookup].
func EventTTL(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("EventTTL(%v)", d), needs: expiring, meantFor: "Process, Aggregate, Top, Distinct and Lookup",
		apply: func(s *graph.Settings) { s.EventTTL = d },
	}.require(d > 0, "it must be above 0")
}

// keyedStates is states that either kind of TTL may forget.
type keyedStates[K comparable, S any] struct {
	*states[K, S]
	kept *state.Kept

	eventTTL  time.Duration
	watermark int64
	due       state.Column[int64]
	sweeps    state.Agenda // no later than due, which moves too often to keep a heap in step with
}

func newKeyedStates[K comparable, S any](stage *graph.Stage, durable bool) *keyedStates[K, S] {
	s := &keyedStates[K, S]{states: newStates[K](stage.StateTTL, durable, whole[S]), eventTTL: stage.EventTTL, watermark: message.BeforeTime}
	if s.eventTTL == 0 {
		s.kept = keepStates(s.states, durable, whole[S], nil)
		return s
	}
	s.kept = keepStates(s.states, durable, whole[S], s)
	loadStates := s.kept.Loaded
	s.kept.Watermark, s.kept.Loaded = &s.watermark, func(now time.Duration) {
		loadStates(now)
		for id := range s.All() {
			if _, has := s.dueAt(id); !has { // the TTL is new
				s.set(id, message.BeforeTime)
			}
		}
	}
	return s
}

func (s *keyedStates[K, S]) dueAt(id state.ID) (int64, bool) {
	_, set := s.sweeps.At(id)
	return s.due.Get(id), set
}

func (s *keyedStates[K, S]) set(id state.ID, due int64) {
	*s.due.At(id) = due
	s.sweeps.Set(id, due)
}

// hasExpired goes by a value's own time, so as not to depend on when the watermark comes.
func (s *keyedStates[K, S]) hasExpired(id state.ID, at int64) bool {
	due, set := s.dueAt(id)
	return set && due <= at && due != message.BeforeTime
}

// openAt returns the state of a key that has a value at an event time.
func (s *keyedStates[K, S]) openAt(key K, now time.Duration, at int64) (state.ID, *S) {
	id, kept := s.open(key, now)
	if s.use(id, now); s.eventTTL == 0 {
		return id, kept
	}
	if at = max(at, s.watermark); s.hasExpired(id, at) {
		*kept = *new(S)
	}
	if due, set := s.dueAt(id); set {
		*s.due.At(id) = max(due, window.Shift(at, s.eventTTL))
	} else {
		s.set(id, window.Shift(at, s.eventTTL))
	}
	return id, kept
}

func (s *keyedStates[K, S]) drop(id state.ID) {
	s.forget(id)
	s.sweeps.Cancel(id)
}

// expireAt is expire for both kinds of TTL.
func (s *keyedStates[K, S]) expireAt(now time.Duration, watermark int64) time.Duration {
	s.watermark = max(s.watermark, watermark)
	for next, ok := s.sweeps.Next(); ok && next <= s.watermark && s.watermark != message.BeforeTime; next, ok = s.sweeps.Next() {
		switch id := s.sweeps.First(); {
		case s.hasExpired(id, s.watermark):
			s.drop(id)
		case s.due.Get(id) == message.BeforeTime:
			s.Journal.Touch(id)
			s.set(id, window.Shift(s.watermark, s.eventTTL))
		default:
			s.set(id, s.due.Get(id))
		}
	}
	return s.expire(now)
}
