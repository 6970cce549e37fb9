package durable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/stats"
)

// Job is the checkpoints of a job that runs on one node.
type Job struct {
	core        *engine.Job
	store       *checkpoint.Store
	share       *Share
	coordinator *Coordinator
	trouble     Trouble
	failure     atomic.Pointer[error]
	done        chan struct{}
}

// Restore gives a prepared job the state of its last checkpoint, if it has had one. If it
// fails, it has changed no state that was stored. Otherwise Start must follow.
func Restore(ctx context.Context, core *engine.Job, place checkpoint.Place, progress func(stats.Checkpoint)) (j *Job, err error) {
	j = &Job{core: core, done: make(chan struct{})}
	using, giveUp := context.WithCancel(core.Context())
	defer context.AfterFunc(ctx, giveUp)()
	progress(stats.Checkpoint{Restoring: true, At: time.Now()}) // so that the job is in the report while it waits for its store
	j.store, err = checkpoint.Open(using, checkpoint.Config{Place: place, Flow: core.Graph.StoredName(), Trouble: j.trouble.Note, Troubles: core.Troubles})
	if err != nil {
		return nil, Explain(core.Graph.Name, err)
	}
	j.coordinator = NewCoordinator(core.Graph, j.store, 1, func(o Order) { j.share.Obey(o) })
	config := Config{Store: j.store, Number: 1, Tell: func(news News) { j.coordinator.Hear(1, news) }, Progress: progress}
	if j.share, err = RestoreShare(ctx, []*engine.Job{core}, config); err != nil {
		j.store.Close()
		return nil, err
	}
	j.store.Tidy()
	return j, nil
}

// Start follows the engine's job's.
func (j *Job) Start() {
	go func() {
		defer close(j.done)
		defer j.store.Close()
		ctx := j.core.Context()
		var both sync.WaitGroup
		for _, run := range []func(context.Context) error{j.share.Run, j.coordinator.Run} {
			both.Go(func() {
				if err := run(ctx); err != nil && ctx.Err() == nil {
					j.failure.Store(&err)
					j.core.Fail(err)
				}
			})
		}
		both.Wait()
	}()
}

// Done is closed when it has let go of the store.
func (j *Job) Done() <-chan struct{} { return j.done }

// Stats returns the state of the checkpoints, and why the job is waiting for its store, if it is.
func (j *Job) Stats() (_ *stats.Checkpoint, stalled string) {
	share := j.share.Stats()
	if err := j.failure.Load(); err != nil {
		share.Err = (*err).Error()
	}
	return j.coordinator.Stats(share), j.trouble.String()
}

// Trouble is how the last request to a store went. It is safe for concurrent use.
type Trouble struct{ last atomic.Pointer[error] }

// Note is for a checkpoint.Config.
func (t *Trouble) Note(err error) { t.last.Store(&err) }

// String is empty if it went well.
func (t *Trouble) String() string {
	if err := t.last.Load(); err != nil && *err != nil && !errors.Is(*err, fs.ErrNotExist) && !errors.Is(*err, context.Canceled) {
		return fmt.Sprintf("waiting for the store of its checkpoints: %v", *err)
	}
	return ""
}
