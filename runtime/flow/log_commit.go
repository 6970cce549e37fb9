package flow

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/wake"
)

const (
	// barrierInterval is how long after a position has moved a flow that is not durable sends a barrier.
	// It is also the pause after a commit that failed.
	barrierInterval = time.Second
	// commitTimeout bounds a call of CommitPositions, so that a server which never answers shows as trouble.
	commitTimeout = 30 * time.Second
	// lastCommitTimeout bounds the last call, and how long a log that has failed waits for a barrier.
	lastCommitTimeout = 5 * time.Second
)

// positionCommitter gives a [Resumer] the positions before which nothing need be read again.
// It lasts as long as the job, and serves each log that a retry opens in turn.
type positionCommitter[P any] struct {
	source    *engine.Source
	site      Site
	positions *state.Table[string, P]

	// Guarded as positions is.
	resumes  bool   // the log has turned out to be a Resumer
	version  uint64 // counts the moves of positions
	captured uint64 // the version of the last snapshot

	// work has a token when there may be something to do: a position has moved or, in a durable flow, become safe.
	work      chan struct{}
	safe      atomic.Pointer[positionSnapshot[P]]
	committed uint64 // the version that the log has taken; only one goroutine at a time commits
}

// positionSnapshot is the positions as of a barrier.
type positionSnapshot[P any] struct {
	version   uint64
	positions map[string]P
}

// newPositionCommitter is called while the job is being prepared.
func newPositionCommitter[P any](source *engine.Source, positions *state.Table[string, P]) *positionCommitter[P] {
	c := &positionCommitter[P]{source: source, site: siteOf(source.Stage()), positions: positions, work: make(chan struct{}, 1)}
	c.safe.Store(new(positionSnapshot[P]))
	source.Stage().OnCheckpoint(func() (current func()) {
		if !c.resumes || c.version == c.captured {
			return nil
		}
		snapshot := c.capture()
		return func() {
			c.safe.Store(snapshot)
			wake.Nudge(c.work)
		}
	})
	return c
}

// moved follows each change of a position, under the same guard.
func (c *positionCommitter[P]) moved() {
	if c.version == c.captured && !c.site.Durable {
		wake.Nudge(c.work)
	}
	c.version++
}

// capture is called under the guard of positions.
func (c *positionCommitter[P]) capture() *positionSnapshot[P] {
	snapshot := &positionSnapshot[P]{c.version, map[string]P{}}
	for _, entry := range c.positions.All() {
		snapshot.positions[entry.Key] = entry.Value
	}
	c.captured = c.version
	return snapshot
}

// start commits positions in the background until ctx ends. The function that it returns waits for that to stop.
func (c *positionCommitter[P]) start(ctx context.Context, log Resumer[P]) (wait func()) {
	c.source.Between(func() {
		if !c.resumes && c.positions.Len() > 0 {
			c.moved() // the last run may have died between a checkpoint and its commit
		}
		c.resumes = true
		if c.version != c.committed { // a log that failed may have left work behind
			wake.Nudge(c.work)
		}
	})
	c.source.Stage().Job().NoteWork()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		c.keepCommitting(ctx, log)
	}()
	return func() { <-stopped }
}

// keepCommitting sets no timer while there is nothing to commit.
func (c *positionCommitter[P]) keepCommitting(ctx context.Context, log Resumer[P]) {
	for failed := false; ctx.Err() == nil; {
		if !failed && !wake.Await(ctx, c.work) {
			return
		}
		if (failed || !c.site.Durable) && !wake.Sleep(ctx, barrierInterval) {
			return
		}
		flushed := c.site.Durable || c.flush(ctx)
		failed = !c.commit(ctx, log, commitTimeout) || !flushed
	}
}

// flush sends a barrier through a flow that is not durable, and reports whether the present positions have become safe.
func (c *positionCommitter[P]) flush(ctx context.Context) bool {
	var snapshot *positionSnapshot[P]
	c.source.Between(func() {
		wake.Happened(c.work) // this snapshot answers it
		snapshot = c.capture()
	})
	if snapshot.version == c.safe.Load().version {
		return true
	}
	if !c.source.AwaitFlush(ctx) {
		return false
	}
	c.safe.Store(snapshot)
	return true
}

// commit reports whether the log now has the latest positions that are safe.
func (c *positionCommitter[P]) commit(ctx context.Context, log Resumer[P], timeout time.Duration) bool {
	safe := c.safe.Load()
	if safe.version == c.committed {
		return true
	}
	if ctx.Err() != nil {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := func() (err error) {
		defer message.Recover(&err)
		return log.CommitPositions(limited, maps.Clone(safe.positions))
	}()
	if err == nil {
		c.committed = safe.version
	}
	if err == nil || ctx.Err() == nil {
		c.site.Trouble("committing its positions", err)
	}
	return err == nil
}

// commitLast waits for all that was emitted to be safe, and commits. A source that has not ended may be keeping
// a stage from finishing, as when a value waits for the watermark, so it waits only for a while.
func (c *positionCommitter[P]) commitLast(log Resumer[P], ended bool) {
	job := c.source.Stage().Job()
	waiting := job.Context()
	if !ended {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(waiting, lastCommitTimeout)
		defer cancel()
	}
	if c.site.Durable {
		c.awaitCheckpoint(waiting)
	} else {
		c.flush(waiting)
	}
	c.commit(job.Context(), log, lastCommitTimeout)
}

// awaitCheckpoint waits for one that holds the present positions.
func (c *positionCommitter[P]) awaitCheckpoint(ctx context.Context) {
	var version uint64
	c.source.Between(func() { version = c.version })
	closed := c.source.Stage().Job().Closed()
	for c.safe.Load().version < version {
		select {
		case <-c.work:
		case <-closed:
			return
		case <-ctx.Done():
			return
		}
	}
}
