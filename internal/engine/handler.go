package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Handler is the logic of one replica of a stage, from T to U. Only Value is
// required. The replicas of a stage that is not keyed share one Handler.
type Handler[T, U any] struct {
	// Value handles the message whose header is t.Current. It may return a
	// [message.DropReason] to have the message counted as dropped.
	Value func(t *Train, v T, emit func(U)) error
	// Rescue takes a message whose last attempt has failed, which then counts as done.
	Rescue func(t *Train, v T, err error, emit func(U))
	// Advance follows the messages of each train, even if there are none, to
	// act on t.Progress and on timers. It sets t.Current before it emits. After
	// a failure it is called again, so when t.GivesUp is true it must
	// already have removed what it is working on.
	Advance func(t *Train, emit func(U)) error
	// State is nil unless the replica keeps any.
	State *state.Kept
	// Stop is called for each replica once the job has ended, however it did.
	Stop func(*Replica)

	express express[T, U]
}

// handler is a Handler without its types.
type handler interface {
	// bind makes t a train of this handler, which emits through puts.
	bind(t *Train, puts []any)
	state() *state.Kept
	stop(*Replica)
}

func (h Handler[T, U]) state() *state.Kept { return h.State }

func (h Handler[T, U]) stop(r *Replica) {
	if h.Stop != nil {
		h.Stop(r)
	}
}

func (h Handler[T, U]) bind(t *Train, puts []any) {
	input := message.NewCargo[T]()
	only, _ := t.only.(*laneOf[U])
	var results, late []any
	for i, put := range puts {
		if t.pool.Outputs[i].Port == graph.LatePort {
			late = append(late, put)
		} else {
			results = append(results, put)
		}
	}
	if _, silent := h.express.(absorbing[T, U]); !silent && only == nil && len(puts) > 0 {
		h.express = nil
	}
	r := &runner[T, U]{Handler: h, input: input, emit: fanOut[U](results), only: only}
	if t.Input, t.runner = input, r; late != nil {
		r.late = fanOut[T](late)
	}
}

// typedRunner is the part of running a train that touches values.
type typedRunner interface {
	// run goes on from the train's position, and stops at the first error.
	run(t *Train) error
	// rescue reports whether the handler took the failed message.
	rescue(t *Train, err error) bool
	// deliveries appends the delays of a range of messages that finished together.
	deliveries(to []stats.Deliveries, of *graph.Stage, from, until int, finished time.Duration) []stats.Deliveries
}

type runner[T, U any] struct {
	Handler[T, U]
	input *message.Cargo[T]
	emit  func(U)
	late  func(T) // nil unless they are read
	only  *laneOf[U]
}

func (r *runner[T, U]) run(t *Train) error {
	messages := r.input.Messages
	for i := t.Position(); i < len(messages); i++ {
		if r.express != nil && t.plain {
			if err := r.express.Run(t, messages, r.only); err != nil {
				return err
			}
			if i = t.Position(); i == len(messages) {
				break
			}
		}
		if t.Attention.Load() && !t.giveWay() {
			return nil
		}
		m := &messages[i]
		t.Current = &m.Header
		plain := m.Ticket == nil && t.plain
		if !plain {
			if err := t.begin(&m.Header); err != nil {
				return err
			}
		}
		if err := r.Value(t, m.Value, r.emit); err != nil {
			if r.late == nil || err != message.Late { //nolint:errorlint // only our own handlers return it, never wrapped
				return err
			}
			r.late(m.Value)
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
	m := &r.input.Messages[t.Position()]
	if t.traced.Ticket == nil {
		t.Current = &m.Header // which an express loop does not set
	}
	r.Rescue(t, m.Value, err, r.emit)
	return true
}
