package runtime

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// Shutdown drains every job, and stops the node. If ctx ends first, it cancels
// the jobs, counts what is left as dropped, and returns the context's error. In a
// cluster, the stages that it runs for other nodes move away, with their state.
// Services refuse outside callers at once, and answer flows until those have drained.
//
// When it returns, no goroutine of the node is left but those stuck in users'
// functions, which its error names. It may be called more than once.
func (n *Node) Shutdown(ctx context.Context) error {
	n.mu.Lock()
	n.closing = true
	for _, giveUp := range n.reserved {
		giveUp(inspect.ErrShutDown) // it may be waiting for a node that is silent
	}
	n.mu.Unlock()
	n.deploying.Wait()

	jobs := n.Jobs()
	var err error
	if !n.drain(ctx, jobs) {
		err = ctx.Err()
		for _, job := range jobs {
			job.Cancel()
		}
		awaitJobs(context.WithoutCancel(ctx), jobs)
	}
	n.stop.Do(func() {
		for _, e := range slices.Backward(n.extensions) {
			n.stopErr = errors.Join(n.stopErr, e.stop(ctx))
		}
		n.stopErr = errors.Join(n.stopErr, n.engine.Stop())
	})
	return joinErrors(err, n.stopErr)
}

// drain reports whether the jobs ended before ctx did. Those that other flows may
// call go last, one at a time, and when nothing is moving that could yet call them.
func (n *Node) drain(ctx context.Context, jobs []*Job) bool {
	var others, called []*Job
	for _, job := range jobs {
		if run := job.running.Load(); run != nil && job.called {
			(*run).WindDown()
			called = append(called, job)
		} else {
			job.stopSources()
			others = append(others, job)
		}
	}
	if n.cluster != nil {
		n.cluster.Leave()
	}
	if !awaitJobs(ctx, others) || len(called) > 0 && n.cluster != nil && n.cluster.AwaitGuests(ctx) != nil {
		return false
	}
	for len(called) > 0 && awaitCalm(ctx, called) {
		// Closing flushes windows and batches, which may make calls. So callers go first, and else the newest.
		next := len(called) - 1
		for i, job := range called {
			if run := job.running.Load(); run != nil && (*run).CallsOut() {
				next = i
			}
		}
		if called[next].stopSources(); !called[next].await(ctx) {
			return false
		}
		called = slices.Delete(called, next, next+1)
	}
	return len(called) == 0
}

// awaitCalm reports whether, before ctx ended, two looks found no message waiting and none moved.
func awaitCalm(ctx context.Context, jobs []*Job) bool {
	var before stats.Counts
	for pause := time.Millisecond; ; {
		var counts stats.Counts
		waiting := false
		for _, job := range jobs {
			if run := job.running.Load(); run != nil {
				for _, s := range (*run).Stats(false).Stages {
					counts.Add(stats.Counts{In: s.In, Done: s.Done})
					waiting = waiting || s.Waiting > 0
				}
			}
		}
		if !waiting && counts == before {
			return true
		}
		if before = counts; waiting {
			if wake.Sleep(ctx, pause); ctx.Err() != nil {
				return false
			}
			pause = min(2*pause, 50*time.Millisecond)
		}
	}
}

// awaitJobs reports whether all the jobs ended before ctx did.
func awaitJobs(ctx context.Context, jobs []*Job) bool {
	return !slices.ContainsFunc(jobs, func(job *Job) bool { return !job.await(ctx) })
}

// joinErrors is errors.Join, but leaves a lone error as it is, for == to find.
func joinErrors(errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}
