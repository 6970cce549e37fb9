package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/google/uuid"

	"github.com/actord/actord/internal/graph"
)

var errDraining = errors.New("the job is draining")

// Job is a graph that runs on an engine.
type Job struct {
	id      string
	engine  *Engine
	graph   *graph.Graph
	part    *Part // set if it is part of a job on several nodes
	stages  []*stage
	servers int // how many its stages use
	gate    gate
	actors  []*actor.PID

	ctx         context.Context // handlers'; ends on Cancel
	cancel      context.CancelFunc
	sourceCtx   context.Context // also ends on Drain
	stopSources context.CancelCauseFunc
	openQueues  group
	goroutines  group // its sources, and the callers of their done functions
	done        chan struct{}

	// Under the engine's lock.
	cancelled bool
	over      bool
	failure   error
	rounds    rounds

	// Set before done is closed.
	err   error
	final graph.JobStats
}

// Prepare builds a job that does nothing until Start, which must follow. The
// graph must have passed Check.
func (e *Engine) Prepare(g *graph.Graph) *Job {
	j := &Job{id: uuid.NewString(), engine: e, graph: g, done: make(chan struct{})}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.sourceCtx, j.stopSources = context.WithCancelCause(j.ctx)
	if e.config.newGate != nil {
		j.gate = e.config.newGate(j)
	}
	j.wire()
	j.spawnActors()
	j.primeFeedback()
	return j
}

func (j *Job) spawnActors() {
	e := j.engine
	byServer := map[*server][]*queue{}
	e.spawnUnder(e.supervisor, func(supervisor actor.Context) {
		for _, s := range j.stages {
			if s.Kind.Last() {
				s.calculator = j.spawn(supervisor, "cost-calculator", costCalculator{s})
			}
			for _, q := range s.queues {
				byServer[s.server] = append(byServer[s.server], q)
				for _, o := range q.operators {
					j.spawn(supervisor, "operator", o, actor.WithMailbox(func() actor.Mailbox { return &o.mailbox }))
				}
			}
		}
	})
	for s, queues := range byServer {
		e.spawnUnder(s.pid, func(scheduler actor.Context) {
			for _, q := range queues {
				q.pid = j.spawn(scheduler, "queue", queueActor{q})
			}
		})
	}
	j.servers = len(byServer)
}

func (j *Job) spawn(parent actor.Context, kind string, a actor.Actor, options ...actor.PropsOption) *actor.PID {
	pid := parent.SpawnPrefix(j.engine.props(func() actor.Actor { return a }, options...), kind)
	j.actors = append(j.actors, pid)
	return pid
}

// Start starts the job's sources.
func (j *Job) Start() {
	e := j.engine
	if observer := e.config.Observer; observer != nil {
		observer.JobStarted(j.id, j.Stats)
	}
	e.lock()
	defer e.mu.Unlock()
	e.jobs = append(e.jobs, j)
	for _, s := range j.stages {
		for _, q := range s.queues {
			s.server.attach(q)
			j.openQueues.join()
		}
	}
	for _, s := range j.stages {
		if s.WakesAtStart {
			for _, q := range s.queues {
				q.setAlarm(e.now)
				q.refresh()
			}
		}
		if s.source != nil {
			ctx := j.sourceCtx
			if s.Kind == graph.Inlet {
				ctx = j.ctx
			}
			s.source.running.Store(true)
			j.goroutines.Schedule(func() { s.source.produce(ctx) })
		}
	}
	e.goroutines.Schedule(j.awaitEnd)
	e.announce(true)
}

// States returns the state of each queue of a stage, to be used only before
// Start or after Done.
func (j *Job) States(of *graph.Stage) (states []graph.State) {
	for _, q := range j.stages[slices.Index(j.graph.Stages, of)].queues {
		states = append(states, q.replica.State())
	}
	return states
}

// Drain stops the job's sources, and lets what they emitted finish.
func (j *Job) Drain() {
	j.stopSources(errDraining)
	for _, s := range j.stages {
		if s.Kind == graph.Source && !s.EndsItself {
			s.source.end()
		}
	}
}

// Cancel ends the contexts of the job's functions, and drops what is waiting.
func (j *Job) Cancel() {
	j.engine.lock()
	if j.cancelled || j.over {
		j.engine.mu.Unlock()
		return
	}
	j.cancelled = true
	j.cancel()
	for _, s := range j.stages {
		for _, q := range s.queues {
			q.cancel()
		}
	}
	j.engine.mu.Unlock()
	j.endSources()
}

func (j *Job) endSources() {
	for _, s := range j.stages {
		if s.source != nil {
			s.source.end()
		}
	}
}

// noteFailure records the job's first failure.
func (j *Job) noteFailure(s *stage, err error) {
	err = fmt.Errorf("flow %q: stage %q: %w", j.graph.Name, s.Name, withStack(err))
	j.engine.lock()
	first := j.failure == nil && !j.over
	if first {
		j.failure = err
	}
	j.engine.mu.Unlock()
	if first {
		j.engine.config.Logger.Error("a job failed", "flow", j.graph.Name, "stage", s.Name, "error", err)
	}
}

// Done is closed when the job has ended, and every done function has been called.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err says, after Done, why the job ended early: its failure, or else
// context.Canceled. It also names any function that has not returned.
func (j *Job) Err() error { return j.err }

// Failure returns, after Done, the first failure of a stage, if one ended the job.
func (j *Job) Failure() error { return j.failure }

// Stats returns the job's state, which after Done no longer changes.
func (j *Job) Stats(histograms bool) graph.JobStats {
	select {
	case <-j.done:
		return j.final
	default:
		return j.measure(histograms)
	}
}

func (j *Job) measure(histograms bool) graph.JobStats {
	stats := graph.JobStats{ID: j.id, Name: j.graph.Name, Stages: make([]graph.StageStats, len(j.stages))}
	j.engine.lock()
	for i, s := range j.stages {
		if s.source != nil {
			s.source.lease.collect()
		}
		stats.Stages[i] = s.stats()
	}
	j.engine.mu.Unlock()
	for i, s := range j.stages {
		stats.Stages[i].Outcome = s.priceLosses()
		if s.ledger != nil {
			stats.Stages[i].Outcome.Add(s.ledger.Outcome(histograms))
		}
	}
	return stats
}
