package flow

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// states holds one replica's state for each key, and forgets those that outlive
// a TTL. Each is an object of its own, since a user's function gets its address.
type states[K comparable, S any] struct {
	*state.Table[K, *S]
	ttl  time.Duration
	idle state.Recency // with a TTL, the keys that it may forget
}

// newStates is given the part of an S that lasts from call to call.
func newStates[K comparable, S, P any](ttl time.Duration, durable bool, part func(*S) *P) *states[K, S] {
	return &states[K, S]{Table: state.NewObjectTable[K](durable, part), ttl: ttl}
}

// add returns a key's state, which it makes if need be.
func (s *states[K, S]) add(key K) (_ state.ID, _ *S, isNew bool) {
	id, object := s.Open(key)
	isNew = *object == nil
	if isNew {
		*object = new(S)
	}
	return id, *object, isNew
}

// use has a key's TTL count from now.
func (s *states[K, S]) use(id state.ID, now time.Duration) {
	if s.ttl > 0 {
		s.idle.Use(id, now)
	}
}

func (s *states[K, S]) forget(id state.ID) {
	s.Remove(id) // first, since a checkpoint may yet need its last use
	s.idle.Remove(id)
}

// expire forgets the keys that have been idle for the TTL, and returns when it
// is next worth calling. It tells expired of each, unless that is nil.
func (s *states[K, S]) expire(now time.Duration, expired func(K, S)) time.Duration {
	for id, usedAt := s.idle.Oldest(); id != 0; id, usedAt = s.idle.Oldest() {
		if left := s.ttl - (now - usedAt); left > 0 {
			// A value finds out by itself that its key has expired, so the timer may be coarse.
			return now + min(max(left, s.ttl/8), 24*time.Hour)
		}
		if expired == nil {
			s.forget(id)
			continue
		}
		entry := s.Get(id)
		s.forget(id)
		expired(entry.Key, *entry.Value)
	}
	return message.Never
}
