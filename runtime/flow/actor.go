package flow

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/protoactor"
)

// Actor adds a stage whose replicas are Proto.Actor actors, spawned in system
// from props when the job starts. Each value comes to Receive as a message, on a
// worker, when the policy picks it. The actors get their lifecycle messages, and
// any that are sent to their PIDs, as usual. Only the mailbox in props is not used.
//
// The stage emits each U that is sent to a value's sender, as by Respond, any
// number of times. An error sent there fails the value. An actor may keep that PID,
// and send to it later: from a timer, or when it is stopping at the end of input.
//
// A panic fails its value and goes to the [Supervisor]. The value is skipped, unless
// [Retry] or [OnError] says otherwise. If an actor is stopped, or its failure
// escalated, the job fails. An actor's state does not move between nodes: it
// stops, and a new one starts. No checkpoint holds it, so in a [Durable] flow the stage needs [AllowRestartLoss].
func Actor[U, T any](in Stream[T], name string, system *actor.ActorSystem, props *actor.Props, opts ...Option) Stream[U] {
	return addActors[T, U](in, keying[T]{}, stageSpec{name: name, traits: reorderable, options: opts}, system, props)
}

// KeyedActor is [Actor] for a stream with keys. All the values of one key go to the same actor, in order.
func KeyedActor[U any, K comparable, T any](in Keyed[K, T], name string, system *actor.ActorSystem, props *actor.Props, opts ...Option) Stream[U] {
	out := addActors[T, U](in.stream, in.keying(), stageSpec{name: name, options: opts}, system, props)
	if out.flow != nil && out.stage().Retries > 0 {
		out.problem("cannot undo a failed attempt, since an actor's state cannot be copied; " +
			"give it Retry(0, 0) and retry inside the actor, or use flow.Process")
	}
	return out
}

// Supervisor sets the strategy of the parent of a stage's actors. The default is
// Proto.Actor's, which restarts an actor up to 10 times in 10 seconds.
func Supervisor(strategy actor.SupervisorStrategy) Option {
	return Option{
		name: "Supervisor", needs: supervised, meantFor: "Actor and KeyedActor",
		strategy: strategy, apply: func(*graph.Settings) {},
	}.require(strategy != nil, "the strategy is nil")
}

func addActors[T, U any](in Stream[T], keys keying[T], spec stageSpec, system *actor.ActorSystem, props *actor.Props) Stream[U] {
	spec.kind, spec.traits = graph.Operator, spec.traits|anyOperator|retriable|replicable|splitting|supervised
	spec.options = append([]Option{OnError(Skip)}, spec.options...)
	strategy := actor.DefaultSupervisorStrategy()
	var stage *graph.Stage
	out := addCode(in, keys, spec, func(running *engine.Stage) func() engine.Handler[T, U] {
		parent := &actorParent[U]{stage: running, system: system, props: props, strategy: strategy}
		return func() engine.Handler[T, U] {
			pool := parent.addPool()
			return engine.Handler[T, U]{
				Value:   wholeAttempts(stage, func(t *engine.Train, v T, emit func(U)) error { return pool.deliver(t, v, emit) }),
				Advance: pool.advance, Stop: parent.stopChild,
			}
		}
	})
	if out.flow == nil {
		return out
	}
	stage = out.stage()
	if system == nil || props == nil {
		out.problem("has a nil actor system, or nil props")
	}
	for _, opt := range slices.Concat(out.flow.defaults, spec.options) {
		if opt.strategy != nil {
			strategy = opt.strategy
		}
	}
	stage.WakesAtStart, out.inSequence = true, false
	return out
}

// maxUnprompted is the most values that actors may have sent between calls, and that wait to be emitted.
const maxUnprompted = 1 << 20

// actorPool is the handler of the actors that share a queue.
type actorPool[U any] struct {
	parent   *actorParent[U]
	children []*actorChild[U]

	mu         sync.Mutex
	unprompted []U
	latest     int64 // the event time that those get
}

// ready returns nil once an actor can take a message, or else fails the job.
func (p *actorPool[U]) ready(t *engine.Train, c *actorChild[U], try func() error) error {
	err := try()
	for ; err == protoactor.ErrSuspended && t.Job.Err() == nil; err = try() { //nolint:errorlint // a panic may wrap it
		t.Await(func() { c.mailbox.AwaitSupervisor(t.Job) })
	}
	if err == protoactor.ErrStopped { //nolint:errorlint // as above
		p.parent.failFor(c)
	}
	return err
}

func (p *actorPool[U]) deliver(t *engine.Train, v any, emit func(U)) error {
	if !p.parent.start(t) {
		return message.Cancelled
	}
	c := p.parent.children[t.Replica.Index]
	p.mu.Lock()
	p.latest = max(p.latest, t.Current.Time)
	p.mu.Unlock()
	return p.ready(t, c, func() (err error) {
		_ = c.listen(emit) // no call is under way
		defer func() { err = cmp.Or(err, c.listen(nil)) }()
		return c.mailbox.Deliver(&actor.MessageEnvelope{Message: v, Sender: c.replies})
	})
}

func (p *actorPool[U]) advance(t *engine.Train, emit func(U)) error {
	if !p.parent.start(t) {
		return nil
	}
	if t.Progress.Phase != message.Open {
		for _, c := range p.children {
			if !c.dismissed.Load() && p.ready(t, c, c.mailbox.Ready) == nil {
				c.dismissed.Store(true)
				p.parent.system.Root.Poison(c.pid)
			}
		}
		t.Await(func() {
			for _, c := range p.children {
				_ = awaitClosed(t.Job, c.gone) // a cancelled job emits nothing
			}
		})
	}
	p.mu.Lock()
	if t.Progress.Watermark != message.AfterTime {
		p.latest = max(p.latest, t.Progress.Watermark)
	}
	values := p.unprompted
	if len(values) > 0 {
		p.unprompted, t.Current = nil, &message.Header{Born: t.Now, Arrived: t.Now, Time: p.latest, Mark: message.BeforeTime}
	}
	p.mu.Unlock()
	for _, v := range values {
		emit(v)
	}
	return nil
}

// add keeps a value that an actor has sent between calls, and asks for a train to emit it.
func (p *actorPool[U]) add(v U, from *actorChild[U]) {
	p.mu.Lock()
	waiting := len(p.unprompted)
	if waiting < maxUnprompted {
		p.unprompted = append(p.unprompted, v)
	}
	p.mu.Unlock()
	switch waiting {
	case 0:
		from.replica.Wake()
	case maxUnprompted:
		p.parent.stage.Fail(fmt.Errorf("its actors have sent %d values between calls that could not be passed on, which is the limit", maxUnprompted))
	}
}
