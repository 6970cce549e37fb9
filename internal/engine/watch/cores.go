// Package watch holds the engine's judgements of how functions behave, as pure functions of what it has measured.
package watch

import (
	"time"

	"github.com/actord/actord/internal/engine/breath"
)

// Cores is what a node's cores are doing at one moment.
type Cores struct {
	Count int
	// Busy counts the goroutines of the program that are running, or could be.
	Busy int
	// Calls counts the trains in their handlers, and Blocked those of them that are taken to be waiting.
	Calls, Blocked int
	// Breathing counts the workers that have stepped aside, and will soon want a core again.
	Breathing int
}

// Verdict says whether a spare worker would help.
type Verdict struct {
	SomeBlocked  bool          // a handler is waiting, besides those known to
	StillBlocked bool          // those known to wait do not seem to be computing
	Patience     time.Duration // how long a handler may hold its worker
}

// Judge tells handlers that block from handlers that compute. While a core is
// idle, a spare is free. While none is, each spare is one more goroutine that
// Go runs in turn, blind to cost, so a handler keeps its worker about as long as it would wait.
func (c Cores) Judge() Verdict {
	unexplained := c.Busy - (c.Calls - c.Blocked)
	v := Verdict{SomeBlocked: unexplained < 0, StillBlocked: c.Busy < c.Calls && unexplained < c.Count}
	if excess := c.Busy + c.Breathing - c.Count; excess >= 0 && !v.SomeBlocked {
		v.Patience = time.Duration(1+excess) * breath.TimeSlice
	}
	return v
}

// Blocks reports whether a call that has held its worker too long is to be taken as waiting.
func (v Verdict) Blocks(wasBlocked bool) bool { return v.SomeBlocked || wasBlocked && v.StillBlocked }
