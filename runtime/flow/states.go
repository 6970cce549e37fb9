package flow

import (
	"time"

	"github.com/actord/actord/internal/graph"
)

// states holds one replica's state for each key. With a TTL it also lists the
// keys by last use, so that forgetting never scans.
type states[K comparable, S any] struct {
	byKey map[K]*keyState[K, S]
	ttl   time.Duration
	// recency is the head of a ring: its next is the key that has been idle longest.
	recency keyState[K, S]
	// loaded says that the keys came from another node, whose clock is not ours.
	loaded bool
}

type keyState[K comparable, S any] struct {
	key        K
	state      S
	usedAt     time.Duration
	prev, next *keyState[K, S]
}

func newStates[K comparable, S any](ttl time.Duration) *states[K, S] {
	s := &states[K, S]{byKey: map[K]*keyState[K, S]{}, ttl: ttl}
	s.recency.prev, s.recency.next = &s.recency, &s.recency
	return s
}

// touch returns a key's state, and counts it as used now.
func (s *states[K, S]) touch(key K, now time.Duration) *S {
	if s.ttl > 0 {
		s.expire(now)
	}
	entry := s.byKey[key]
	if entry == nil {
		entry = &keyState[K, S]{key: key}
		s.byKey[key] = entry
	}
	if s.ttl > 0 {
		entry.unlink()
		entry.usedAt, entry.prev, entry.next = now, s.recency.prev, &s.recency
		entry.prev.next, s.recency.prev = entry, entry
	}
	return &entry.state
}

func (e *keyState[K, S]) unlink() {
	if e.next != nil {
		e.prev.next, e.next.prev = e.next, e.prev
	}
}

// expire forgets the keys that have been idle for the TTL, and returns when it
// is next worth calling.
func (s *states[K, S]) expire(now time.Duration) time.Duration {
	if s.loaded {
		s.loaded = false
		for entry := s.recency.next; entry != &s.recency; entry = entry.next {
			entry.usedAt = now
		}
	}
	for oldest := s.recency.next; oldest != &s.recency; oldest = s.recency.next {
		if left := s.ttl - (now - oldest.usedAt); left > 0 {
			// touch expires keys too, so the timer need only free memory, and may be coarse.
			return now + min(max(left, s.ttl/8), 24*time.Hour)
		}
		oldest.unlink()
		delete(s.byKey, oldest.key)
	}
	return graph.Never
}

// savedState is a key's state on its way to another node.
type savedState[K comparable, S any] struct {
	Key   K
	State S
}

func (s *states[K, S]) save() []savedState[K, S] {
	saved := make([]savedState[K, S], 0, len(s.byKey))
	for key, entry := range s.byKey {
		saved = append(saved, savedState[K, S]{key, entry.state})
	}
	return saved
}

func (s *states[K, S]) load(saved []savedState[K, S], _ *graph.Ticket) {
	for _, entry := range saved {
		*s.touch(entry.Key, 0) = entry.State
	}
	s.loaded = true
}
