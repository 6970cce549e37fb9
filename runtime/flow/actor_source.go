package flow

import (
	"context"
	"fmt"
	"reflect"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/wake"
)

// Ack answers a value that was sent to a [FromPID] source with Request.
type Ack struct {
	// Err is what a done function would get (see [Emitter.EmitAck]), or why the value was refused.
	Err error
}

// FromPID adds a source that any actor can feed. It spawns an actor in system
// that emits each T sent to the PID. Stopping or poisoning that ends the source.
//
// Its mailbox holds 1,024 messages, for a flow that is held back or yet to be
// deployed. Beyond that, sending waits. A sender that must not wait uses Request,
// and sends more as each [Ack] comes. A message of another type, or one that comes
// when the flow is draining or over, is a dead letter.
func FromPID[T any](f *Flow, name string, system *actor.ActorSystem, opts ...Option) (Stream[T], *actor.PID) {
	s := &pidSource[T]{Mailbox: actor.Unbounded()(), system: system, room: make(chan struct{}, defaultCapacity)}
	s.alive, s.stop = context.WithCancel(context.Background())
	out := s.entry.addTo(f, stageSpec{name: name, options: opts}, s.serve)
	if system == nil {
		out.problem("has a nil actor system")
	}
	if out.flow == nil || system == nil {
		return out, nil
	}
	out.stage().EndsItself, out.stage().Replay = true, graph.ByAck
	s.pid = system.Root.SpawnPrefix(actor.PropsFromFunc(s.receive, actor.WithMailbox(func() actor.Mailbox { return s })), "flow-source")
	return out, s.pid
}

// pidSource is the actor behind a FromPID source, and its mailbox.
type pidSource[T any] struct {
	actor.Mailbox
	entry  entry[T]
	system *actor.ActorSystem
	pid    *actor.PID
	alive  context.Context // until the actor is told to stop
	stop   context.CancelFunc
	room   chan struct{} // holds a token for each value in the mailbox
}

// admitted is a value in the mailbox.
type admitted[T any] struct {
	value  T
	sender *actor.PID
}

// flushed is closed by the actor once it has emitted all that came before.
type flushed chan struct{}

// serve takes values until the job drains, and then those that are already in the mailbox.
func (s *pidSource[T]) serve(ctx context.Context) {
	if awaitClosed(s.alive, ctx.Done()) == nil {
		done := make(flushed)
		s.Mailbox.PostUserMessage(done)
		_ = awaitClosed(s.alive, done) // either ends the source
	}
}

func (s *pidSource[T]) PostSystemMessage(message any) {
	if _, stops := message.(*actor.Stop); stops {
		s.stop()
	}
	s.Mailbox.PostSystemMessage(message)
}

// PostUserMessage runs on the sender's goroutine.
func (s *pidSource[T]) PostUserMessage(sent any) {
	_, message, sender := actor.UnwrapEnvelope(sent)
	v, ok := message.(T)
	switch _, poison := message.(*actor.PoisonPill); {
	case poison:
		s.Mailbox.PostUserMessage(sent)
	case !ok:
		s.refuse(message, sender, fmt.Errorf("the source takes %v, not %T", reflect.TypeFor[T](), message))
	case wake.Happened(s.entry.first) && s.entry.newest(s.alive, false) == nil:
		s.refuse(v, sender, ErrClosed)
	default:
		select {
		case s.room <- struct{}{}:
			s.Mailbox.PostUserMessage(admitted[T]{v, sender})
		case <-s.alive.Done():
			s.refuse(v, sender, ErrClosed)
		}
	}
}

func (s *pidSource[T]) receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case flushed:
		close(m)
	case admitted[T]:
		defer func() { <-s.room }()
		var birth engine.Birth
		if m.sender != nil {
			birth.Done = func(err error) { s.system.Root.Send(m.sender, Ack{err}) }
		}
		if s.entry.send(s.alive, true, m.value, birth) != nil {
			s.refuse(m.value, m.sender, ErrClosed)
		}
	}
}

func (s *pidSource[T]) refuse(message any, sender *actor.PID, err error) {
	if sender != nil {
		s.system.Root.Send(sender, Ack{err})
	}
	s.system.DeadLetter.SendUserMessage(s.pid, message)
}
