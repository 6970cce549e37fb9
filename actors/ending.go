package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/graph"
)

// cancelGrace is how long a cancelled job waits for its functions to return.
const cancelGrace = 500 * time.Millisecond

// stuckError names the stages whose functions outlived their job.
type stuckError struct {
	flow   string
	stages []string
}

func (e *stuckError) Error() string {
	return fmt.Sprintf("flow %q: %s still running %v after being cancelled; return when the context ends",
		e.flow, strings.Join(e.stages, " and "), cancelGrace)
}

// awaitEnd is the body of the goroutine that sees a job out.
func (j *Job) awaitEnd() {
	j.await(j.openQueues.idle())
	j.endSources() // so that no ticket is issued after the last is dropped
	for _, s := range j.stages {
		if s.source != nil {
			s.source.acks.dropPending()
		}
	}
	j.await(j.goroutines.idle())
	j.awaitAcks()

	j.close()
	j.cancel()
	for _, pid := range j.actors {
		j.engine.system.Root.Stop(pid)
	}
	j.final = j.measure(true)
	for i := range j.final.Stages {
		// Only a stuck handler's messages can be left.
		stage := &j.final.Stages[i]
		stage.Dropped[graph.Cancelled] += stage.Waiting
		stage.Waiting = 0
	}
	if observer := j.engine.config.Observer; observer != nil {
		observer.JobEnded(j.final)
	}
	close(j.done)
}

// await waits for an event, but once the job is cancelled only for cancelGrace.
func (j *Job) await(event <-chan struct{}) (happened bool) {
	select {
	case <-event:
		return true
	case <-j.ctx.Done():
	}
	grace := time.NewTimer(cancelGrace)
	defer grace.Stop()
	select {
	case <-event:
		return true
	case <-grace.C:
		return false
	}
}

// awaitAcks outwaits the grace for as long as done functions keep returning:
// each is owed its call.
func (j *Job) awaitAcks() {
	for _, s := range j.stages {
		if s.source == nil {
			continue
		}
		outstanding := &s.source.acks.outstanding
		for before := outstanding.size(); before > 0 && !j.await(outstanding.idle()); {
			after := outstanding.size()
			if after == before {
				break
			}
			before = after
		}
	}
}

// close takes the job off its engine, and gives up on the handlers still running.
func (j *Job) close() {
	e := j.engine
	e.lock()
	defer e.mu.Unlock()
	j.over = true
	if j.rounds.timer != nil {
		j.rounds.timer.Stop()
	}
	for _, s := range j.stages {
		for _, q := range s.queues {
			s.server.detach(q)
			for _, t := range q.trains {
				if t.state != finished {
					t.abandoned = true
					e.goroutines.leave()
					s.losses.add(t.Input.Len()-t.Position(), e.now-t.head.Born)
				}
			}
		}
	}
	e.jobs = slices.DeleteFunc(e.jobs, func(other *Job) bool { return other == j })
	e.announce(true)

	if j.err = j.failure; j.err == nil && j.cancelled {
		j.err = fmt.Errorf("flow %q: %w", j.graph.Name, context.Canceled)
	}
	if stuck := j.stuck(); stuck != nil {
		j.err = errors.Join(j.err, stuck)
		e.abandoned = slices.DeleteFunc(e.abandoned, func(other *Job) bool { return other.stuck() == nil })
		e.abandoned = append(e.abandoned, j)
	}
}

// stuck names the stages that are in a user's function. It is called with the lock held.
func (j *Job) stuck() error {
	var names []string
	for _, s := range j.stages {
		if s.stuck() {
			names = append(names, fmt.Sprintf("stage %q", s.Name))
		}
	}
	if names == nil {
		return nil
	}
	return &stuckError{j.graph.Name, names}
}

func (s *stage) stuck() bool {
	if s.source != nil {
		return s.source.running.Load() || s.source.acks.outstanding.size() > 0
	}
	return slices.ContainsFunc(s.queues, func(q *queue) bool { return len(q.trains) > 0 })
}
