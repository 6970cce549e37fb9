// Package gate applies a flow's limit to its sources, and counts their births for its history.
package gate

import (
	"context"
	"sync"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/ratelimit"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/qos"
)

// Slots numbers the slots from the Unix epoch. It runs on a node's clock, so
// setting the system's disturbs no slot.
type Slots struct {
	Clock  message.Clock
	Length time.Duration
}

// Of returns the slot of a reading of the clock.
func (s Slots) Of(reading time.Duration) int64 {
	return (s.Clock.Time(0).UnixNano() + int64(reading)) / int64(s.Length)
}

// StartOf returns the reading at which a slot starts.
func (s Slots) StartOf(slot int64) time.Duration {
	return time.Duration(slot*int64(s.Length) - s.Clock.Time(0).UnixNano())
}

// Gate is what all the sources of one job pass. It is safe for concurrent use.
type Gate struct {
	slots Slots
	sheds bool

	mu      sync.Mutex
	bucket  ratelimit.Bucket
	changed chan struct{} // closed by a new limit; nil while no one waits
	seen    Births
}

// New returns a gate with no limit. Over its limit it has messages shed, or else holds them back.
func New(slots Slots, cost qos.Func, sheds bool) *Gate {
	return &Gate{slots: slots, sheds: sheds, bucket: ratelimit.New(slots.Length, cost)}
}

// Births is what a gate has seen since it was last asked.
type Births struct {
	born      map[int64]int // messages with a birth time, by slot
	unstamped bool
	Held      bool
}

// None reports whether no source came to the gate.
func (b Births) None() bool { return len(b.born) == 0 && !b.unstamped && !b.Held }

// Date gives a flow's figures for a slot their birth times, if all the messages had one.
func (b Births) Date(f *burstcontrol.Flow, slot int64) {
	if b.unstamped || len(b.born) == 0 {
		return
	}
	// The source's own count was read at another instant, and may differ by a few.
	f.Offered, f.BornAgo = 0, make(map[int]int, len(b.born))
	for born, n := range b.born {
		f.Offered += n
		f.BornAgo[int(max(slot-born, 0))] += n
	}
}

// maxBirthSlots bounds the counts of a source that replays old birth times.
const maxBirthSlots = 4096

// Admit implements engine.Gate.
func (g *Gate) Admit(ctx context.Context, hurry <-chan struct{}, born time.Duration, stamped bool, n int) (int, bool, error) {
	for force := false; ; {
		g.mu.Lock()
		taken, wait := g.bucket.Take(g.slots.Clock.Now(), n)
		shed := taken == 0 && g.sheds
		if shed || force {
			taken = n
		}
		if taken > 0 {
			g.count(born, stamped, taken)
			g.mu.Unlock()
			return taken, shed, nil
		}
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.seen.Held = true
		g.mu.Unlock()

		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-changed:
		case <-hurry:
			force = true
		case <-ctx.Done():
			timer.Stop()
			return 0, false, ctx.Err()
		}
		timer.Stop()
	}
}

func (g *Gate) count(born time.Duration, stamped bool, n int) {
	if !stamped || len(g.seen.born) == maxBirthSlots {
		g.seen.unstamped = true
		return
	}
	if g.seen.born == nil {
		g.seen.born = map[int64]int{}
	}
	g.seen.born[g.slots.Of(born)] += n
}

// Take returns what the gate has seen, and forgets it.
func (g *Gate) Take() Births {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := g.seen
	g.seen = Births{}
	return seen
}

// SetLimit also wakes those who wait, so that they are seen as held in each slot.
func (g *Gate) SetLimit(rate float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bucket.SetRate(g.slots.Clock.Now(), rate)
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}
