package flow

import (
	"slices"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
)

// emitFor says whose results a keyed stage emits with headers of its own, until endEmitFor. Results of other keys
// may then overtake them. Without it the order is still right, but classes have no effect on it.
func emitFor[K comparable](t *engine.Train, key K) {
	if t.Stage.MarksKeys() {
		t.EmitFor(codec.KeysOf[K]().Hash(key))
	}
}

func endEmitFor(t *engine.Train) { t.EmitFor(message.AnyKey) }

// keySet is the keys of the results that a batch holds.
type keySet map[uint64]struct{}

func (s keySet) has(key uint64) bool {
	_, has := s[key]
	return has
}

// meets reports whether a message with those keys must not overtake the batch.
func (s keySet) meets(keys []uint64) bool {
	if len(s) == 0 || len(keys) == 0 {
		return false
	}
	return keys[0] == message.AnyKey || s.has(message.AnyKey) || slices.ContainsFunc(keys, s.has)
}

// take empties the set, and returns it as the keys of a label.
func (s keySet) take() (keys []uint64) {
	defer clear(s)
	if s.has(message.AnyKey) {
		return message.UnknownKeys
	}
	for key := range s {
		keys = append(keys, key)
	}
	return keys
}
