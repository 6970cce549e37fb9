package flow

import (
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state/window"
)

// slots holds the keys of one replica of a ProcessTimed stage.
type slots[K comparable, S any] struct {
	clock    *stageClock
	byKey    map[K]*slotEntry[K, S]
	timers   window.Agenda[*slotEntry[K, S]]
	ttl      time.Duration
	expiries window.Agenda[*slotEntry[K, S]] // by the node's clock; only keys with no timer
	loaded   []*slotEntry[K, S]              // from another node, and yet to get expiries
}

type slotEntry[K comparable, S any] struct {
	key           K // the user can change the slot's
	slot          Slot[K, S]
	timer, expiry window.Timer[*slotEntry[K, S]]
}

// open returns a key's entry, which settle must be given afterwards.
func (s *slots[K, S]) open(t *graph.Train, key K) *slotEntry[K, S] {
	s.expire(t.Now)
	if entry := s.byKey[key]; entry != nil {
		return entry
	}
	return s.add(key)
}

func (s *slots[K, S]) add(key K) *slotEntry[K, S] {
	entry := &slotEntry[K, S]{key: key, slot: Slot[K, S]{Key: key}}
	entry.timer.Owner, entry.expiry.Owner, s.byKey[key] = entry, entry, entry
	return entry
}

// settle acts on what a call did to its slot.
func (s *slots[K, S]) settle(t *graph.Train, entry *slotEntry[K, S]) {
	slot := &entry.slot
	switch {
	case slot.deleted:
		s.forget(entry)
		return
	case slot.moved && slot.wake.IsZero():
		s.timers.Cancel(&entry.timer)
	case slot.moved:
		s.timers.Set(&entry.timer, s.clock.instant(t, slot.wake))
	}
	slot.Key, slot.moved = entry.key, false
	s.renew(entry, t.Now)
}

func (s *slots[K, S]) renew(entry *slotEntry[K, S], now time.Duration) {
	if _, set := entry.timer.At(); set || s.ttl == 0 {
		s.expiries.Cancel(&entry.expiry)
	} else {
		s.expiries.Set(&entry.expiry, int64(after(now, s.ttl)))
	}
}

func (s *slots[K, S]) forget(entry *slotEntry[K, S]) {
	s.timers.Cancel(&entry.timer)
	s.expiries.Cancel(&entry.expiry)
	delete(s.byKey, entry.key)
}

// expire forgets the keys that have outlived the TTL, and returns when the next will have.
func (s *slots[K, S]) expire(now time.Duration) time.Duration {
	for _, entry := range s.loaded {
		s.renew(entry, now)
	}
	s.loaded = nil
	for at, ok := s.expiries.Next(); ok; at, ok = s.expiries.Next() {
		if time.Duration(at) > now {
			return time.Duration(at)
		}
		s.forget(s.expiries.First())
	}
	return graph.Never
}

type savedSlots[K comparable, S any] struct {
	Watermark int64
	Slots     []savedSlot[K, S]
}

type savedSlot[K comparable, S any] struct {
	Key    K
	State  S
	WakeAt int64
	Wakes  bool
}

func (s *slots[K, S]) save() savedSlots[K, S] {
	saved := savedSlots[K, S]{Watermark: s.clock.watermark}
	for key, entry := range s.byKey {
		at, set := entry.timer.At()
		saved.Slots = append(saved.Slots, savedSlot[K, S]{key, entry.slot.State, at, set})
	}
	return saved
}

func (s *slots[K, S]) load(saved savedSlots[K, S], _ *graph.Ticket) {
	s.clock.watermark = max(s.clock.watermark, saved.Watermark)
	for _, slot := range saved.Slots {
		entry := s.add(slot.Key)
		entry.slot.State = slot.State
		if slot.Wakes {
			s.timers.Set(&entry.timer, slot.WakeAt)
		} else if s.ttl > 0 {
			s.loaded = append(s.loaded, entry)
		}
	}
}
