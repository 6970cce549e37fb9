package runtime

import (
	"context"
	"sync/atomic"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/runtime/flow"
)

// Job is a flow that has been deployed. It is safe for concurrent use.
type Job struct {
	*inspectedJob
	flow     *flow.Flow
	called   bool // other flows may feed it
	sequence int
	// running is cleared when the job ends, which frees its queues and state.
	running atomic.Pointer[execution]
	done    chan struct{}

	// Set before running is cleared.
	err, failure error
	final        FlowReport
}

type inspectedJob = inspect.Job

// execution is a job on one engine, or on several.
type execution interface {
	// WindDown is Drain for all but the sources that other flows call.
	WindDown()
	CallsOut() bool
	Drain()
	Cancel()
	Done() <-chan struct{}
	// Err is what Wait returns, and Failure the part of it that a stage caused.
	// Both are valid after Done.
	Err() error
	Failure() error
	Stats(histograms bool) stats.Job
}

// follow returns when the job has ended, keeping only its results.
func (j *Job) follow(run execution) {
	<-run.Done()
	j.err, j.failure = run.Err(), run.Failure()
	j.final = reportFlow(run.Stats(true))
	j.final.Ended = true
	if j.err != nil {
		j.final.Err = j.err.Error()
	}
	j.running.Store(nil)
	close(j.done)
}

// Wait returns when the job has ended, or with the context's error. The result
// is nil if the sources ended or were drained, context.Canceled if the job was
// cancelled, and otherwise its failure, which names the stage. Every done
// function has been called by then.
func (j *Job) Wait(ctx context.Context) error {
	if !j.await(ctx) {
		return ctx.Err()
	}
	return j.err
}

// Drain stops the job's sources, and waits as Wait does for the rest to finish.
// If ctx ends first, the job goes on draining.
func (j *Job) Drain(ctx context.Context) error {
	j.stopSources()
	return j.Wait(ctx)
}

func (j *Job) stopSources() {
	if run := j.running.Load(); run != nil {
		(*run).Drain()
	}
}

// Cancel ends the contexts of the job's functions, and counts what is waiting
// as dropped. It does not wait. The job ends when its functions have returned,
// or after half a second, with an error that names those that have not.
func (j *Job) Cancel() {
	if run := j.running.Load(); run != nil {
		(*run).Cancel()
	}
}

// Report returns the job's figures so far.
func (j *Job) Report() FlowReport {
	if run := j.running.Load(); run != nil {
		return reportFlow((*run).Stats(true))
	}
	return j.final.clone()
}

func (j *Job) ended() bool { return j.running.Load() == nil }

// await reports whether the job ended before ctx did.
func (j *Job) await(ctx context.Context) bool {
	select {
	case <-j.done:
		return true
	case <-ctx.Done():
		return j.ended()
	}
}

// Flow returns the flow that the job runs. Once the job has ended, the flow may
// be deployed again.
func (j *Job) Flow() *flow.Flow { return j.flow }

func (j *Job) figures() (figures stats.Job, running bool) {
	if run := j.running.Load(); run != nil {
		return (*run).Stats(true), true
	}
	return figures, false
}

func (j *Job) failed() error {
	if !j.ended() {
		return nil
	}
	return j.failure
}
