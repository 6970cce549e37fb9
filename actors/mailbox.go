package actors

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
)

// operator is the actor of one replica. It keeps nothing of its own: state is
// in the replica and the position in the train, so a restart loses neither.
type operator struct{ mailbox trainMailbox }

func (*operator) Receive(ctx actor.Context) {
	if t, ok := ctx.Message().(*train); ok {
		t.Run()
	}
}

// trainMailbox is an operator's mailbox. Its user messages wait in the queue's
// buffer until a worker delivers them, and the actor runs on that worker's
// goroutine. System messages go first, on whichever goroutine has the turn.
type trainMailbox struct {
	invoker actor.MessageInvoker

	turn      sync.Mutex // held by whoever runs the actor, and until it is started
	suspended bool       // under turn

	mu        sync.Mutex
	system    []any
	hasSystem atomic.Bool
}

var errSuspended = errors.New("its operator is being restarted")

func (m *trainMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
	m.turn.Lock()
}

func (m *trainMailbox) Start() { m.endTurn() }

// PostUserMessage drops the message: an operator takes only trains.
func (*trainMailbox) PostUserMessage(any) {}

func (*trainMailbox) UserMessageCount() int { return 0 }

func (m *trainMailbox) PostSystemMessage(message any) {
	m.mu.Lock()
	m.system = append(m.system, message)
	m.hasSystem.Store(true)
	m.mu.Unlock()
	m.serveIfFree()
}

// deliver runs the actor on a train. The train contains the panics of users'
// functions, so an error here is a fault of the engine's.
func (m *trainMailbox) deliver(t *train) error {
	m.turn.Lock()
	defer m.endTurn()
	if m.hasSystem.Load() {
		m.serveSystem()
	}
	if m.suspended {
		return errSuspended
	}
	return m.invoke(t)
}

func (m *trainMailbox) endTurn() {
	m.turn.Unlock()
	m.serveIfFree() // a sender may have found the turn taken
}

// serveIfFree serves the system messages, or leaves them to whoever has the turn.
func (m *trainMailbox) serveIfFree() {
	for m.hasSystem.Load() && m.turn.TryLock() {
		m.serveSystem()
		m.turn.Unlock()
	}
}

func (m *trainMailbox) serveSystem() {
	m.mu.Lock()
	messages := m.system
	m.system = nil
	m.hasSystem.Store(false)
	m.mu.Unlock()
	for _, message := range messages {
		switch message.(type) {
		case *actor.SuspendMailbox:
			m.suspended = true
		case *actor.ResumeMailbox:
			m.suspended = false
		default:
			_ = m.invoke(message) // the supervisor has been told
		}
	}
}

// invoke has the actor receive a message, and tells its supervisor if it fails.
func (m *trainMailbox) invoke(message any) error {
	err := m.receive(message)
	if err != nil {
		m.invoker.EscalateFailure(err, message)
	}
	return err
}

func (m *trainMailbox) receive(message any) (err error) {
	defer graph.Recover(&err)
	if _, isTrain := message.(*train); isTrain {
		m.invoker.InvokeUserMessage(message)
	} else {
		m.invoker.InvokeSystemMessage(message)
	}
	return nil
}
