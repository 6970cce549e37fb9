package actors

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

// While a job has work, its cost calculators start rounds of feedback, which
// climb from queue actor to queue actor. The first rounds come quickly, so that
// a new job is soon scheduled on measurements.
const (
	firstFeedback    = 2 * time.Millisecond
	feedbackInterval = 100 * time.Millisecond
	// feedbackPerQueue stretches the interval on a node with very many queues.
	feedbackPerQueue = 250 * time.Microsecond
)

// startRound tells a cost calculator to send feedback upstream.
type startRound struct{}

// reportFromBelow is the feedback of one queue or cost calculator.
type reportFromBelow struct {
	from   *actor.PID
	report feedback.Report
}

// rounds times a job's feedback, under the engine's lock.
type rounds struct {
	timer    *time.Timer
	interval time.Duration
	set      bool
}

// noteWork has a round follow. It is called with the lock held.
func (j *Job) noteWork() {
	r := &j.rounds
	if r.set || j.cancelled {
		return
	}
	r.set = true
	r.interval = min(max(2*r.interval, firstFeedback), feedbackInterval)
	after := max(r.interval, time.Duration(j.engine.queues)*feedbackPerQueue)
	if r.timer == nil {
		r.timer = time.AfterFunc(after, j.startRound)
	} else {
		r.timer.Reset(after)
	}
}

func (j *Job) startRound() {
	e := j.engine
	e.lock()
	defer e.mu.Unlock()
	j.rounds.set = false
	if j.over {
		return
	}
	for _, s := range j.stages {
		if s.calculator != nil {
			e.system.Root.Send(s.calculator, startRound{})
		}
	}
	e.announce(false)
}

// costCalculator is the actor of a last stage. It turns a sink's delays into
// costs, and starts the feedback that goes up from there.
type costCalculator struct{ *stage }

func (c costCalculator) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(startRound); !ok {
		return
	}
	if c.ledger != nil {
		c.ledger.Outcome(false)
	}
	message := reportFromBelow{ctx.Self(), c.reportAtEnd()}
	for _, q := range c.queues {
		ctx.Send(q.pid, message)
	}
}

func (s *stage) reportAtEnd() feedback.Report {
	if s.Kind == graph.Outlet {
		return s.Below()
	}
	return feedback.AtSink(s.Name, s.Cost)
}

// queueFeedback belongs to a queue's actor, and outlives a restart of it.
type queueFeedback struct {
	heard     map[*actor.PID]feedback.Report // in this round
	expected  int
	estimator feedback.Estimator
	profile   *policies.Profile
	report    feedback.Report // the last that it sent up; under the engine's lock

	// The queue's counts when it last measured.
	at      time.Duration
	arrived int64
	served  tally
}

// queueActor measures a queue, keeps its policy's profile current, and passes
// feedback on. All of that is too slow for a worker to do.
type queueActor struct{ *queue }

func (q queueActor) Receive(ctx actor.Context) {
	m, ok := ctx.Message().(reportFromBelow)
	if !ok {
		return
	}
	f := &q.feedback
	if f.heard[m.from] = m.report; len(f.heard) < f.expected {
		return
	}
	reports := make([]feedback.Report, 0, len(f.heard))
	for _, report := range f.heard {
		reports = append(reports, report)
	}
	clear(f.heard)

	message := reportFromBelow{ctx.Self(), q.digest(feedback.Join(reports...))}
	q.priceLosses()
	for _, above := range distinct(q.above) {
		for _, aboveQueue := range above.queues {
			ctx.Send(aboveQueue.pid, message)
		}
		if above.source != nil {
			above.hearFromBelow()
		}
	}
}

// digest measures the queue, gives the picker a new profile, and returns the
// report to send up. It is called without the lock.
func (q *queue) digest(below feedback.Report) feedback.Report {
	e, f := q.engine, &q.feedback
	e.lock()
	sample := feedback.Sample{
		Elapsed: e.now - f.at, Arrived: q.arrived - f.arrived, Served: q.served.count - f.served.count,
		Service: q.served.service - f.served.service, Wait: q.served.wait - f.served.wait,
	}
	f.at, f.arrived, f.served = e.now, q.arrived, q.served
	e.mu.Unlock()

	f.estimator.Observe(sample)
	report := below.Through(feedback.Stage{
		Server:  e.config.Node + "/" + q.Server,
		Service: f.estimator.Service(), Wait: f.estimator.Wait(), Rate: f.estimator.Rate(),
		Workers: min(q.replicas/len(q.queues), q.server.workers),
	})
	f.profile = policies.NewProfile(e.config.Policy, e.config.Feedback, report, q.job.servers, f.profile)

	e.mu.Lock()
	defer e.mu.Unlock()
	q.view.Profile, f.report, q.below = f.profile, report, below
	return report
}

// queuesBelow returns the queues that a stage sends to.
func (s *stage) queuesBelow() (queues []*queue) {
	for _, out := range s.outputs {
		queues = append(queues, out.to.queues...)
	}
	return distinct(queues)
}

// lastReports joins the latest reports of the queues below. It takes the lock.
func (s *stage) lastReports() feedback.Report {
	var reports []feedback.Report
	queues := s.queuesBelow()
	s.engine.mu.Lock()
	for _, q := range queues {
		reports = append(reports, q.feedback.report)
	}
	s.engine.mu.Unlock()
	return feedback.Join(reports...)
}

// hearFromBelow ends a round at a first stage, which has no actor of its own.
func (s *stage) hearFromBelow() {
	below := s.lastReports()
	s.engine.mu.Lock()
	s.below = below
	s.engine.mu.Unlock()
	s.priceLosses()
	if s.Above != nil {
		s.Above(below)
	}
}

// primeFeedback runs the first round by hand, so that no queue is ever without a profile.
func (j *Job) primeFeedback() {
	now := j.engine.clock.Now()
	for _, s := range slices.Backward(j.stages) {
		if s.source != nil {
			s.hearFromBelow()
			continue
		}
		below := s.lastReports()
		if s.Kind.Last() {
			below = s.reportAtEnd()
		}
		expected := max(len(s.queuesBelow()), 1)
		for _, q := range s.queues {
			q.feedback = queueFeedback{heard: map[*actor.PID]feedback.Report{}, expected: expected, at: now}
			q.digest(below)
		}
	}
}
