package actors

import (
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"

	"github.com/actord/actord/internal/protoactor"
)

// request is a message that its sender waits for. It takes no future, since those need a timeout.
type request struct {
	message any
	done    chan struct{}
}

// ask sends an actor a message, and waits until it has been served or the engine has stopped.
func (e *Engine) ask(pid *actor.PID, message any) {
	done := make(chan struct{})
	e.system.Root.Send(pid, request{message, done})
	select {
	case <-done:
	case <-e.stopped:
	}
}

// A behaviour is what an actor owns, and what it does with messages. Each incarnation of the actor has the same one.
type behaviour interface {
	receive(ctx actor.Context, message any)
}

type incarnation struct{ behaviour }

func (i incarnation) Receive(ctx actor.Context) {
	message := ctx.Message()
	if r, ok := message.(request); ok {
		defer close(r.done)
		message = r.message
	}
	i.receive(ctx, message)
}

// spawnChildren asks the supervisor to call it, and so become the parent of the actors that it makes.
type spawnChildren func(parent actor.Context)

// supervisor is the root of a node's actors.
type supervisor struct{ logger *slog.Logger }

func (supervisor) receive(ctx actor.Context, message any) {
	if spawn, ok := message.(spawnChildren); ok {
		spawn(ctx)
	}
}

// HandleFailure restarts a child however often it fails: the default strategy
// gives up on the eleventh failure, which would leave a job with no operator.
func (s supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID,
	_ *actor.RestartStatistics, reason, _ any) {
	s.logger.Error("restarting an actor", "actor", child.Id, "reason", reason)
	parent.RestartChildren(child)
}

// guardian resumes the supervisor if it fails. That keeps only its children, and a restart would stop them.
type guardian supervisor

func (g guardian) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID,
	_ *actor.RestartStatistics, reason, _ any) {
	g.logger.Error("resuming the supervisor", "reason", reason)
	parent.ResumeChildren(child)
}

func (e *Engine) startSupervisor() {
	e.system = protoactor.NewSystem()
	// Feedback for a job that has just ended is a harmless dead letter, but the
	// subscriber that logs them starts a goroutine that would outlive Stop.
	e.system.EventStream = eventstream.NewEventStream()
	s := supervisor{e.config.Logger}
	e.supervisor = e.system.Root.SpawnPrefix(e.props(incarnation{s}, actor.WithSupervisor(s), actor.WithGuardian(guardian(s))), "supervisor")
}

func (e *Engine) props(a actor.Actor, options ...actor.PropsOption) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return a }, actor.WithDispatcher(&e.core.Goroutines)).Configure(options...)
}

// Spawn starts a child of the supervisor, which lives until it or the engine is stopped.
func (e *Engine) Spawn(name string, a actor.Actor) (pid *actor.PID) {
	e.ask(e.supervisor, spawnChildren(func(parent actor.Context) { pid = parent.SpawnPrefix(e.props(a), name) }))
	return pid
}

// Root returns the context from which to reach the actors that Spawn started.
func (e *Engine) Root() *actor.RootContext { return e.system.Root }
