package protoactor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine/message"
)

var (
	// ErrSuspended says that an actor has failed, and its supervisor has yet to resume or restart it.
	ErrSuspended = errors.New("the actor is waiting for its supervisor")
	// ErrStopped says that an actor has been stopped.
	ErrStopped = errors.New("the actor has stopped")
)

// Mailbox is an actor.Mailbox to which a message can also be delivered on the
// caller's goroutine. What is sent to the actor's PID is served between those, by its dispatcher.
type Mailbox struct {
	invoker    actor.MessageInvoker
	dispatcher actor.Dispatcher
	state      atomic.Int32

	mu                 sync.Mutex
	changed            sync.Cond
	system, user       []any
	waiting            int // deliveries that want the turn
	suspended, stopped bool
}

// The bits of a mailbox's state.
const (
	taken   = 1 << iota // someone has the turn to run the actor
	unusual             // taking or giving up the turn needs mu
)

// NewMailbox returns a mailbox for one actor.
func NewMailbox() *Mailbox {
	m := new(Mailbox)
	m.changed.L = &m.mu
	m.state.Store(taken) // until Start
	return m
}

// Option has props use this mailbox.
func (m *Mailbox) Option() actor.PropsOption {
	return actor.WithMailbox(func() actor.Mailbox { return m })
}

// RegisterHandlers implements actor.Mailbox.
func (m *Mailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.invoker, m.dispatcher = invoker, dispatcher
}

// Start implements actor.Mailbox.
func (m *Mailbox) Start() { m.endTurn(false) }

// PostUserMessage implements actor.Mailbox.
func (m *Mailbox) PostUserMessage(message any) { m.post(&m.user, message) }

// PostSystemMessage implements actor.Mailbox.
func (m *Mailbox) PostSystemMessage(message any) { m.post(&m.system, message) }

// UserMessageCount implements actor.Mailbox.
func (m *Mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.user)
}

func (m *Mailbox) post(to *[]any, message any) {
	m.mu.Lock()
	*to = append(*to, message)
	m.state.Or(unusual)
	m.unlockAndDispatch(true)
}

// unlockAndDispatch has the mail served, if there is any and the turn is free.
func (m *Mailbox) unlockAndDispatch(usersToo bool) {
	serves := (len(m.system) > 0 || usersToo && len(m.user) > 0 && !m.suspended) && m.state.Or(taken)&taken == 0
	if m.mu.Unlock(); serves {
		m.dispatcher.Schedule(m.serve)
	}
}

// endTurn lets mail and deliveries take turns, so that neither starves.
func (m *Mailbox) endTurn(servedMail bool) {
	if m.state.CompareAndSwap(taken, 0) {
		return
	}
	m.mu.Lock()
	if len(m.system)+len(m.user)+m.waiting > 0 || m.suspended || m.stopped {
		m.state.Store(unusual)
	} else {
		m.state.Store(0)
	}
	m.changed.Broadcast()
	m.unlockAndDispatch(!servedMail || m.waiting == 0 || m.stopped)
}

func (m *Mailbox) serve() {
	defer m.endTurn(true)
	for range max(m.dispatcher.Throughput(), 1) {
		next, isSystem := m.next()
		if next == nil {
			return
		}
		_ = m.invoke(*next, isSystem) // the supervisor has been told
	}
}

// next returns the next message that the actor is to see, if any.
func (m *Mailbox) next() (_ *any, isSystem bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.system) > 0 {
		switch next := shift(&m.system); next.(type) {
		case *actor.SuspendMailbox:
			m.suspended = !m.stopped
		case *actor.ResumeMailbox:
			m.suspended = false
		case *actor.Stop:
			m.suspended, m.stopped = false, true
			return &next, true
		default:
			return &next, true
		}
	}
	if len(m.user) == 0 || m.suspended {
		return nil, false
	}
	return new(shift(&m.user)), false
}

func shift(messages *[]any) (first any) {
	first, (*messages)[0], *messages = (*messages)[0], nil, (*messages)[1:]
	return first
}

// Deliver runs the actor on a message, once it is free. It returns ErrSuspended
// or ErrStopped if it cannot, and the actor's panic if it fails.
func (m *Mailbox) Deliver(message any) error {
	if !m.state.CompareAndSwap(0, taken) {
		if err := m.awaitTurn(); err != nil {
			return err
		}
	}
	defer m.endTurn(false)
	return m.invoke(message, false)
}

// Ready returns, once the actor is free, why a message could not be delivered to it.
func (m *Mailbox) Ready() error {
	err := m.awaitTurn()
	if err == nil {
		m.endTurn(false)
	}
	return err
}

func (m *Mailbox) awaitTurn() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting++
	defer func() { m.waiting-- }()
	for ; ; m.changed.Wait() {
		switch free := m.state.Or(unusual)&taken == 0 && len(m.system) == 0; {
		case !free:
		case m.stopped:
			return ErrStopped
		case m.suspended:
			return ErrSuspended
		default:
			m.state.Or(taken)
			return nil
		}
	}
}

// AwaitSupervisor returns once the actor is no longer suspended, or ctx has ended.
func (m *Mailbox) AwaitSupervisor(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.changed.Broadcast()
	})()
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.suspended && ctx.Err() == nil {
		m.changed.Wait()
	}
}

// invoke has the actor receive a message, and tells its supervisor if it fails.
func (m *Mailbox) invoke(received any, isSystem bool) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = message.NewPanic(reason)
			m.invoker.EscalateFailure(reason, received)
		}
	}()
	if isSystem {
		m.invoker.InvokeSystemMessage(received)
	} else {
		m.invoker.InvokeUserMessage(received)
	}
	return nil
}
