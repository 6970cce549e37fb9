package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/actord/actord/internal/engine/group"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/trouble"
)

var errDraining = errors.New("the job is draining")

// Job is a plan that runs on an engine.
type Job struct {
	Graph  *graph.Graph
	Stages []*Stage // in the graph's order
	// Troubles is what the job is retrying, waiting for or dropping.
	Troubles *trouble.Board

	engine        *Engine
	ctx           context.Context // handlers'; ends on Cancel
	cancel        context.CancelFunc
	drainCtx      context.Context // of called sources; also ends on Drain
	drain         context.CancelCauseFunc
	windDownCtx   context.Context // of other sources; also ends on WindDown
	windDown      context.CancelCauseFunc
	openPools     group.Group
	goroutines    group.Group // its sources, and the callers of their done functions
	callsOut      atomic.Bool
	abandoned     bool
	heedsCallers  bool // some inbox may act on their contexts
	started, done chan struct{}
	err           error // set before done is closed
	shared        map[reflect.Type]any
	checkpointing

	// Under the engine's lock.
	cancelled bool
	over      bool
	failure   error
	onWork    []func()
}

// Prepare builds a job that does nothing until Start, which must follow. The gate may be nil.
func (e *Engine) Prepare(planned *plan.Job, gate Gate) *Job {
	j := &Job{engine: e, Graph: planned.Graph, started: make(chan struct{}), done: make(chan struct{}), shared: map[reflect.Type]any{}}
	j.Troubles = trouble.NewBoard(j.Logger())
	j.keptOpen = j.durable()
	j.heedsCallers = j.Graph.CallerContext || j.Graph.DropExpired ||
		slices.ContainsFunc(cmp.Or(j.Graph.Whole, j.Graph).Stages, func(s *graph.Stage) bool { return s.Labelled || s.InTime })
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.drainCtx, j.drain = context.WithCancelCause(j.ctx)
	j.windDownCtx, j.windDown = context.WithCancelCause(j.drainCtx)
	for _, s := range planned.Stages {
		j.Stages = append(j.Stages, newStage(j, s))
	}
	for _, s := range j.Stages {
		if s.Kind.First() {
			s.source = newSource(s, gate)
		} else if s.Later != nil {
			s.deferTo(j.Stages[s.Later.Index])
		}
		if s.Fuses != nil {
			s.pools[0].fuses = j.Stages[s.Fuses.Index].pools[0]
		}
	}
	return j
}

// Start starts the job's sources. When the job has ended, and every done function
// has been called, it calls ended on a goroutine of the engine's.
func (j *Job) Start(ended func()) {
	e := j.engine
	e.lock()
	defer e.mu.Unlock()
	e.jobs = append(e.jobs, j)
	defer close(j.started)
	for _, s := range j.Stages {
		for _, p := range s.pools {
			s.server.attach(p)
			j.openPools.Join()
			j.flowing.Join()
			if j.cancelled {
				p.cancel() // it may have been restored with messages
				continue
			} else if s.WakesAtStart {
				p.setAlarm(e.now)
			}
			p.refresh()
		}
		if s.source != nil {
			s.source.running.Store(true)
			j.goroutines.Schedule(s.source.produce)
		}
	}
	for _, s := range j.Stages {
		for _, p := range s.pools {
			for i := range p.Lines {
				p.sorter.lines[i].review()
			}
		}
	}
	e.Goroutines.Schedule(func() {
		defer close(j.done)
		j.awaitEnd()
		ended()
	})
}

// Abandon is called before Start, which then ends the job with nothing run.
func (j *Job) Abandon() {
	j.abandoned, j.cancelled = true, true
	j.cancel()
}

// OnWork has notify called once, under the engine's lock, when the job next does any work.
func (j *Job) OnWork(notify func()) {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	j.onWork = append(j.onWork, notify)
}

func (j *Job) noteWork() {
	if len(j.onWork) > 0 && !j.cancelled {
		for _, notify := range j.onWork {
			notify()
		}
		j.onWork = j.onWork[:0]
	}
}

// WindDown is Drain for all but the sources that other flows call. From now on those take no one else's calls.
func (j *Job) WindDown() {
	j.windDown(errDraining)
	j.endSources(func(s *Stage) bool { return s.Kind == graph.Source && !s.EndsItself && !s.Called })
}

// Drain stops the job's sources, and lets what they emitted finish.
func (j *Job) Drain() {
	j.drain(errDraining)
	j.endSources(func(s *Stage) bool { return s.Kind == graph.Source && !s.EndsItself })
}

// CallsOut reports whether a stage of the job has been seen to call a flow.
func (j *Job) CallsOut() bool { return j.callsOut.Load() }

// Cancel ends the contexts of the job's functions, and drops what is waiting.
func (j *Job) Cancel() {
	j.engine.lock()
	if j.cancelled || j.over {
		j.engine.mu.Unlock()
		return
	}
	j.uncouple()
	j.cancelled = true
	j.cancel()
	for _, s := range j.Stages {
		s.ahead.letIn()
		for _, p := range s.pools {
			p.cancel()
		}
	}
	j.engine.mu.Unlock()
	j.endSources(nil)
}

// endSources ends those that are chosen, or all. It is called without the lock.
func (j *Job) endSources(chosen func(*Stage) bool) {
	for _, s := range j.Stages {
		if s.source != nil && (chosen == nil || chosen(s)) {
			s.source.end()
		}
	}
}

func (j *Job) durable() bool { return j.Graph.Durable != nil }

// Fail ends the job, for a cause that is no stage's.
func (j *Job) Fail(err error) {
	j.noteFailure(nil, err)
	j.Cancel()
}

// noteFailure records the job's first failure. The stage may be nil. It is called without the lock.
func (j *Job) noteFailure(s *Stage, err error) {
	attributes := []any{"flow", j.Graph.Name}
	if err = withStack(err); s != nil {
		err, attributes = fmt.Errorf("stage %q: %w", s.Name, err), append(attributes, "stage", s.Name)
	}
	err = fmt.Errorf("flow %q: %w", j.Graph.Name, err)
	j.engine.lock()
	first := j.failure == nil && !j.over
	if first {
		j.failure = err
	}
	j.engine.mu.Unlock()
	if first {
		j.engine.logger.Error("a job failed", append(attributes, "error", err)...)
	}
}

// Err says why a job that has ended did so early: its failure, or else
// context.Canceled. It also names any function that has not returned.
func (j *Job) Err() error { return j.err }

// Trouble returns whether the job has been cancelled, and its first failure.
// One that failed and was not cancelled is draining.
func (j *Job) Trouble() (cancelled bool, failure error) {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	return j.cancelled, j.failure
}
