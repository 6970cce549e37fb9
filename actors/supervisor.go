package actors

import (
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
)

// spawnChildren asks an actor to call spawn in its own context, and so become
// the parent of the actors that it makes.
type spawnChildren struct {
	spawn func(parent actor.Context)
	done  chan struct{}
}

func (m spawnChildren) serve(parent actor.Context) {
	defer close(m.done)
	m.spawn(parent)
}

// supervisor is the root of a node's actors.
type supervisor struct{}

func (supervisor) Receive(ctx actor.Context) {
	if m, ok := ctx.Message().(spawnChildren); ok {
		m.serve(ctx)
	}
}

// restarter restarts a child however often it fails: the default strategy gives
// up on the eleventh failure, which would leave a job with no operator.
type restarter struct{ logger *slog.Logger }

func (r restarter) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID,
	_ *actor.RestartStatistics, reason, _ any) {
	r.logger.Error("restarting an actor", "actor", child.Id, "reason", reason)
	parent.RestartChildren(child)
}

func (e *Engine) startSupervisor() {
	e.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	// Feedback for a job that has just ended is a harmless dead letter, but the
	// subscriber that logs them starts a goroutine that would outlive Stop.
	e.system.EventStream = eventstream.NewEventStream()
	// The registry starts as 32,768 maps, which every garbage collection would walk.
	registry := e.system.ProcessRegistry.LocalPIDs
	registry.LocalPIDs = slices.Clone(registry.LocalPIDs[:4])
	e.supervisor = e.system.Root.SpawnPrefix(e.props(func() actor.Actor { return supervisor{} }), "supervisor")
}

func (e *Engine) props(producer actor.Producer, options ...actor.PropsOption) *actor.Props {
	return actor.PropsFromProducer(producer, append(options,
		actor.WithDispatcher(&e.goroutines), actor.WithSupervisor(restarter{e.config.Logger}))...)
}

// spawnUnder has parent call spawn, and waits for it. It uses no future, since
// those need a timeout.
func (e *Engine) spawnUnder(parent *actor.PID, spawn func(actor.Context)) {
	done := make(chan struct{})
	e.system.Root.Send(parent, spawnChildren{spawn, done})
	<-done
}

// spawn starts a child of the supervisor, which lives until the engine stops.
func (e *Engine) spawn(name string, producer actor.Producer) (pid *actor.PID) {
	e.spawnUnder(e.supervisor, func(parent actor.Context) {
		pid = parent.SpawnPrefix(e.props(producer), name)
	})
	return pid
}
