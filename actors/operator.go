package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/protoactor"
	"github.com/actord/actord/internal/state"
)

type (
	saveState struct {
		now   time.Duration
		saved []byte
		err   error
	}
	restoreState struct {
		saved []byte
		move  state.Move
		err   error
	}
)

// operator is the actor of one replica. Its stage's inbox is its mailbox: a
// worker delivers each train from there, and runs the actor on it. Saving,
// restoring and stopping are messages too, and so come between trains.
type operator struct {
	job     *Job
	pid     *actor.PID
	replica *engine.Replica
	mailbox *protoactor.Mailbox
}

func (o *operator) Receive(ctx actor.Context) {
	if t, ok := ctx.Message().(*engine.Train); ok {
		t.Run()
		return
	}
	incarnation{o}.Receive(ctx)
}

func (o *operator) receive(_ actor.Context, message any) {
	switch m := message.(type) {
	case *saveState:
		m.saved, m.err = o.replica.State().Save(m.now)
	case *restoreState:
		m.err = o.replica.State().Load(m.saved, m.move)
	case *actor.Stopping:
		defer o.job.operating.Leave()
		o.replica.Stop()
	}
}

// deliver outwaits a restart. A train contains the panics of users' functions,
// so an error here is a fault of the engine's.
func (o *operator) deliver(t *engine.Train) error {
	err := o.mailbox.Deliver(t)
	for ; err == protoactor.ErrSuspended; err = o.mailbox.Deliver(t) { //nolint:errorlint // a panic may wrap it
		o.mailbox.AwaitSupervisor(context.Background())
	}
	return err
}

// Save returns the state of each replica of a stage that keeps any, by its place in the graph.
func (j *Job) Save(stage int, now time.Duration) (states [][]byte, err error) {
	for _, o := range j.stages[stage].operators {
		m := &saveState{now: now}
		if j.engine.ask(o.pid, m); m.err != nil {
			return nil, m.err
		}
		states = append(states, m.saved)
	}
	return states, nil
}

// Restore gives a stage's replicas what Save returned. It is called before Start.
func (j *Job) Restore(stage int, states [][]byte, move state.Move) error {
	operators := j.stages[stage].operators
	for i, saved := range states[:min(len(states), len(operators))] {
		m := &restoreState{saved: saved, move: move}
		if j.engine.ask(operators[i].pid, m); m.err != nil {
			return m.err
		}
	}
	return nil
}
