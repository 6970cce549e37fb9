package message

import (
	"math"
	"time"
)

// Never is the time of a timer that is not set.
const Never = time.Duration(math.MaxInt64)

// Clock reads the time since a node started, at half the cost of time.Now.
type Clock struct{ base time.Time }

// StartClock returns a clock that reads 0 now.
func StartClock() Clock { return Clock{time.Now()} }

// IsVirtual reports whether it is the clock of testing/synctest, which has no monotonic reading.
func (c Clock) IsVirtual() bool { return c.base == c.base.Round(0) } //nolint:staticcheck // that reading is what is compared

// Now returns the present reading.
func (c Clock) Now() time.Duration { return time.Since(c.base) }

// At returns the reading at t, kept within a century so that ages cannot overflow.
func (c Clock) At(t time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return min(max(t.Sub(c.base), -century), century)
}

// Time returns the time of a reading.
func (c Clock) Time(reading time.Duration) time.Time { return c.base.Add(reading) }
