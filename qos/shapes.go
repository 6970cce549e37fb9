package qos

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// horizon is the longest delay at which a curve is checked.
const horizon = 365 * 24 * time.Hour

// Linear costs perSecond for each second of delay.
func Linear(perSecond float64) Func {
	text := call("Linear", perSecond)
	if !atLeast(perSecond, 0) {
		return refuse(text, "the cost a second must be finite and not negative")
	}
	return accept(curve{kind: linear, text: text, scale: perSecond})
}

// Constant costs the same at any delay. In a [Sum] it is an offset, which
// changes reported costs and no decision.
func Constant(cost float64) Func {
	text := call("Constant", cost)
	if !finite(cost) {
		return refuse(text, "the cost must be finite")
	}
	return accept(curve{kind: constant, text: text, scale: cost})
}

// Convex costs scale · seconds^power: each second hurts more than the last.
// The power is at least 1.
func Convex(scale, power float64) Func {
	text := call("Convex", scale, power)
	switch {
	case !atLeast(scale, 0):
		return refuse(text, "the scale must be finite and not negative")
	case !atLeast(power, 1):
		return refuse(text, "the power must be finite and at least 1")
	}
	return accept(curve{kind: convex, text: text, scale: scale, power: power})
}

// Concave costs log_base(perSecond · seconds + offset): the first moments
// matter most. With an offset of 1, no delay costs nothing.
func Concave(base, perSecond, offset float64) Func {
	text := call("Concave", base, perSecond, offset)
	switch {
	case !finite(base) || base <= 1:
		return refuse(text, "the base must be finite and above 1")
	case !atLeast(perSecond, 0):
		return refuse(text, "the factor on seconds must be finite and not negative")
	case !finite(offset) || offset <= 0:
		return refuse(text, "the offset must be finite and above 0")
	}
	return accept(curve{kind: concave, text: text, scale: 1 / math.Log(base), rate: perSecond, offset: offset})
}

// Sigmoid is a soft deadline. It costs height / (1 + e^((midpoint − delay)/width)):
// half its height at midpoint, and 5% and 95% of it three widths to either side.
func Sigmoid(height float64, midpoint, width time.Duration) Func {
	text := fmt.Sprintf("Sigmoid(%v, %v, %v)", height, midpoint, width)
	switch {
	case !atLeast(height, 0):
		return refuse(text, "the height must be finite and not negative")
	case midpoint < 0:
		return refuse(text, "the midpoint must not be negative")
	case width <= 0:
		return refuse(text, "the width must be above 0; for a sharp step use qos.Deadline")
	}
	return accept(curve{
		kind: sigmoid, text: text, scale: height, rate: 1 / seconds(width),
		knee: midpoint, hasKnee: true, ceiling: height, bounded: true,
	})
}

// Deadline costs penalty when the delay is above at, and otherwise nothing.
func Deadline(at time.Duration, penalty float64) Func {
	text := fmt.Sprintf("Deadline(%v, %v)", at, penalty)
	switch {
	case at < 0:
		return refuse(text, "the deadline must not be negative")
	case !atLeast(penalty, 0):
		return refuse(text, "the penalty must be finite and not negative")
	}
	return accept(curve{
		kind: deadline, text: text, scale: penalty,
		knee: at, hasKnee: true, ceiling: penalty, bounded: true,
	})
}

// Sum costs what its parts cost together.
func Sum(parts ...Func) Func {
	c := curve{kind: sum, text: call("Sum", parts...), parts: slices.Clone(parts)}
	if len(parts) == 0 {
		return refuse(c.text, "a sum needs at least one part")
	}
	for i, part := range parts {
		if err := part.Validate(); err != nil {
			return Func{&curve{text: c.text, err: fmt.Errorf("qos.Sum: part %d: %w", i+1, err)}}
		}
		if hasObjective(part) && slices.ContainsFunc(parts[:i], hasObjective) {
			return refuse(c.text, "a sum may have only one SLO")
		}
		if knee, ok := part.Knee(); ok && (!c.hasKnee || knee < c.knee) {
			c.knee, c.hasKnee = knee, true
		}
	}
	return accept(c)
}

func accept(c curve) Func {
	f := Func{&c}
	if !finite(f.Cost(horizon)) {
		return refuse(c.text, "the cost overflows within a year of delay; use smaller numbers")
	}
	return f
}

func refuse(text, reason string) Func {
	return Func{&curve{text: text, err: fmt.Errorf("qos.%s: %s", text, reason)}}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func atLeast(x, least float64) bool { return finite(x) && x >= least }
