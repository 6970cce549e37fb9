package actors

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
)

// This file is what a cluster needs of its engine beyond running jobs.

// Spawn starts one of a cluster's actors under the node's supervisor.
func (e *Engine) Spawn(name string, a actor.Actor) *actor.PID {
	return e.spawn(name, func() actor.Actor { return a })
}

// Root returns the context from which to reach the actors that Spawn started.
func (e *Engine) Root() *actor.RootContext { return e.system.Root }

// Logger returns the node's logger.
func (e *Engine) Logger() *slog.Logger { return e.config.Logger }

// Observer returns the node's observer, which may be nil.
func (e *Engine) Observer() graph.Observer { return e.config.Observer }

// Trouble returns whether the job has been cancelled, and its first failure,
// without waiting for it to end. One that failed and was not cancelled is draining.
func (j *Job) Trouble() (cancelled bool, failure error) {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	return j.cancelled, j.failure
}

// Stuck returns the part of a job's Err that names functions which never returned, or nil.
func Stuck(err error) error {
	if stuck, ok := errors.AsType[*stuckError](err); ok {
		return stuck
	}
	return nil
}

// Busy reports whether a stage, or any above it, holds messages or is held back.
func (j *Job) Busy(of *graph.Stage) bool {
	s := j.stages[slices.Index(j.graph.Stages, of)]
	j.engine.lock()
	defer j.engine.mu.Unlock()
	return s.busy() || s.busyAbove()
}

// Unsent returns, for each stage, how many messages the stages above have emitted
// for it that it has yet to take. They are in no count of Stats. Those of an inlet
// are left out, since its link knows of them.
func (j *Job) Unsent() []int64 {
	unsent := make([]int64, len(j.stages))
	count := func(l lane) { unsent[slices.Index(j.stages, l.to.stage)] += int64(l.Pending()) }
	j.engine.lock()
	defer j.engine.mu.Unlock()
	for _, s := range j.stages {
		if s.Kind == graph.Source {
			for _, l := range s.source.outbox.lanes {
				if l.inLine { // the source has yet to count any others
					count(l)
				}
			}
		}
		for _, q := range s.queues {
			for _, t := range q.trains {
				for _, l := range t.outbox.lanes {
					count(l)
				}
			}
		}
	}
	return unsent
}
