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
//
// A value is [Late] if the watermark is d past it, or if it belongs to a state that has been forgotten, so it never
// starts a finished total again. To know that, the stage keeps the key, without its state, for another d.
func EventTTL(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("EventTTL(%v)", d), needs: expiring, meantFor: "Process, Aggregate, Top, Distinct and Lookup",
		apply: func(s *graph.Settings) { s.EventTTL = d },
	}.require(d > 0, "it must be above 0")
}

// Expiry is what becomes of a key's result when a TTL forgets the key.
type Expiry int

const (
	// KeepResult emits nothing, so the last result stands. A grand total below needs that.
	KeepResult Expiry = iota
	// RetractResult emits a [Change] whose New is zero. A count of keys below needs
	// that, or it would count a key again each time that it came back.
	RetractResult
)

// OnExpiry sets what an [Aggregate] or a [Top] does when [EventTTL] or [StateTTL] forgets a key. The default is
// KeepResult, so that a sink which writes New keeps a finished total. If a keyed stage is below, only its
// function shows which is right, so Deploy refuses the flow until it has this option.
func OnExpiry(expiry Expiry) Option {
	resolved, known := map[Expiry]graph.Expiry{KeepResult: graph.KeepResult, RetractResult: graph.RetractResult}[expiry]
	return Option{
		name: fmt.Sprintf("OnExpiry(%d)", expiry), needs: revising, meantFor: "Aggregate and Top",
		apply: func(s *graph.Settings) { s.Expiry = resolved },
	}.require(known, "it takes KeepResult or RetractResult")
}

// keyedStates is states that either kind of TTL may forget.
type keyedStates[K comparable, S any] struct {
	*states[K, S]
	kept *state.Kept

	eventTTL  time.Duration
	horizon   horizon
	watermark int64
	// due is when each key expires. It is BeforeTime if that is to count from the next watermark.
	due    state.Column[int64]
	sweeps state.Agenda // no later than a key next needs a look; due moves too often to keep a heap in step with
	// leavesTombstones keeps a key that has expired, with a zero state, for another eventTTL.
	leavesTombstones bool
}

func newKeyedStates[K comparable, S any](stage *graph.Stage, durable bool) *keyedStates[K, S] {
	s := &keyedStates[K, S]{states: newStates[K](stage.StateTTL, durable, whole[S]), eventTTL: stage.EventTTL, watermark: message.BeforeTime}
	if s.eventTTL == 0 {
		s.kept = keepStates(s.states, durable, whole[S], nil)
	} else {
		s.kept = keepStates(s.states, durable, whole[S], s)
		s.kept.Watermark = &s.watermark
	}
	loadStates := s.kept.Loaded
	s.kept.Loaded = func(now time.Duration) {
		loadStates(now)
		s.mendTimes()
	}
	return s
}

// mendTimes follows a restore. It brings back the times that an earlier run should not have believed.
func (s *keyedStates[K, S]) mendTimes() {
	bound := s.horizon.bound()
	s.watermark = min(s.watermark, bound)
	if s.eventTTL == 0 {
		return
	}
	for id := range s.All() {
		due, has := s.dueAt(id)
		if !has { // the TTL is new
			s.set(id, message.BeforeTime)
		} else if latest := window.Shift(bound, s.eventTTL); due > latest {
			s.Journal.Touch(id)
			s.set(id, latest)
		}
	}
}

func (s *keyedStates[K, S]) dueAt(id state.ID) (int64, bool) {
	_, set := s.sweeps.At(id)
	return s.due.Get(id), set
}

func (s *keyedStates[K, S]) set(id state.ID, due int64) {
	*s.due.At(id) = due
	s.sweeps.Set(id, due)
}

// hasExpired reports whether a key's EventTTL has run out by a time. Given a value's own, it does not depend on when the watermark comes.
func (s *keyedStates[K, S]) hasExpired(id state.ID, at int64) bool {
	due, set := s.dueAt(id)
	return set && due <= at && due != message.BeforeTime
}

// openAt returns the state of a key that has a value at an event time. It is for a stage that has no StateTTL.
func (s *keyedStates[K, S]) openAt(key K, now time.Duration, at int64) (state.ID, *S) {
	id, kept, _ := s.add(key)
	if s.eventTTL == 0 {
		return id, kept
	}
	if at < s.watermark || s.horizon.isAhead(at) {
		at = s.watermark
	}
	if s.hasExpired(id, at) {
		*kept = *new(S)
	}
	s.renew(id, now, at)
	return id, kept
}

// renew has a key's TTL count from a value, which has come now, and has an event time.
func (s *keyedStates[K, S]) renew(id state.ID, now time.Duration, at int64) {
	s.use(id, now)
	if s.eventTTL == 0 {
		return
	}
	next := at
	if at != message.BeforeTime {
		next = window.Shift(at, s.eventTTL)
	}
	if due, set := s.dueAt(id); set {
		*s.due.At(id) = max(due, next)
	} else {
		s.set(id, next)
	}
}

func (s *keyedStates[K, S]) drop(id state.ID) {
	s.forget(id)
	s.sweeps.Cancel(id)
}

// expireAt is expire for both kinds of TTL.
func (s *keyedStates[K, S]) expireAt(now time.Duration, watermark int64) time.Duration {
	return s.expireAndTell(now, watermark, nil)
}

// expireAndTell is expireAt that tells expired, unless it is nil, of each state that it has forgotten, and of the event time at which
// that fell due, or BeforeTime. A tombstone counts too, with the zero state. No pointer into the table is held during the call.
func (s *keyedStates[K, S]) expireAndTell(now time.Duration, watermark int64, expired func(K, S, int64)) time.Duration {
	s.watermark = max(s.watermark, watermark)
	for next, ok := s.sweeps.Next(); ok && next <= s.watermark && s.watermark != message.BeforeTime; next, ok = s.sweeps.Next() {
		id := s.sweeps.First()
		switch due := s.due.Get(id); {
		case due == message.BeforeTime:
			s.Journal.Touch(id)
			s.set(id, window.Shift(s.watermark, s.eventTTL))
		case due > s.watermark:
			s.set(id, due)
		case expired == nil:
			s.bury(id, due)
		default:
			entry := s.Get(id)
			kept := *entry.Value
			s.bury(id, due)
			expired(entry.Key, kept, due)
		}
	}
	if expired == nil {
		return s.expire(now, nil)
	}
	return s.expire(now, func(key K, kept S) { expired(key, kept, message.BeforeTime) })
}

// bury forgets the state of a key that has expired. The key goes too, once any value from before due would be late by its age alone.
func (s *keyedStates[K, S]) bury(id state.ID, due int64) {
	until := window.Shift(due, s.eventTTL)
	if !s.leavesTombstones || until <= s.watermark {
		s.drop(id)
		return
	}
	*s.At(id).Value = *new(S)
	s.sweeps.Set(id, until)
}
