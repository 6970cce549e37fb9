package feedback

import (
	"math"
	"time"
)

// memory is the time in which an observation's weight falls by a factor of e.
const memory = 1500 * time.Millisecond

// Sample is what happened at a stage since the previous sample.
type Sample struct {
	Elapsed         time.Duration // length of the interval; may be 0
	Arrived, Served int64         // messages
	Service, Wait   time.Duration // totals over the messages served
}

// Estimator tracks a stage's mean service time, wait and arrival rate. It is
// unbiased from its first sample, and has followed 95% of a change after 4.5 s.
//
// The zero value is ready to use. It is not safe for concurrent use.
type Estimator struct {
	// Each estimate is a ratio of decayed sums, so none needs a starting guess.
	seconds, arrived float64
	served           float64
	service, wait    float64 // means, in nanoseconds
}

// Observe adds a sample. Negative fields count as 0.
func (e *Estimator) Observe(s Sample) {
	// Events are taken as spread evenly over the interval, so that the
	// estimates do not depend on how often they are sampled.
	decay, weight := 1.0, 1.0
	if s.Elapsed > 0 {
		x := float64(s.Elapsed) / float64(memory)
		lost := -math.Expm1(-x)
		decay, weight = 1-lost, lost/x
		e.seconds = e.seconds*decay + weight*s.Elapsed.Seconds()
	}
	e.arrived = e.arrived*decay + weight*float64(max(s.Arrived, 0))
	e.served *= decay
	if s.Served > 0 {
		served := float64(s.Served)
		e.served += weight * served
		part := weight * served / e.served
		e.service += part * (float64(max(s.Service, 0))/served - e.service)
		e.wait += part * (float64(max(s.Wait, 0))/served - e.wait)
	}
}

// Service returns the mean service time, or 0 before any message is served.
// While nothing is served it keeps its last value.
func (e *Estimator) Service() time.Duration { return time.Duration(math.Round(e.service)) }

// Wait returns the mean wait of the messages served. While nothing is served
// it keeps its last value.
func (e *Estimator) Wait() time.Duration { return time.Duration(math.Round(e.wait)) }

// Rate returns the arrivals a second, or 0 before any time has passed.
func (e *Estimator) Rate() float64 {
	if e.seconds == 0 {
		return 0
	}
	return e.arrived / e.seconds
}
