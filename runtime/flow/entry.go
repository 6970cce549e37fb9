package flow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/wake"
)

// entry is the way into a flow for values that come from outside its sources'
// functions. It is safe for concurrent use.
type entry[T any] struct {
	mu      sync.Mutex
	runs    []*entryRun[T] // one for each job of the flow that takes values, oldest first
	first   chan struct{}  // closed when the flow is first deployed
	deploys sync.Once
}

// entryRun is an entry's source in one job.
type entryRun[T any] struct {
	*engine.Emitter[T]
	started chan struct{}
}

// addTo adds the entry's source, which takes values until serve returns.
func (e *entry[T]) addTo(f *Flow, spec stageSpec, serve func(context.Context)) Stream[T] {
	e.first = make(chan struct{})
	out := addSource[T](f, spec, false, nil)
	if out.flow == nil {
		e.deploys.Do(func() { close(e.first) }) // it never will be, so callers need not wait
		return out
	}
	// This is called during Deploy, so a call made after that finds the job.
	out.stage().Code = engine.Producer[T](func(emitter *engine.Emitter[T]) func(context.Context) error {
		run := &entryRun[T]{emitter, make(chan struct{})}
		e.mu.Lock()
		e.runs = append(e.runs, run)
		e.mu.Unlock()
		e.deploys.Do(func() { close(e.first) })
		return func(ctx context.Context) error {
			close(run.started)
			serve(ctx)
			e.retire(run)
			return nil
		}
	})
	out.stage().Called = true
	return out
}

func (e *entry[T]) retire(run *entryRun[T]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.runs = slices.DeleteFunc(e.runs, func(other *entryRun[T]) bool { return other == run })
}

// newest returns the latest run that is open to a caller or, for one that has been let in, has not ended.
func (e *entry[T]) newest(caller context.Context, letIn bool) *entryRun[T] {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, run := range slices.Backward(e.runs) {
		if letIn || run.TakesCall(caller) {
			return run
		}
	}
	return nil
}

// send emits a value in the newest job that is open to the caller. Before the flow is first deployed, it waits.
func (e *entry[T]) send(ctx context.Context, letIn bool, v T, birth engine.Birth) error {
	if err := awaitClosed(ctx, e.first); err != nil {
		return err
	}
	for run := e.newest(ctx, letIn); run != nil; run = e.newest(ctx, letIn) {
		if err := awaitClosed(ctx, run.started); err != nil {
			return err
		}
		var began time.Duration
		if birth.Caller != nil {
			began = run.Clock().Now()
		}
		if err := run.Emit(ctx, v, birth); !errors.Is(err, ErrClosed) {
			if birth.Caller != nil && err != nil && ctx.Err() != nil {
				run.TurnAway(run.Clock().Now() - began)
			}
			return err
		}
		e.retire(run)
	}
	return ErrClosed
}

func awaitClosed(ctx context.Context, ch <-chan struct{}) error {
	if wake.Happened(ch) || wake.Await(ctx, ch) { // the first is the usual case, and is quicker
		return nil
	}
	return ctx.Err()
}
