package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

const (
	checkJobsEvery           = 250 * time.Millisecond
	firstPause, longestPause = time.Second, 30 * time.Second
	// healthyAfter is how long a job must run for its earlier failures to be forgotten.
	healthyAfter = time.Minute
)

// A relapse is the recent failures of one flow.
type relapse struct {
	failed    *runtime.Job // the one whose successor is due
	pause     time.Duration
	due       time.Time
	restarted time.Time
}

// restartFailedJobs deploys each failed job's flow again, until ctx ends. It
// looks at the node, so it also finds jobs that were deployed after setup.
func restartFailedJobs(ctx context.Context, node *runtime.Node, logger *slog.Logger) {
	relapses := map[string]*relapse{}
	for ticks := time.Tick(checkJobsEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		for _, job := range node.Jobs() {
			name := graph.Of(job.Flow()).Name
			r := relapses[name]
			if inspect.Failure(job) == nil {
				if r != nil && time.Since(r.restarted) >= healthyAfter {
					delete(relapses, name)
				}
				continue
			}
			if r == nil {
				r = &relapse{}
				relapses[name] = r
			}
			r.tend(ctx, node, job, logger.With("flow", name))
		}
	}
}

func (r *relapse) tend(ctx context.Context, node *runtime.Node, job *runtime.Job, logger *slog.Logger) {
	if r.failed != job {
		r.failed = job
		logger.Warn("restarting the failed job", "in", r.postpone())
	}
	if time.Now().Before(r.due) {
		return
	}
	if _, err := node.Deploy(ctx, job.Flow()); err == nil {
		r.restarted = time.Now()
		logger.Info("job restarted")
	} else if ctx.Err() == nil {
		logger.Error("cannot restart the job", "error", err, "retry_in", r.postpone())
	}
}

func (r *relapse) postpone() time.Duration {
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	r.due = time.Now().Add(r.pause)
	return r.pause
}
