package actors

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/google/uuid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/burstcontrol/gate"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/group"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/protoactor"
	"github.com/actord/actord/internal/stats"
)

// Job is a graph that runs on an engine, and its actors.
type Job struct {
	id         string
	engine     *Engine
	plan       *plan.Job
	core       *engine.Job
	part       *Part // set if it is part of a job on several nodes
	stages     []*stage
	costs      stats.Costs
	gate       *gate.Gate   // nil without burst control
	durable    *durable.Job // nil unless it is
	partitions *partition.Set
	rounds     rounds
	actors     []*actor.PID
	operating  group.Group // the operators that have yet to stop
	done       chan struct{}
	final      stats.Job // set before done is closed
}

// stage is the actors of one stage.
type stage struct {
	*engine.Stage
	job        *Job
	queue      queue
	operators  []*operator
	calculator *costCalculator // of a last stage
	losses     losses
}

// Prepare builds a job that does nothing until Start, which must follow. The
// graph must have passed Check.
func (e *Engine) Prepare(g *graph.Graph) *Job {
	j := &Job{id: uuid.NewString(), engine: e, costs: stats.CostsOf(cmp.Or(g.Whole, g)), done: make(chan struct{})}
	var admission engine.Gate
	if p := e.config.predictor; p != nil {
		j.gate = gate.New(p.slots, j.costs.Tightest(), g.Sheddable)
		admission = j.gate
	}
	j.plan = plan.New(g, e.workers, e.config.Rates)
	j.core = e.core.Prepare(j.plan, admission)
	j.partitions = engine.Shared[partition.Set](j.core)
	for _, running := range j.core.Stages {
		s := &stage{Stage: running, job: j}
		s.queue = queue{stage: s, heard: map[int]feedback.Report{}}
		j.stages = append(j.stages, s)
	}
	e.ask(e.supervisor, spawnChildren(func(parent actor.Context) {
		for _, s := range j.stages {
			s.spawnActors(parent)
		}
	}))
	return j
}

func (s *stage) spawnActors(parent actor.Context) {
	j := s.job
	spawn := func(kind string, a actor.Actor, options ...actor.PropsOption) *actor.PID {
		j.actors = append(j.actors, parent.SpawnPrefix(j.engine.props(a, options...), kind))
		return j.actors[len(j.actors)-1]
	}
	s.queue.pid = spawn("queue", incarnation{&s.queue})
	for edge, out := range s.Outputs {
		below := &j.stages[out.To.Index].queue
		below.above = append(below.above, edgeAbove{&s.queue, edge})
	}
	for i := 0; i < s.Replicas && !s.Kind.First(); i++ {
		replica := s.Replica(i)
		o := &operator{job: j, replica: replica, mailbox: protoactor.NewMailbox()}
		j.operating.Join()
		o.pid = spawn("operator", o, o.mailbox.Option(), actor.WithDispatcher(j.engine.schedulers[s.Server]))
		s.operators, replica.Deliver = append(s.operators, o), o.deliver
	}
	if s.Kind.Last() {
		s.calculator = newCostCalculator(s)
		s.calculator.pid = spawn("cost-calculator", incarnation{s.calculator})
	}
}

// Resume is called between Prepare and Start, for a durable flow. If it fails the job has ended, and is not to be started.
func (j *Job) Resume(ctx context.Context, place checkpoint.Place, progress func(stats.Checkpoint)) (err error) {
	if j.durable, err = durable.Restore(ctx, j.core, place, progress); err != nil {
		j.Abandon()
	}
	return err
}

// Abandon is called instead of Start, and ends the job with nothing run.
func (j *Job) Abandon() {
	j.core.Abandon()
	j.core.Start(func() {
		j.Release()
		close(j.done)
	})
	<-j.done
}

