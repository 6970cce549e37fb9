package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/engine/watch"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/outlook"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
)

// reportFromBelow is the feedback that comes up one of a stage's edges, or from its cost calculator.
type reportFromBelow struct {
	edge   int
	report feedback.Report
}

// queue is the actor that measures a stage's inboxes, keeps their policy's
// profile current, and passes feedback on. All of that is too slow for a worker to do.
type queue struct {
	pid   *actor.PID
	stage *stage
	above []edgeAbove

	heard    map[int]feedback.Report // in this round, by edge
	estimate watch.Estimate
	profiles []*policies.Profile // by line

	// The stage's counts when it last measured.
	at                time.Duration
	counts, surprises stats.Counts
}

type edgeAbove struct {
	queue *queue
	edge  int
}

func (q *queue) receive(ctx actor.Context, message any) {
	if m, ok := message.(reportFromBelow); ok {
		q.hear(m, func(above *queue, m reportFromBelow) { ctx.Send(above.pid, m) })
	}
}

// hear takes in a report. Once it has one from each edge, it tells the queues above.
func (q *queue) hear(m reportFromBelow, tell func(*queue, reportFromBelow)) {
	s := q.stage
	if q.heard[m.edge] = m.report; len(q.heard) < len(s.Outputs) {
		return
	}
	reports := make([]feedback.Report, len(q.heard))
	for edge, report := range q.heard {
		if reports[edge] = report; edge < len(s.Outputs) && s.Outputs[edge].SetsClass {
			reports[edge] = beforeClasses(report)
		}
	}
	clear(q.heard)
	report := shorten(feedback.Join(reports...))
	switch s.Kind {
	case graph.Source:
		s.TellPublisher(report)
	case graph.Inlet:
		s.job.part.Edges[s.Index].Above(report)
	default:
		report = q.digest(report)
	}
	for _, above := range q.above {
		tell(above.queue, reportFromBelow{above.edge, report})
	}
	s.losses.price(s.Stage)
}

// digest measures the stage, gives the policy a new profile, and returns the report to send up.
func (q *queue) digest(below feedback.Report) feedback.Report {
	s, config := q.stage, &q.stage.job.engine.config
	counts, surprises, now := s.Sample()
	q.estimate.Observe(feedback.Sample{
		Elapsed: now - q.at, Arrived: counts.In - q.counts.In, Served: counts.Served - q.counts.Served,
		Service: counts.Service - q.counts.Service, Wait: counts.Wait - q.counts.Wait,
	}, surprises.Served-q.surprises.Served, surprises.Service-q.surprises.Service)
	q.at, q.counts, q.surprises = now, counts, surprises

	report := below.Through(feedback.Stage{ // for one inbox of the stage's
		Server:  config.Node + "/" + s.Server,
		Service: q.estimate.Service(), Wait: q.estimate.Wait(), Rate: q.estimate.Rate() / float64(s.Inboxes),
		Workers: min(s.Replicas/s.Inboxes, s.job.engine.workers(s.Server)),
	})
	q.tellStage(report)
	return report
}

// tellStage gives the stage a profile for each line of its inboxes, and the reach of each class.
func (q *queue) tellStage(report feedback.Report) {
	s, config := q.stage, &q.stage.job.engine.config
	own := report.Paths[0].Stages[0]
	spacing, turn := own.Service/time.Duration(max(own.Workers, 1)), time.Duration(0)
	if rate := config.Rates[s.Server]; rate > 0 {
		turn = time.Duration(float64(time.Second) / rate)
	}
	reaches := make([]outlook.Reach, 1+len(s.job.core.Graph.ClassCosts(s.Stage.Stage.Stage)))
	for class := range reaches {
		reaches[class] = outlook.ReachOf(ofClass(report, class, 1), max(spacing, turn))
		if len(report.Paths) >= maxPaths { // the most patient may have been left out
			reaches[class].Expires = message.Never
		}
	}
	if turn > spacing {
		report = outlook.AtRate(report, turn)
	}
	if s.Labelled && !s.ByClass() {
		report = beforeClasses(report)
	}
	previous := append(q.profiles, make([]*policies.Profile, max(s.Lines, 1)-len(q.profiles))...)
	q.profiles = make([]*policies.Profile, len(previous))
	for class, part := range s.Mix() {
		q.profiles[class] = policies.NewProfile(config.Policy, config.Feedback, ofClass(report, class, part), s.job.plan.Servers, previous[class])
	}
	s.SetOutlook(q.profiles, reaches)
}
