package actors

import (
	"errors"
	"sync"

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

	mu        sync.Mutex
	turnEnded sync.Cond
	system    []any
	taken     bool // someone is running the actor, or it has not been started
	suspended bool
}

var errSuspended = errors.New("its operator is being restarted")

func (m *trainMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker, m.turnEnded.L, m.taken = invoker, &m.mu, true
}

func (m *trainMailbox) Start() { m.endTurn() }

// PostUserMessage drops the message: an operator takes only trains.
func (*trainMailbox) PostUserMessage(any) {}

func (*trainMailbox) UserMessageCount() int { return 0 }

func (m *trainMailbox) PostSystemMessage(message any) {
	m.mu.Lock()
	m.system = append(m.system, message)
	wasTaken := m.taken
	m.taken = true
	m.mu.Unlock()
	if !wasTaken {
		m.endTurn()
	}
}

// deliver runs the actor on a train. The train contains the panics of users'
// functions, so an error here is a fault of the engine's.
func (m *trainMailbox) deliver(t *train) (err error) {
	m.mu.Lock()
	for m.taken {
		m.turnEnded.Wait()
	}
	m.taken = true
	suspended := m.suspended
	m.mu.Unlock()
	defer m.endTurn()
	if suspended {
		return errSuspended
	}
	return m.invoke(m.invoker.InvokeUserMessage, t)
}

func (m *trainMailbox) invoke(receive func(any), message any) (err error) {
	defer func() {
		if err != nil {
			m.invoker.EscalateFailure(err, message)
		}
	}()
	defer graph.Recover(&err)
	receive(message)
	return nil
}

// endTurn serves the system messages that have come, and gives up the turn.
func (m *trainMailbox) endTurn() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.system) > 0 {
		message := m.system[0]
		m.system = m.system[1:]
		switch message.(type) {
		case *actor.SuspendMailbox:
			m.suspended = true
		case *actor.ResumeMailbox:
			m.suspended = false
		default:
			m.mu.Unlock()
			_ = m.invoke(m.invoker.InvokeSystemMessage, message) // the supervisor has been told
			m.mu.Lock()
		}
	}
	m.taken = false
	m.turnEnded.Signal()
}
