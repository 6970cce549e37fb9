// Package backoff paces the attempts at something that keeps failing.
package backoff

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/actord/actord/internal/wake"
)

// The pauses of a zero Backoff.
const defaultFirst, defaultLimit = 50 * time.Millisecond, 5 * time.Second

// Backoff counts the failures in a row. The zero value pauses for 50 ms at first, and for at most 5 s.
// It is not safe for concurrent use.
type Backoff struct {
	First, Limit time.Duration

	failures int
}

// Next counts a failure, and returns how long to pause after it.
func (b *Backoff) Next() time.Duration {
	b.failures++
	return Pause(cmp.Or(b.First, defaultFirst), cmp.Or(b.Limit, defaultLimit), b.failures)
}

// Wait counts a failure and pauses. It returns false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool { return wake.Sleep(ctx, b.Next()) }

// Reset follows a success.
func (b *Backoff) Reset() { b.failures = 0 }

// Pause returns how long to pause after so many failures in a row, which count from 1. The pause doubles with each
// failure, up to limit. It is drawn from between half of that and all of it, so that callers who failed
// together do not come back together.
func Pause(first, limit time.Duration, failures int) time.Duration {
	longest := limit
	if doublings := max(failures-1, 0); first <= limit>>doublings {
		longest = first << doublings
	}
	return longest - rand.N(longest/2+1)
}
