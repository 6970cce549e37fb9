package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// CancelGrace is how long a cancelled job waits for its functions to return.
const CancelGrace = 500 * time.Millisecond

// stuckError names the stages whose functions outlived their job.
type stuckError struct {
	flow   string
	stages []string
}

func (e *stuckError) Error() string {
	return fmt.Sprintf("flow %q: %s still running %v after being cancelled; return when the context ends",
		e.flow, strings.Join(e.stages, " and "), CancelGrace)
}

// Stuck returns the part of a job's Err that names functions which never returned, or nil.
func Stuck(err error) error {
	if stuck, ok := errors.AsType[*stuckError](err); ok {
		return stuck
	}
	return nil
}

// awaitEnd sees a job out. Like the rest of this file, it is called without the lock.
func (j *Job) awaitEnd() {
	j.await(j.openPools.Idle())
	j.endSources(nil) // so that no ticket is issued after the last is dropped
	for _, s := range j.Stages {
		if s.source != nil {
			s.source.acks.dropPending()
		}
	}
	j.await(j.goroutines.Idle())
	j.awaitAcks()

	j.close()
	j.cancel()
}

// await waits for an event, but once the job is cancelled only for CancelGrace.
func (j *Job) await(event <-chan struct{}) (happened bool) {
	select {
	case <-event:
		return true
	case <-j.ctx.Done():
	}
	grace := time.NewTimer(CancelGrace)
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
	for _, s := range j.Stages {
		if s.source == nil {
			continue
		}
		outstanding := &s.source.acks.outstanding
		for before := outstanding.Size(); before > 0 && !j.await(outstanding.Idle()); {
			after := outstanding.Size()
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
	for _, s := range j.Stages {
		for _, p := range s.pools {
			s.server.detach(p)
			for t := range p.trains.all {
				if t.state != finished {
					t.abandoned = true
					e.Goroutines.Leave()
					s.losses[0].add(t.length()-t.Position(), e.now-t.head.Born)
				}
			}
		}
	}
	e.jobs = slices.DeleteFunc(e.jobs, func(other *Job) bool { return other == j })

	if j.err = j.failure; j.err == nil && j.cancelled {
		j.err = fmt.Errorf("flow %q: %w", j.Graph.Name, context.Canceled)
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
	for _, s := range j.Stages {
		if s.stuck() {
			names = append(names, fmt.Sprintf("stage %q", s.Name))
		}
	}
	if names == nil {
		return nil
	}
	return &stuckError{j.Graph.Name, names}
}

func (s *Stage) stuck() bool {
	if s.source != nil {
		return s.source.running.Load() || s.source.acks.outstanding.Size() > 0
	}
	return slices.ContainsFunc(s.pools, func(p *pool) bool { return p.trains.length > 0 })
}
