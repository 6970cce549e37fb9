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

// Grid is the windows of one size that begin at each multiple of a step, which
// is no larger than the size.
type Grid struct{ Size, Step time.Duration }

// Covering appends each window that contains at, the latest first.
func (g Grid) Covering(to []Span, at int64) []Span {
	into := time.Duration(at) % g.Step
	if into < 0 {
		into += g.Step
	}
	for ; ; into += g.Step {
		to = append(to, Span{Shift(at, -into), Shift(at, g.Size-into)})
		if g.Size-into <= g.Step {
			return to
		}
	}
}