// Start starts the job's sources.
func (j *Job) Start() {
	e := j.engine
	j.primeFeedback()
	if observer := e.config.Observer; observer != nil {
		observer.JobStarted(j.id, j.Stats)
	}
	j.rounds.timer = time.AfterFunc(message.Never, j.startRound)
	j.rounds.timer.Stop()
	j.core.OnWork(j.noteWork)
	e.queues.Add(int64(len(j.stages)))
	e.mu.Lock()
	e.jobs = append(e.jobs, j)
	e.mu.Unlock()
	e.announce(true)
	if j.core.Start(j.ended); j.durable != nil {
		j.durable.Start()
	}
}

func (j *Job) ended() {
	e := j.engine
	if j.durable != nil {
		<-j.durable.Done()
	}
	j.rounds.stop()
	e.queues.Add(-int64(len(j.stages)))
	e.mu.Lock()
	e.jobs = slices.DeleteFunc(e.jobs, func(other *Job) bool { return other == j })
	e.mu.Unlock()
	e.announce(true)
	if j.part == nil {
		j.Release()
	}
	j.final = j.measure(true)
	for i := range j.final.Stages {
		// Only a stuck handler's messages can be left.
		stage := &j.final.Stages[i]
		stage.Dropped[message.Cancelled] += stage.Waiting
		stage.Waiting = 0
	}
	if observer := e.config.Observer; observer != nil {
		observer.JobEnded(j.final)
	}
	close(j.done)
}

// Release stops the actors of a part that is done, once its state has been saved.
func (j *Job) Release() {
	for _, pid := range j.actors {
		j.engine.system.Root.Stop(pid)
	}
	if Stuck(j.Err()) == nil {
		<-j.operating.Idle()
	}
}

// WindDown is Drain for all but the sources that other flows call, which from now on take only their calls.
func (j *Job) WindDown() { j.core.WindDown() }

// CallsOut reports whether a stage of the job has been seen to call a flow.
func (j *Job) CallsOut() bool { return j.core.CallsOut() }

// Drain stops the job's sources, and lets what they emitted finish.
func (j *Job) Drain() { j.core.Drain() }

// Cancel ends the contexts of the job's functions, and drops what is waiting.
func (j *Job) Cancel() { j.core.Cancel() }

// Done is closed when the job has ended, and every done function has been called.
func (j *Job) Done() <-chan struct{} { return j.done }

// Err says, after Done, why the job ended early: its failure, or else
// context.Canceled. It also names any function that has not returned.
func (j *Job) Err() error { return j.core.Err() }

// Stuck returns the part of a job's Err that names functions which never returned, or nil.
func Stuck(err error) error { return engine.Stuck(err) }

// Failure returns, after Done, the first failure of a stage, if one ended the job.
func (j *Job) Failure() error {
	_, failure := j.core.Trouble()
	return failure
}

// Trouble returns whether the job has been cancelled, and its first failure,
// without waiting for it to end. One that failed and was not cancelled is draining.
func (j *Job) Trouble() (cancelled bool, failure error) { return j.core.Trouble() }

// Stats returns the job's state, which after Done no longer changes.
func (j *Job) Stats(histograms bool) stats.Job {
	select {
	case <-j.done:
		return j.final
	default:
		return j.measure(histograms)
	}
}

func (j *Job) measure(histograms bool) stats.Job {
	rows := j.core.Stats(histograms)
	for i, s := range j.stages {
		row := &rows[i]
		for class, lost := range s.losses.price(s.Stage) {
			row.Classes[class].Outcome = lost
		}
		if s.Kind == graph.Sink {
			s.calculator.describe(row.Classes, histograms)
		}
		for _, class := range row.Classes {
			row.Outcome.Add(class.Outcome)
		}
	}
	job := stats.Job{ID: j.id, Name: j.core.Graph.Name, Stages: rows, Partitions: j.partitions.Stats(), Troubles: j.core.Troubles.List()}
	if j.durable != nil {
		job.Checkpoint, job.Stalled = j.durable.Stats()
	}
	return job
}
