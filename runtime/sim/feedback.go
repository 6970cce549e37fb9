package sim

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
)

const (
	// A flow's reports are renewed when both this long has passed and each of
	// its stages has seen about this many messages come or go.
	reportInterval = 100 * time.Millisecond
	reportEvents   = 200
	// steadyRate is the rate, a second, at which an estimator's memory holds
	// enough messages to be steady. A slower stage shows it a slower clock.
	steadyRate = 500
)

// A reporter says when a flow's feedback is due. It goes by events rather than
// a timer, so that idle simulated time costs nothing.
type reporter struct {
	countdown int
	last      time.Duration
}

// A gauge estimates one stage's wait and rate.
type gauge struct {
	estimator feedback.Estimator
	pace      float64         // of the estimator's clock
	seen      feedback.Sample // the stage's totals at the last report
	report    feedback.Report
}

func (f *flow) startReports() {
	if isFluid(f.sim.config.Policy) {
		f.reporter.countdown = math.MaxInt
		return
	}
	for _, st := range f.stages {
		st.gauge.pace = min(f.Arrivals.rate()*st.visits/steadyRate, 1)
	}
	f.report()
}

// stir counts a message's arrival at a stage, or its departure.
func (f *flow) stir() {
	if f.reporter.countdown--; f.reporter.countdown < 0 && f.sim.now-f.reporter.last >= reportInterval {
		f.report()
	}
}

// report carries the estimates from the sinks up, and renews each queue's profile.
func (f *flow) report() {
	config := &f.sim.config
	elapsed := f.sim.now - f.reporter.last
	f.reporter = reporter{countdown: reportEvents * len(f.stages), last: f.sim.now}
	var branches []feedback.Report
	for _, st := range slices.Backward(f.stages) {
		branches = branches[:0]
		for _, next := range st.next {
			branches = append(branches, next.gauge.report)
		}
		if len(branches) == 0 {
			branches = append(branches, feedback.AtSink(st.Name, f.Cost))
		}
		st.gauge.report = feedback.Join(branches...).Through(st.estimate(elapsed))
		st.view.Profile = policies.NewProfile(config.Policy, config.Feedback, st.gauge.report, len(f.tenancies), st.view.Profile)
	}
}

// estimate measures the wait and the rate. Service and link times never change
// in a model, so they are given exactly.
func (st *stage) estimate(elapsed time.Duration) feedback.Stage {
	estimate := feedback.Stage{
		Server: st.Server, Workers: st.server.Workers, Service: st.Service, Link: st.Link,
		Rate: st.flow.Arrivals.rate() * st.visits,
	}
	if elapsed == 0 {
		return estimate
	}
	g := &st.gauge
	g.estimator.Observe(feedback.Sample{
		Elapsed: chance.Duration(float64(elapsed) * g.pace),
		Arrived: st.totals.Arrived - g.seen.Arrived,
		Served:  st.totals.Served - g.seen.Served,
		Service: st.totals.Service - g.seen.Service,
		Wait:    st.totals.Wait - g.seen.Wait,
	})
	g.seen = st.totals
	estimate.Wait, estimate.Rate = g.estimator.Wait(), g.estimator.Rate()*g.pace
	return estimate
}
