package sim

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/outlook"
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
	estimate  feedback.Stage
	report    feedback.Report
}

func (c *class) startReports() {
	if !slices.ContainsFunc(c.stages, func(st *stage) bool { _, picks := st.server.scheduler.(*pool); return picks }) && c.flow.Subscribes == "" {
		c.reporter.countdown = math.MaxInt
		return
	}
	for _, st := range c.stages {
		st.gauge.pace = min(c.flow.Arrivals.rate()*st.visits/steadyRate, 1)
	}
	c.report(true)
}

// stir counts a message's arrival at a stage, or its departure.
func (c *class) stir() {
	if c.reporter.countdown--; c.reporter.countdown < 0 && c.flow.sim.now-c.reporter.last >= reportInterval {
		c.report(true)
	}
}

// reportUpFrom follows a change in a class's cost, which those that it subscribes to serve too.
func (s *simulation) reportUpFrom(c *class) {
	c.report(false)
	for _, f := range s.flows {
		for i := 0; f.Name == c.flow.Subscribes && i < len(f.classes); i++ {
			s.reportUpFrom(f.classes[i])
		}
	}
}

// report carries the estimates from the sinks up, and renews each queue's profile.
func (c *class) report(measure bool) {
	f, config := c.flow, &c.flow.sim.config
	elapsed := f.sim.now - c.reporter.last
	if measure {
		c.reporter = reporter{countdown: reportEvents * len(c.stages), last: f.sim.now}
	}
	var branches []feedback.Report
	for _, st := range slices.Backward(c.stages) {
		branches = branches[:0]
		for _, next := range st.next {
			branches = append(branches, next.gauge.report)
		}
		if len(branches) == 0 {
			branches = f.appendSubscribers(append(branches, feedback.AtSink(fmt.Sprint(f.Name, "\x00", c.Name, "\x00", st.Name), st.pricing.priced)))
		}
		if measure {
			st.gauge.estimate = st.estimate(elapsed)
		}
		st.gauge.report = feedback.Join(branches...).Through(st.gauge.estimate)
		if p, picks := st.server.scheduler.(*pool); picks {
			report, spacing := st.gauge.report, st.Service/time.Duration(min(p.Workers, st.replicas.count))
			if st.reach = outlook.ReachOf(report, max(spacing, p.turn)); p.turn > spacing {
				report = outlook.AtRate(report, p.turn)
			}
			st.view.Profile = policies.NewProfile(config.Policy, config.Feedback, report, len(f.tenancies), st.view.Profile)
		}
	}
}

func (f *flow) appendSubscribers(reports []feedback.Report) []feedback.Report {
	for _, subscriber := range f.subscribers {
		for _, c := range subscriber.classes {
			for _, st := range c.first {
				reports = append(reports, st.gauge.report)
			}
		}
	}
	return reports
}

// estimate measures the wait and the rate. Service and link times never change
// in a model, so they are given exactly.
func (st *stage) estimate(elapsed time.Duration) feedback.Stage {
	estimate := feedback.Stage{
		Server: st.Server, Workers: min(st.server.Workers, st.replicas.count), Service: st.Service, Link: st.Link,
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
