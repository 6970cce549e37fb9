package flow

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/protoactor"
	"github.com/actord/actord/internal/wake"
)

// actorParent is the parent, in the user's system, of the actors of one stage of one job.
type actorParent[U any] struct {
	stage    *engine.Stage
	system   *actor.ActorSystem
	props    *actor.Props
	strategy actor.SupervisorStrategy
	children []*actorChild[U] // by replica

	starting sync.Once
	started  chan struct{}
	byID     map[string]*actorChild[U] // those that live
}

// actorChild is one of a user's actors. As a process, it is the sender of each value.
type actorChild[U any] struct {
	pool         *actorPool[U]
	replica      *engine.Replica
	mailbox      *protoactor.Mailbox
	pid, replies *actor.PID
	dismissed    atomic.Bool // it was told to stop, since its job is ending
	gone         chan struct{}
	lastFailure  atomic.Pointer[string]

	mu      sync.Mutex
	emit    func(U) // set during a call
	failure error   // of that call
}

func (p *actorParent[U]) addPool() *actorPool[U] {
	pool := &actorPool[U]{parent: p, latest: message.BeforeTime}
	if p.stage != nil {
		for range p.stage.Replicas / p.stage.Inboxes {
			pool.children = append(pool.children, &actorChild[U]{pool: pool, mailbox: protoactor.NewMailbox(), gone: make(chan struct{})})
		}
		p.children, p.started = append(p.children, pool.children...), make(chan struct{})
	}
	return pool
}

// start spawns the actors, once, and reports whether the job goes on.
func (p *actorParent[U]) start(t *engine.Train) bool {
	p.starting.Do(func() {
		p.system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return p }), "flow-stage")
	})
	return awaitClosed(t.Job, p.started) == nil && t.Job.Err() == nil
}

func (p *actorParent[U]) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		if err := guarded(func() { p.spawnChildren(ctx) }); err != nil {
			p.stage.Fail(err)
		}
		close(p.started)
	case *actor.Terminated:
		if c := p.byID[m.Who.Id]; c != nil {
			defer close(c.gone)
			delete(p.byID, m.Who.Id)
			if p.system.ProcessRegistry.Remove(c.replies); !c.dismissed.Load() {
				p.failFor(c)
			}
		}
	default:
		return
	}
	if len(p.byID) == 0 {
		ctx.Stop(ctx.Self())
	}
}

func (p *actorParent[U]) spawnChildren(ctx actor.Context) {
	p.byID = map[string]*actorChild[U]{}
	for i, c := range p.children {
		c.replica = p.stage.Replica(i)
		c.pid = ctx.Spawn(p.props.Clone(c.mailbox.Option()))
		c.replies, _ = p.system.ProcessRegistry.Add(c, c.pid.Id+"/replies")
		p.byID[c.pid.Id] = c
	}
}

// HandleFailure makes the parent an actor.SupervisorStrategy, which passes a child's failure to the user's.
func (p *actorParent[U]) HandleFailure(system *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID,
	restarts *actor.RestartStatistics, reason, received any) {
	if c := p.byID[child.Id]; c != nil {
		c.lastFailure.Store(new(fmt.Sprint(reason)))
	}
	if err := guarded(func() {
		p.strategy.HandleFailure(system, escalating{supervisor, p.stage}, child, restarts, reason, received)
	}); err != nil {
		p.stage.Fail(fmt.Errorf("its supervisor strategy: %w", err))
	}
}

// escalating is a supervisor whose own supervisor is the job.
type escalating struct {
	actor.Supervisor
	stage *engine.Stage
}

func (e escalating) EscalateFailure(reason, _ any) {
	e.stage.Fail(fmt.Errorf("its supervisor escalated an actor's failure: %v", reason))
}

func (p *actorParent[U]) failFor(stopped *actorChild[U]) {
	if reason := stopped.lastFailure.Load(); reason != nil {
		p.stage.Fail(fmt.Errorf("an actor has stopped, having failed with: %s", *reason))
	} else {
		p.stage.Fail(errors.New("an actor has stopped before the end of its input"))
	}
}

// stopChild stops a replica's actor, if the end of input has not.
func (p *actorParent[U]) stopChild(r *engine.Replica) {
	p.starting.Do(func() { close(p.started) })
	grace, cancel := context.WithTimeout(context.Background(), engine.CancelGrace)
	defer cancel()
	if c := p.children[r.Index]; awaitClosed(grace, p.started) == nil && c.pid != nil {
		if c.dismissed.Store(true); !wake.Happened(c.gone) {
			p.system.Root.Stop(c.pid)
		}
		_ = awaitClosed(grace, c.gone) // it is the user's actor, and may take longer
	}
}

// listen says where the actor's replies go, and returns any error among the last.
func (c *actorChild[U]) listen(emit func(U)) (failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	failure, c.emit, c.failure = c.failure, emit, nil
	return failure
}

// SendUserMessage implements actor.Process.
func (c *actorChild[U]) SendUserMessage(pid *actor.PID, sent any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := actor.UnwrapEnvelopeMessage(sent)
	v, isValue := reply.(U)
	err, isError := reply.(error)
	switch {
	case isValue && c.emit != nil:
		c.emit(v)
	case isValue && !wake.Happened(c.gone):
		c.pool.add(v, c)
	case c.emit == nil:
		c.pool.parent.system.DeadLetter.SendUserMessage(pid, sent)
	case isError:
		c.failure = err
	default:
		c.failure = fmt.Errorf("its actor responded with a %T, where the stage emits %v", reply, reflect.TypeFor[U]())
	}
}

// SendSystemMessage and Stop implement actor.Process. A sender has no life of its own.
func (*actorChild[U]) SendSystemMessage(*actor.PID, any) {}
func (*actorChild[U]) Stop(*actor.PID)                   {}
