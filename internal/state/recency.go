package state

import (
	"time"
)

// Recency lists IDs by when they were last used, so that forgetting never
// scans. The zero Recency is empty.
type Recency struct {
	// uses is a ring through ID 0, whose next has been idle longest.
	uses Column[use]
}

type use struct {
	at         time.Duration
	prev, next ID
}

// Use lists an ID as used at a time, which is no earlier than any before.
func (r *Recency) Use(id ID, at time.Duration) {
	r.Remove(id)
	last := r.uses.Get(0).prev
	*r.uses.At(id) = use{at: at, prev: last}
	r.uses.At(last).next = id
	r.uses.At(0).prev = id
}

// Remove takes an ID off the list, if it is on it.
func (r *Recency) Remove(id ID) {
	if u := r.uses.Take(id); u.prev != 0 || r.uses.Get(0).next == id {
		r.uses.At(u.prev).next = u.next
		r.uses.At(u.next).prev = u.prev
	}
}

// Oldest returns the ID that has been idle longest, or 0, and when it was used.
func (r *Recency) Oldest() (ID, time.Duration) {
	id := r.uses.Get(0).next
	return id, r.uses.Get(id).at
}

// At returns when a listed ID was used.
func (r *Recency) At(id ID) time.Duration { return r.uses.Get(id).at }
