package qos

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// Custom makes a Func of any curve. The function must be quick, safe for
// concurrent use, and give the same cost for the same delay.
//
// Custom calls it about 900 times, at delays from 0 to a year, to find its
// knee and ceiling. It is not valid if it decreases, is not finite or panics at
// any of them. Should it panic or not be finite at another delay, the cost at
// the nearest shorter delay that was checked stands in.
func Custom(cost func(time.Duration) float64) Func {
	if cost == nil {
		return refuse("Custom(nil)", "the function must not be nil")
	}
	const text = "Custom(func)"
	u := &userCurve{fn: cost}
	if err := u.probe(); err != nil {
		return refuse(text, err.Error())
	}
	c := curve{kind: custom, text: text, user: u}
	c.knee, c.hasKnee = u.knee()
	c.ceiling, c.bounded = u.ceiling()
	return Func{&c}
}

const (
	probesPerDoubling = 16
	// rounding is the relative error that is put down to floating point.
	rounding = 1e-9
)

// probeDelays rise geometrically from 0 to the horizon.
var probeDelays = sync.OnceValue(func() []time.Duration {
	var delays []time.Duration
	growth := math.Exp2(1.0 / probesPerDoubling)
	for d := time.Duration(0); d < horizon; d = max(d+1, time.Duration(float64(d)*growth)) {
		delays = append(delays, d)
	}
	return append(delays, horizon)
})

// A userCurve is a user's function, and its costs at the probe delays.
type userCurve struct {
	fn    func(time.Duration) float64
	costs []float64
}

func (u *userCurve) probe() (err error) {
	delays := probeDelays()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it panics at a delay of %v: %v", delays[len(u.costs)], cause)
		}
	}()
	u.costs = make([]float64, 0, len(delays))
	for i, delay := range delays {
		cost := u.fn(delay)
		if !finite(cost) {
			return fmt.Errorf("the cost at a delay of %v is %v; it must be finite for delays up to a year", delay, cost)
		}
		if i > 0 && u.costs[i-1]-cost > rounding*math.Abs(cost) {
			return fmt.Errorf("the cost decreases from %v at %v to %v at %v; a later message must never cost less",
				u.costs[i-1], delays[i-1], cost, delay)
		}
		u.costs = append(u.costs, cost)
	}
	return nil
}

func (u *userCurve) cost(delay time.Duration) (cost float64) {
	cost = math.NaN()
	defer func() {
		if recover() != nil || !finite(cost) {
			i, exact := slices.BinarySearch(probeDelays(), delay)
			if !exact {
				i--
			}
			cost = u.costs[i]
		}
	}()
	return u.fn(delay)
}

func (u *userCurve) slope(delay time.Duration) float64 {
	delay = min(delay, horizon)
	step := max(delay/1000, time.Microsecond)
	from, to := max(delay-step, 0), delay+step
	return max(u.cost(to)-u.cost(from), 0) / seconds(to-from)
}

// ceiling finds whether the curve has stopped rising by the horizon.
func (u *userCurve) ceiling() (float64, bool) {
	last := len(u.costs) - 1
	top := u.costs[last]
	return top, top-u.costs[last-probesPerDoubling] <= 1e-4*(top-u.costs[0])
}

// knee finds where the curve becomes steepest, provided that it is far flatter
// at first and does not go on steepening: lines, powers and logarithms have none.
func (u *userCurve) knee() (time.Duration, bool) {
	delays := probeDelays()
	slopeOver := func(i, j int) float64 { return (u.costs[j] - u.costs[i]) / seconds(delays[j]-delays[i]) }

	// Below a microsecond, differences are mostly rounding.
	first, _ := slices.BinarySearch(delays, time.Microsecond)
	last := len(delays) - 2
	steepest, top := 0, 0.0
	for i := first; i <= last; i++ {
		visible := u.costs[i+1]-u.costs[i] > rounding*math.Abs(u.costs[i])
		if slope := slopeOver(i, i+1); visible && slope > top*(1+1e-6) {
			steepest, top = i, slope
		}
	}
	if top == 0 || top < 1.5*slopeOver(0, steepest/2+first/2) {
		return 0, false
	}
	if steepest >= last-probesPerDoubling {
		return u.lastFlat()
	}
	return u.steepestIn(delays[steepest-1], delays[steepest+2]), true
}

// lastFlat finds the knee of a curve that is free up to a point and steepens
// for ever after it.
func (u *userCurve) lastFlat() (time.Duration, bool) {
	delays := probeDelays()
	i := slices.IndexFunc(u.costs, func(cost float64) bool { return cost > u.costs[0] })
	// A power that starts from an offset also looks flat, until it outgrows rounding.
	if delays[i] < time.Microsecond || u.costs[i+1]-u.costs[0] <= rounding*math.Abs(u.costs[0]) {
		return 0, false
	}
	flat, risen := delays[i-1], delays[i]
	for risen-flat > 1 {
		if mid := flat + (risen-flat)/2; u.cost(mid) > u.costs[0] {
			risen = mid
		} else {
			flat = mid
		}
	}
	return flat, true
}

// steepestIn narrows an interval to whichever of its left, middle and right
// halves rises most. It finds a step to the nanosecond.
func (u *userCurve) steepestIn(from, to time.Duration) time.Duration {
	for to-from > 1 {
		half := (to - from + 1) / 2
		best, most := from, u.cost(from+half)-u.cost(from)
		for _, start := range [...]time.Duration{from + half/2, to - half} {
			if rise := u.cost(start+half) - u.cost(start); rise > most*(1+rounding) {
				best, most = start, rise
			}
		}
		from, to = best, best+half
	}
	return from
}
