package graph

import (
	"math"
	"time"
)

// Header is what travels with a value. Its durations are readings of the node's [Clock].
type Header struct {
	Born    time.Duration
	Arrived time.Duration // when it came to its present server
	Queued  time.Duration // when it joined its present queue; never less than that of the message ahead
	Time    int64         // event time, in Unix nanoseconds
	Mark    int64         // the watermark when it was given its event time
	Ticket  *Ticket       // nil unless someone follows the message
}

// Message is a value in a queue, a train or a lane.
type Message[T any] struct {
	Header
	Value T
}

// Phase says whether more input can come.
type Phase uint8

// A suspended input is over on this node but will go on elsewhere, so stages
// keep their state instead of flushing it.
const (
	Open Phase = iota
	Ended
	Suspended
)

// The watermarks of an input that has not spoken, and of one that has ended.
const (
	BeforeTime int64 = math.MinInt64
	AfterTime  int64 = math.MaxInt64
)

// Progress is how far an input has come. It travels in sequence with messages.
type Progress struct {
	Watermark int64         // no event before this time is still to come
	Born      time.Duration // the birth of what brought it this far
	Idle      bool          // the input is silent, and is not to hold others back
	Phase     Phase
}

// Same reports whether p and q differ at most in their births.
func (p *Progress) Same(q Progress) bool {
	return p.Watermark == q.Watermark && p.Idle == q.Idle && p.Phase == q.Phase
}

// Never is the time of a timer that is not set.
const Never = time.Duration(math.MaxInt64)

// Clock reads the time since a node started, at half the cost of time.Now.
type Clock struct{ base time.Time }

// StartClock returns a clock that reads 0 now.
func StartClock() Clock { return Clock{time.Now()} }

// Now returns the present reading.
func (c Clock) Now() time.Duration { return time.Since(c.base) }

// At returns the reading at t, kept within a century so that ages cannot overflow.
func (c Clock) At(t time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return min(max(t.Sub(c.base), -century), century)
}

// Time returns the time of a reading.
func (c Clock) Time(reading time.Duration) time.Time { return c.base.Add(reading) }
