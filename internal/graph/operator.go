package graph

import "time"

// Handler is the logic of one replica of a stage, from T to U. Only Value is
// required. The replicas of a stage that is not keyed share one Handler.
type Handler[T, U any] struct {
	// Value handles the message whose header is t.Current. It may return a
	// [DropReason] to have the message counted as dropped.
	Value func(t *Train, v T, emit func(U)) error
	// Rescue takes a message whose last attempt has failed, which then counts as done.
	Rescue func(t *Train, v T, err error, emit func(U))
	// Advance follows the messages of each train, even if there are none, to
	// act on t.Progress and on timers. It sets t.Current before it emits. After
	// a failure it is called again, so when t.LastAttempt is true it must
	// already have removed what it is working on.
	Advance func(t *Train, emit func(U)) error
	// State, if the replica has any, moves it to another node.
	State State

	express express[T, U]
}

// Replica is a Handler without its types.
type Replica interface {
	// Bind makes t a train of this replica, which emits through puts.
	Bind(t *Train, puts []any)
	// State returns nil if the replica has none.
	State() State
}

// SetOperator gives a stage its input and its logic.
func SetOperator[T, U any](stage *Stage, in Input[T], newHandler func() Handler[T, U]) {
	for _, feed := range in.Feeds {
		stage.Inputs = append(stage.Inputs, feed.Edge)
	}
	stage.Payload = payload[T]{in.Hash}
	stage.NewReplica = func() Replica { return replica[T, U]{newHandler()} }
}

type replica[T, U any] struct{ handler Handler[T, U] }

func (r replica[T, U]) State() State { return r.handler.State }

func (r replica[T, U]) Bind(t *Train, puts []any) {
	input := new(ring[T])
	t.Input = input
	only, _ := t.Only.(*lane[U])
	handler := r.handler
	if _, silent := handler.express.(absorbing[T, U]); !silent && only == nil && len(puts) > 0 {
		handler.express = nil
	}
	t.runner = &runner[T, U]{handler, input, fanOut[U](puts), only}
}

// typedRunner is the part of running a train that touches values.
type typedRunner interface {
	// run goes on from the train's position, and stops at the first error.
	run(t *Train) error
	// rescue reports whether the handler took the failed message.
	rescue(t *Train, err error) bool
	// deliveries appends the delays of a range of messages that finished together.
	deliveries(to []Deliveries, from, until int, finished time.Duration) []Deliveries
}

type runner[T, U any] struct {
	Handler[T, U]
	input *ring[T]
	emit  func(U)
	only  *lane[U]
}

func (r *runner[T, U]) run(t *Train) error {
	messages := r.input.items[:r.input.length]
	for i := t.Position(); i < len(messages); i++ {
		if r.express != nil && t.plain {
			if err := r.express.Run(t, messages, r.only); err != nil {
				return err
			}
			if i = t.Position(); i == len(messages) {
				break
			}
		}
		if t.Attention.Load() && !t.Host.Checkpoint() {
			return nil
		}
		m := &messages[i]
		t.Current = &m.Header
		plain := m.Ticket == nil && t.plain
		if !plain {
			t.begin(&m.Header)
		}
		if err := r.Value(t, m.Value, r.emit); err != nil {
			return err
		}
		if !plain {
			t.end(&m.Header, nil)
		}
		t.position.Store(int32(i + 1))
	}
	if r.Advance == nil || t.Job.Err() != nil {
		return nil
	}
	t.Current = nil
	return r.Advance(t, r.emit)
}

func (r *runner[T, U]) rescue(t *Train, err error) bool {
	if r.Rescue == nil {
		return false
	}
	m := &r.input.items[t.Position()]
	if t.traced.Ticket == nil {
		t.Current = &m.Header // which an express loop does not set
	}
	r.Rescue(t, m.Value, err, r.emit)
	return true
}
