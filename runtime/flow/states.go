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

// open returns a key's state, which is new if the last has expired.
func (s *states[K, S]) open(key K, now time.Duration) (state.ID, *S) {
	if s.ttl > 0 {
		s.expire(now)
	}
	id, object := s.Open(key)
	if *object == nil {
		*object = new(S)
	}
	return id, *object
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
// is next worth calling.
func (s *states[K, S]) expire(now time.Duration) time.Duration {
	for id, usedAt := s.idle.Oldest(); id != 0; id, usedAt = s.idle.Oldest() {
		if left := s.ttl - (now - usedAt); left > 0 {
			// open expires keys too, so the timer need only free memory, and may be coarse.
			return now + min(max(left, s.ttl/8), 24*time.Hour)
		}
		s.forget(id)
	}
	return message.Never
}
