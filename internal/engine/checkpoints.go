package engine

import (
	"context"
	"log/slog"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/group"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

// This file is what a job offers whoever takes its checkpoints. All of it is called without the lock.

// checkpointing is a job's part in that.
type checkpointing struct {
	barriers atomic.Int32 // that have been sent
	saving   group.Group  // the pools that have yet to save for the last
	flowing  group.Group  // those whose input has not ended, or been suspended
	hold     atomic.Pointer[chan struct{}]

	// Under the engine's lock.
	barrierAt   time.Duration
	barrierSent chan struct{} // closed at the next, if an inlet is waiting for it
	keptOpen    bool          // its pools take barriers after their input has ended
}

// Keeper is a replica or a source that has state.
type Keeper struct {
	*state.Kept
	// Saver must be set before the job starts.
	Saver *Saver
}

// Keepers returns one for each inbox of the stage, or for its source, if it keeps any state.
func (s *Stage) Keepers() (keepers []Keeper) {
	if s.source != nil && s.source.kept != nil {
		keepers = append(keepers, Keeper{s.source.kept, &s.source.saver})
	}
	for _, p := range s.pools {
		if kept := p.handler.state(); kept != nil {
			keepers = append(keepers, Keeper{kept, &p.saver})
		}
	}
	return keepers
}

// WaitingKeepers returns one for each inbox, if the stage saves the messages that wait for it.
func (s *Stage) WaitingKeepers() (keepers []Keeper) {
	for _, p := range s.pools {
		if p.waiting != nil {
			keepers = append(keepers, Keeper{p.waiting.kept, &p.waiting.saver})
		}
	}
	return keepers
}

// SendBarrier returns a channel that is closed when every replica has saved. It
// never is if the job is cancelled first. Only then may another be sent. Inlets pass it when it comes to them.
func (j *Job) SendBarrier() <-chan struct{} {
	j.engine.lock()
	j.barrierAt = j.engine.now
	for _, s := range j.Stages {
		for range s.pools {
			j.saving.Join()
		}
	}
	j.barriers.Add(1)
	if j.barrierSent != nil {
		close(j.barrierSent)
		j.barrierSent = nil
	}
	j.engine.mu.Unlock()
	for _, s := range j.Stages {
		if s.Kind == graph.Source {
			s.source.cross()
		}
	}
	return j.saving.Idle()
}

// Cross has an inlet pass a barrier that has come from another node, once this one has been told of it.
func (e Entrance) Cross(ctx context.Context) error {
	j := e.stage.job
	j.engine.lock()
	if j.barrierSent == nil {
		j.barrierSent = make(chan struct{})
	}
	sent, early := j.barrierSent, e.crossed == j.barriers.Load()
	j.engine.mu.Unlock()
	if early && !wake.Await(ctx, sent) {
		return ctx.Err()
	}
	e.cross()
	return nil
}

// HeldUpAt names the first stage that has yet to cross the barrier, or to save.
func (j *Job) HeldUpAt() (name string) {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	for _, s := range j.Stages {
		for _, p := range s.pools {
			// One that has no room for its output is not to blame.
			if p.saved.Load() < j.barriers.Load() && p.stalled == 0 && (p.trains.length > 0 || p.isOffered()) {
				return s.Name
			}
		}
	}
	return ""
}

// Acknowledge has the done functions called of all that was emitted before the last barrier.
func (j *Job) Acknowledge() {
	for _, s := range j.Stages {
		if s.source != nil {
			s.source.acks.endSealed()
		}
		if s.onCurrent != nil {
			s.onCurrent()
			s.onCurrent = nil
		}
	}
}

// OnManyAcks has f called whenever so many acknowledgements wait for a checkpoint that one should be taken early.
// It is called before the job starts, and f must not block.
func (j *Job) OnManyAcks(f func()) {
	for _, s := range j.Stages {
		if s.source != nil {
			s.source.acks.limit.urge = f
		}
	}
}

// OnCheckpoint has a source's atBarrier called at each barrier of a durable job, while nothing is being emitted.
// What that returns, unless it is nil, is called once the checkpoint is current. Neither may block.
// It is called while the job is being prepared.
func (s *Stage) OnCheckpoint(atBarrier func() (current func())) { s.onBarrier = atBarrier }

// Finished is closed when every stage has seen the end of its input, or of a drain. The job then stays until Close.
func (j *Job) Finished() <-chan struct{} { return j.flowing.Idle() }

// Close lets a durable job end.
func (j *Job) Close() {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	j.keptOpen = false
	for _, s := range j.Stages {
		for _, p := range s.pools {
			p.settle()
		}
	}
}

// HoldSources makes emitting wait, or ends that. Calls must not overlap.
func (j *Job) HoldSources(held bool) {
	if held {
		j.hold.CompareAndSwap(nil, new(make(chan struct{})))
	} else if released := j.hold.Swap(nil); released != nil {
		close(*released)
	}
}

// NoteWork says that the job has something to save, though it has run nothing.
func (j *Job) NoteWork() {
	j.engine.lock()
	defer j.engine.mu.Unlock()
	j.noteWork()
}

// Logger returns one that names the flow.
func (j *Job) Logger() *slog.Logger { return j.engine.logger.With("flow", j.Graph.Name) }

// Clock returns the engine's.
func (j *Job) Clock() message.Clock { return j.engine.clock }

// Context ends when the job is cancelled, or has ended.
func (j *Job) Context() context.Context { return j.ctx }

// Shared returns the one T that all the stages of a job have. It is called while the job is being prepared.
func Shared[T any](j *Job) *T {
	key := reflect.TypeFor[T]()
	if j.shared[key] == nil {
		j.shared[key] = new(T)
	}
	return j.shared[key].(*T)
}
