package window

import (
	"math"
	"time"
)

// Span is the time from Start up to, but not including, End.
type Span struct{ Start, End int64 }

// Shift returns at + by, or the nearest int64 if that would overflow.
func Shift(at int64, by time.Duration) int64 {
	switch sum := at + int64(by); {
	case by > 0 && sum < at:
		return math.MaxInt64
	case by < 0 && sum > at:
		return math.MinInt64
	default:
		return sum
	}
}

// The years 1678 to 2261, in Unix seconds: those that Unix nanoseconds can hold whole.
const (
	firstSecond = -9_214_560_000
	endSecond   = 9_214_646_400
)

// Instant returns t in Unix nanoseconds. If t is not in the years 1678 to 2261
// it returns the nearer end of time, and false.
func Instant(t time.Time) (int64, bool) {
	switch second := t.Unix(); {
	case second < firstSecond:
		return math.MinInt64, false
	case second >= endSecond:
		return math.MaxInt64, false
	default:
		return t.UnixNano(), true
	}
}
