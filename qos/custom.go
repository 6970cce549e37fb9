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
// Custom calls it a few thousand times, at delays from 0 to a year, to find its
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
	u.grain = u.findGrain()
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
	grain time.Duration // the unit that fn rounds delays down to, or 0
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

// findGrain recognises a function written on Duration.Milliseconds or the like,
// whose steps are rounding and not deadlines.
func (u *userCurve) findGrain() time.Duration {
	for _, unit := range [...]time.Duration{time.Microsecond, time.Millisecond, time.Second} {
		stepsAt := func(n time.Duration) bool {
			return u.cost((n-1)*unit) == u.cost(n*unit-1) && u.cost(n*unit-1) < u.cost(n*unit)
		}
		if stepsAt(1) && stepsAt(2) && stepsAt(3) {
			return unit
		}
	}
	return 0
}

// smoothed is the cost with the steps of its grain joined by straight lines.
func (u *userCurve) smoothed(delay time.Duration) float64 {
	if u.grain == 0 {
		return u.cost(delay)
	}
	below := u.cost(delay.Truncate(u.grain))
	return below + (u.cost(delay+u.grain)-below)*float64(delay%u.grain)/float64(u.grain)
}

func (u *userCurve) slope(delay time.Duration) float64 {
	delay = min(delay, horizon)
	step := max(delay/1000, time.Microsecond)
	from, to := max(delay-step, 0), delay+step
	return max(u.smoothed(to)-u.smoothed(from), 0) / seconds(to-from)
}

// ceiling finds whether the curve has stopped rising by the horizon.
func (u *userCurve) ceiling() (float64, bool) {
	last := len(u.costs) - 1
	top := u.costs[last]
	return top, top-u.costs[last-probesPerDoubling] <= 1e-4*(top-u.costs[0])
}

// knee finds the steepest point that is much steeper than what comes before and
// after it, or else the end of a flat start. Lines, powers and logarithms have neither.
func (u *userCurve) knee() (time.Duration, bool) {
	const doubling = probesPerDoubling
	delays := probeDelays()
	costs := make([]float64, len(delays))
	for i, delay := range delays {
		costs[i] = u.smoothed(delay)
	}
	slopeOver := func(i, j int) float64 { return (costs[j] - costs[i]) / seconds(delays[j]-delays[i]) }

	// Below a microsecond, differences are mostly rounding.
	first, _ := slices.BinarySearch(delays, time.Microsecond)
	steepest, top := 0, 0.0
	for i := first; i < len(delays)-2*doubling; i++ {
		slope := slopeOver(i, i+1)
		visible := costs[i+1]-costs[i] > rounding*math.Abs(costs[i])
		standsOut := slope > 1.5*slopeOver(0, i-2*doubling) && slope > 2.5*slopeOver(i+doubling, i+2*doubling)
		if visible && standsOut && slope > top {
			steepest, top = i, slope
		}
	}
	if top == 0 {
		return u.lastFlat(costs)
	}
	return u.steepestIn(delays[steepest-1], delays[steepest+2]), true
}

// lastFlat finds the point up to which the costs at the probe delays do not rise.
func (u *userCurve) lastFlat(costs []float64) (time.Duration, bool) {
	delays := probeDelays()
	i := slices.IndexFunc(costs, func(cost float64) bool { return cost > costs[0] })
	// A curve that starts from an offset also looks flat, until it outgrows rounding.
	if i < 0 || i == len(costs)-1 || delays[i] < time.Microsecond || costs[i+1]-costs[0] <= rounding*math.Abs(costs[0]) {
		return 0, false
	}
	flat, risen := delays[i-1], delays[i]
	for risen-flat > 1 {
		if mid := flat + (risen-flat)/2; u.cost(mid) > costs[0] {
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
		best, most := from, u.smoothed(from+half)-u.smoothed(from)
		for _, start := range [...]time.Duration{from + half/2, to - half} {
			if rise := u.smoothed(start+half) - u.smoothed(start); rise > most*(1+rounding) {
				best, most = start, rise
			}
		}
		from, to = best, best+half
	}
	return from
}
