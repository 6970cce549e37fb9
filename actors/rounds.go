package actors

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// While a job has work, its cost calculators start rounds of feedback, which
// climb from queue to queue. The first rounds come quickly, so that a new job is
// soon scheduled on measurements.
const (
	firstFeedback    = 2 * time.Millisecond
	feedbackInterval = 100 * time.Millisecond
	// feedbackPerQueue stretches the interval on a node with very many queues.
	feedbackPerQueue = 250 * time.Microsecond
)

// rounds times a job's feedback.
type rounds struct {
	timer    *time.Timer
	interval time.Duration // under the engine's lock
	due      atomic.Bool

	mu   sync.Mutex
	over bool
}

// noteWork has a round follow. It is called under the engine's lock.
func (j *Job) noteWork() {
	r := &j.rounds
	r.due.Store(true)
	r.interval = min(max(2*r.interval, firstFeedback), feedbackInterval)
	r.timer.Reset(max(r.interval, time.Duration(j.engine.queues.Load())*feedbackPerQueue))
}

func (j *Job) startRound() {
	j.rounds.mu.Lock()
	defer j.rounds.mu.Unlock()
	if j.rounds.over {
		return
	}
	j.engine.announce(false)
	j.rounds.due.Store(false)
	j.core.OnWork(j.noteWork)
	for _, s := range j.stages {
		if s.calculator != nil {
			j.engine.system.Root.Send(s.calculator.pid, startRound{})
		}
	}
}

func (r *rounds) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	r.timer.Stop()
}

// primeFeedback runs the first round by hand, so that no inbox is ever without a profile.
func (j *Job) primeFeedback() {
	var tell func(*queue, reportFromBelow)
	tell = func(q *queue, m reportFromBelow) { q.hear(m, tell) }
	for _, s := range j.stages {
		s.queue.at = j.engine.clock.Now()
	}
	for _, s := range slices.Backward(j.stages) {
		if s.calculator != nil {
			tell(&s.queue, reportFromBelow{0, s.calculator.report()})
		}
	}
}
