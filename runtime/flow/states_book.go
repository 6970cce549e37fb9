package flow

import (
	"cmp"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// keyTimers is the timers of a stage's keys.
type keyTimers interface {
	dueAt(state.ID) (int64, bool)
	set(id state.ID, due int64)
}

// statesBook has a record for each key: the part of its S that lasts, and its timer or else its last use.
type statesBook[K comparable, S, P any] struct {
	state.Book[K, P]
	states *states[K, S]
	part   func(*S) *P
	timers keyTimers // nil if there are none

	// These are of the keys that are being restored.
	uses []lastUse
	next *S // what Book.New last made
}

type lastUse struct {
	id state.ID
	at time.Duration
}

// keepStates returns all that a replica keeps. The timers may be nil.
func keepStates[K comparable, S, P any](s *states[K, S], durable bool, part func(*S) *P, timers keyTimers) *state.Kept {
	b := &statesBook[K, S, P]{states: s, part: part, timers: timers}
	b.Book = state.Book[K, P]{Name: "states", Durable: durable, All: b.all, Restore: b.restore}
	if codec.NewPacker[P]() == nil { // it may point into itself
		b.New = func() *P {
			b.next = new(S)
			return part(b.next)
		}
	}
	s.Journal = b.Journal(b.describe)
	return &state.Kept{Kind: "a Process", Books: []state.AnyBook{&b.Book}, Loaded: b.loaded}
}

func (b *statesBook[K, S, P]) describe(id state.ID, r *state.Record[K, P]) {
	var object **S
	if r.Key, object, r.Encoded = b.states.Describe(id); object != nil {
		r.Object = b.part(*object)
	}
	if b.timers != nil {
		if due, set := b.timers.dueAt(id); set {
			r.At, r.Flags = due, state.HasAt
			return
		}
	}
	if b.states.ttl > 0 {
		r.Used, r.Flags = int64(b.states.idle.At(id)), state.HasUsed
	}
}

func (b *statesBook[K, S, P]) all(yield func(state.Record[K, P]) bool) {
	for id := range b.states.All() {
		var r state.Record[K, P]
		if b.describe(id, &r); !yield(r) {
			return
		}
	}
}

func (b *statesBook[K, S, P]) restore(r *state.Record[K, P], origin state.Origin) {
	usedAt := time.Duration(r.Used)
	if r.Flags&state.HasUsed == 0 {
		usedAt = message.Never
	}
	timed, expires := r.Flags&state.HasAt != 0, b.states.ttl > 0
	if timed && b.timers == nil || !timed && expires != (usedAt != message.Never) { // a TTL has come or gone
		timed, origin = false, state.Origin{}
	}
	id, object := b.states.Restore(r.Key, r.Encoded, origin)
	if r.Object != nil {
		*object, b.next = b.next, nil
	} else if object != nil {
		*object = new(S)
		*b.part(*object) = r.Value
	}
	if timed {
		b.timers.set(id, r.At)
	} else if expires {
		b.uses = append(b.uses, lastUse{id, usedAt})
	}
}

func (b *statesBook[K, S, P]) loaded(now time.Duration) {
	b.states.Restored()
	slices.SortFunc(b.uses, func(a, b lastUse) int { return cmp.Compare(a.at, b.at) })
	for _, use := range b.uses {
		if use.at > now { // the clock was ahead; unless the record is mended, each restart would count its TTL anew
			b.states.Journal.Touch(use.id)
		}
		b.states.use(use.id, min(use.at, now))
	}
	b.uses = nil
}
