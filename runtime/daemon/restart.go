package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

const (
	checkJobsEvery           = 250 * time.Millisecond
	firstPause, longestPause = time.Second, 30 * time.Second
	// healthyAfter is how long a job must run for its earlier failures to be forgotten.
	healthyAfter = time.Minute
	// takenOverPause follows a job's being taken over by another process. That is usually this one's
	// replacement, so this one is about to be stopped, and should not take the job back meanwhile.
	takenOverPause = 2 * time.Minute
)

// A restarter deploys each failed job's flow again.
type restarter struct {
	mu       sync.Mutex
	refusals map[string]error // by flow, why its last restart failed
}

// A relapse is the recent failures of one flow.
type relapse struct {
	failed    *runtime.Job // the one whose successor is due
	pauses    backoff.Backoff
	due       time.Time
	restarted time.Time
}

// run returns when ctx ends. It looks at the node, so it also finds jobs that were deployed after setup.
func (r *restarter) run(ctx context.Context, node *runtime.Node, logger *slog.Logger) {
	relapses := map[string]*relapse{}
	for ticks := time.Tick(checkJobsEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		for _, job := range node.Jobs() {
			name := graph.Of(job.Flow()).Name
			last := relapses[name]
			if inspect.Failure(job) == nil {
				r.note(name, nil)
				if last != nil && time.Since(last.restarted) >= healthyAfter {
					delete(relapses, name)
				}
				continue
			}
			if last == nil {
				last = &relapse{pauses: backoff.Backoff{First: firstPause, Limit: longestPause}}
				relapses[name] = last
			}
			if err := last.tend(ctx, node, job, logger.With("flow", name)); err != nil {
				r.note(name, err)
			}
		}
	}
}

func (r *restarter) note(flow string, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if refusal == nil {
		delete(r.refusals, flow)
		return
	}
	if r.refusals == nil {
		r.refusals = map[string]error{}
	}
	r.refusals[flow] = refusal
}

// trouble returns why some job cannot be restarted, which need not be why it failed, or nil.
func (r *restarter) trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.refusals) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(r.refusals)))
	return fmt.Errorf("a job has failed, and cannot be restarted: %w", r.refusals[first])
}

// tend restarts the job if that is due, and returns any refusal.
func (r *relapse) tend(ctx context.Context, node *runtime.Node, job *runtime.Job, logger *slog.Logger) error {
	if r.failed != job {
		r.failed = job
		logger.Warn("restarting the failed job", "in", r.postpone(inspect.Failure(job)))
	}
	if time.Now().Before(r.due) {
		return nil
	}
	_, err := node.Deploy(ctx, job.Flow())
	if err == nil {
		r.restarted = time.Now()
		logger.Info("job restarted")
	} else if ctx.Err() == nil {
		logger.Error("cannot restart the job", "error", err, "retry_in", r.postpone(err))
	}
	return err
}

func (r *relapse) postpone(cause error) time.Duration {
	pause := r.pauses.Next().Round(time.Millisecond)
	if errors.Is(cause, checkpoint.ErrTakenOver) {
		pause = takenOverPause
	}
	r.due = time.Now().Add(pause)
	return pause
}
