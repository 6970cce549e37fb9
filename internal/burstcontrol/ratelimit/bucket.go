package ratelimit

import (
	"math"
	"time"

	"github.com/actord/actord/qos"
)

const (
	// minWindow covers a timer that wakes late.
	minWindow = 5 * time.Millisecond
	// minDepth keeps the part of a token that is earned between two arrivals.
	minDepth = 2
	maxWait  = time.Hour
)

// Bucket lets messages pass at a rate. It is not safe for concurrent use.
type Bucket struct {
	window time.Duration // how long unused tokens pile up
	rate   float64
	tokens float64
	at     time.Duration
}

// New returns a bucket with no limit. Under a limit, it lets a clump pass that
// is worth up to a slot, or a quarter of the flow's deadline.
func New(slot time.Duration, cost qos.Func) Bucket {
	if knee, ok := cost.Knee(); ok {
		slot = min(slot, knee/4)
	}
	return Bucket{window: max(slot, minWindow)}
}

// SetRate sets the messages a second from now on; 0 lifts the limit. A new
// limit starts with no tokens saved.
func (b *Bucket) SetRate(now time.Duration, rate float64) {
	b.refill(now)
	if b.rate == 0 {
		b.tokens = 0
	}
	b.rate = rate
}

// Take returns how many of n messages may pass now and, if none may, how long
// it is until one can.
func (b *Bucket) Take(now time.Duration, n int) (taken int, wait time.Duration) {
	if b.rate == 0 {
		return n, 0
	}
	b.refill(now)
	if b.tokens < 1 {
		return 0, time.Duration(math.Ceil(min((1-b.tokens)/b.rate, maxWait.Seconds())*float64(time.Second))) + 1
	}
	taken = int(min(float64(n), b.tokens))
	b.tokens -= float64(taken)
	return taken, 0
}

func (b *Bucket) refill(now time.Duration) {
	if now > b.at {
		b.tokens += b.rate * (now - b.at).Seconds()
		b.at = now
	}
	b.tokens = min(b.tokens, max(minDepth, b.rate*b.window.Seconds()))
}
