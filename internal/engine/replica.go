package engine

import (
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// Replica is one of the copies of a stage that can handle a train.
type Replica struct {
	// Index counts it among the stage's replicas on this node.
	Index int
	// Deliver must be set before the job starts. It has [Train.Run] called, on the
	// calling goroutine, at a time when nothing else is being done to the replica.
	Deliver func(*Train) error

	pool *pool
}

// Replica returns one of the stage's replicas, by its index.
func (s *Stage) Replica(index int) *Replica { return s.replicas[index] }

// State returns nil if the replica keeps none. It is to be used between trains.
func (r *Replica) State() *state.Kept { return r.pool.handler.state() }

// Stop lets the replica free what it holds, once its job has ended.
func (r *Replica) Stop() { r.pool.handler.stop(r) }

// Wake gives the replica's handler a train, even if it has no messages.
func (r *Replica) Wake() {
	p := r.pool
	p.engine.lock()
	defer p.engine.mu.Unlock()
	p.alarm.woken = !p.closed && p.passed.Phase == message.Open
	p.refresh()
}
