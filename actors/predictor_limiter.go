package actors

import (
	"context"
	"sync"
	"time"

	"github.com/actord/actord/internal/burstcontrol/ratelimit"
	"github.com/actord/actord/internal/graph"
)

// limiter is the gate of a job under burst control. It applies the job's
// limit, and counts births for its history.
type limiter struct {
	clock    graph.Clock
	slots    slotClock
	sheds    bool
	draining <-chan struct{}

	mu      sync.Mutex
	bucket  ratelimit.Bucket
	changed chan struct{} // closed by a new limit; nil while no one waits
	seen    sighting
}

// sighting is what a limiter has seen since it was last asked.
type sighting struct {
	born      map[int64]int // messages with a birth time, by slot
	unstamped bool
	held      bool
}

// maxBirthSlots bounds the counts of a source that replays old birth times.
const maxBirthSlots = 4096

func (l *limiter) admit(ctx context.Context, closed <-chan struct{}, born time.Duration, stamped bool, n int) (int, bool, error) {
	for force := false; ; {
		l.mu.Lock()
		taken, wait := l.bucket.Take(l.clock.Now(), n)
		shed := taken == 0 && l.sheds
		if shed || force {
			taken = n
		}
		if taken > 0 {
			l.count(born, stamped, taken)
			l.mu.Unlock()
			return taken, shed, nil
		}
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.seen.held = true
		l.mu.Unlock()

		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-changed:
		case <-l.draining: // what a source has in hand need not wait
			force = true
		case <-closed:
			force = true // the source itself refuses it
		case <-ctx.Done():
			timer.Stop()
			return 0, false, ctx.Err()
		}
		timer.Stop()
	}
}

func (l *limiter) count(born time.Duration, stamped bool, n int) {
	if !stamped || len(l.seen.born) == maxBirthSlots {
		l.seen.unstamped = true
		return
	}
	if l.seen.born == nil {
		l.seen.born = map[int64]int{}
	}
	l.seen.born[l.slots.of(born)] += n
}

func (l *limiter) take() sighting {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.seen
	l.seen = sighting{}
	return seen
}

// setLimit also wakes those who wait, so that they are seen as held in each slot.
func (l *limiter) setLimit(rate float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bucket.SetRate(l.clock.Now(), rate)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
