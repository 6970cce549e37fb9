package qos

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Func is a cost function: what it costs to deliver one message after a given
// delay. The zero Func is not valid.
type Func struct{ curve *curve }

type kind uint8

const (
	invalid kind = iota
	constant
	linear
	convex
	concave
	sigmoid
	deadline
	sum
	custom
)

// A curve is a tagged union, which spares sinks a dynamic call on each message.
type curve struct {
	kind     kind
	scale    float64 // every closed form is scale times a shape
	power    float64 // convex
	rate     float64 // concave and sigmoid: the factor on seconds
	offset   float64 // concave
	fraction float64 // a deadline that is an SLO
	knee     time.Duration
	hasKnee  bool
	bounded  bool
	ceiling  float64
	parts    []Func
	user     *userCurve
	text     string
	err      error
}

// Cost returns the cost of delivering a message after delay.
func (f Func) Cost(delay time.Duration) float64 {
	c := f.curve
	if c == nil {
		return 0
	}
	delay = max(delay, 0)
	switch c.kind {
	case constant:
		return c.scale
	case linear:
		return c.scale * seconds(delay)
	case convex:
		return c.scale * pow(seconds(delay), c.power)
	case concave:
		return c.scale * math.Log(c.rate*seconds(delay)+c.offset)
	case sigmoid:
		return c.scale / (1 + math.Exp(c.rate*seconds(c.knee-delay)))
	case deadline:
		if delay > c.knee {
			return c.scale
		}
	case sum:
		total := 0.0
		for _, part := range c.parts {
			total += part.Cost(delay)
		}
		return total
	case custom:
		return c.user.cost(delay)
	}
	return 0
}

// Slope returns how fast the cost is growing at delay, in cost a second. The
// slope of a [Deadline] is zero everywhere; that of a [Custom] is a difference
// over 0.2% of the delay.
func (f Func) Slope(delay time.Duration) float64 {
	c := f.curve
	if c == nil {
		return 0
	}
	delay = max(delay, 0)
	switch c.kind {
	case linear:
		return c.scale
	case convex:
		return c.scale * c.power * pow(seconds(delay), c.power-1)
	case concave:
		return c.scale * c.rate / (c.rate*seconds(delay) + c.offset)
	case sigmoid:
		// The slope is symmetric, and this side of it cannot overflow.
		e := math.Exp(-c.rate * math.Abs(seconds(c.knee-delay)))
		return c.scale * (c.rate * e / ((1 + e) * (1 + e)))
	case sum:
		total := 0.0
		for _, part := range c.parts {
			total += part.Slope(delay)
		}
		return total
	case custom:
		return c.user.slope(delay)
	}
	return 0
}

// Knee returns the delay by which a message counts as on time, if the curve
// has one: a deadline, a sigmoid's midpoint, the earliest knee among the parts
// of a [Sum], or the point at which a [Custom] curve is steepest.
func (f Func) Knee() (time.Duration, bool) {
	if f.curve == nil {
		return 0, false
	}
	return f.curve.knee, f.curve.hasKnee
}

// DropCost returns what it costs to drop a message of the given age: the
// curve's ceiling or, where there is none, the cost at that age. The parts of
// a [Sum] are taken one by one.
func (f Func) DropCost(age time.Duration) float64 {
	switch c := f.curve; {
	case c == nil:
		return 0
	case c.kind == sum:
		total := 0.0
		for _, part := range c.parts {
			total += part.DropCost(age)
		}
		return total
	case c.bounded:
		return c.ceiling
	}
	return f.Cost(age)
}

// Validate reports why f cannot be used, or nil if it can.
func (f Func) Validate() error {
	if f.curve == nil {
		return errors.New("no cost function; use one such as qos.Linear or qos.Deadline")
	}
	return f.curve.err
}

// String describes f as the call that made it, such as "Deadline(20ms, 100)".
func (f Func) String() string {
	if f.curve == nil {
		return "none"
	}
	return f.curve.text
}

// call formats a constructor's call.
func call[T any](name string, args ...T) string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	return name + "(" + strings.Join(texts, ", ") + ")"
}

// seconds is Duration.Seconds without its integer divisions.
func seconds(d time.Duration) float64 { return float64(d) / 1e9 }

// pow is math.Pow, which is slow, with the usual powers multiplied out.
func pow(x, power float64) float64 {
	switch power {
	case 1:
		return x
	case 2:
		return x * x
	case 3:
		return x * x * x
	}
	return math.Pow(x, power)
}
