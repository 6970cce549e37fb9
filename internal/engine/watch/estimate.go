package watch

import (
	"math"
	"time"

	"github.com/actord/actord/feedback"
)

const (
	// Surprises are believed while their strikes, one for each sample that had any, stand above this.
	believedAbove, mostStrikes = 6, 8
	// Strikes fade over so many samples, or so many messages, whichever takes longer.
	fadeSamples, fadeMessages = 10, 100
)

// Estimate is a feedback.Estimator whose service time leaves out surprises until
// they recur. A policy serves last the flow that seems slowest, which then has
// few calls by which to show that one slow call was only that. The zero value is ready.
type Estimate struct {
	feedback.Estimator
	usual   feedback.Estimator
	strikes float64
}

// Observe adds a sample, of which so many messages, taking so long, were surprises.
func (e *Estimate) Observe(s feedback.Sample, surprises int64, took time.Duration) {
	e.Estimator.Observe(s)
	e.usual.Observe(feedback.Sample{Elapsed: s.Elapsed, Served: s.Served - surprises, Service: s.Service - took})
	if surprises > 0 {
		e.strikes = min(e.strikes+1, mostStrikes)
	} else {
		e.strikes *= math.Exp(-min(float64(s.Served)/fadeMessages, 1.0/fadeSamples))
	}
}

// Service returns the mean service time to expect.
func (e *Estimate) Service() time.Duration {
	if e.strikes > believedAbove {
		return e.Estimator.Service()
	}
	return e.usual.Service()
}
