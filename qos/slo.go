package qos

import (
	"fmt"
	"slices"
	"time"
)

// SLO asks that a fraction of the messages, such as 0.99, be delivered within a time. One that is dropped or
// fails counts against it. It is a [Deadline] whose penalty the runtime finds: that rises while the objective is
// missed, and falls while there is room, whatever unit the other flows count in.
//
// In reports a message that misses it costs 1.
func SLO(fraction float64, within time.Duration) Func {
	text := fmt.Sprintf("SLO(%v, %v)", fraction, within)
	switch {
	case !(fraction > 0 && fraction <= 1):
		return refuse(text, "the fraction must be above 0 and at most 1, such as 0.99")
	case within <= 0:
		return refuse(text, "the time must be above 0")
	}
	c := *Deadline(within, 1).curve
	c.text, c.fraction = text, fraction
	return Func{&c}
}

// Objective returns the arguments of an [SLO], if f is one or is a [Sum] with one among its parts.
func (f Func) Objective() (fraction float64, within time.Duration, ok bool) {
	if f.curve == nil {
		return 0, 0, false
	}
	if i := slices.IndexFunc(f.curve.parts, hasObjective); i >= 0 {
		return f.curve.parts[i].Objective()
	}
	if f.curve.fraction == 0 {
		return 0, 0, false
	}
	return f.curve.fraction, f.curve.knee, true
}

// WithPenalty returns f with a [Deadline] of that penalty in place of its [SLO], if it has one.
func (f Func) WithPenalty(penalty float64) Func {
	if !hasObjective(f) {
		return f
	}
	if f.curve.kind != sum {
		return Deadline(f.curve.knee, penalty)
	}
	parts := slices.Clone(f.curve.parts)
	for i := range parts {
		parts[i] = parts[i].WithPenalty(penalty)
	}
	return Sum(parts...)
}

func hasObjective(f Func) bool {
	_, _, ok := f.Objective()
	return ok
}
