// Package flowtest runs flows in virtual time, for tests. Use it inside [synctest.Test], where
// [time.Sleep] moves the clock, and takes no real time.
//
// Each call returns once the flow has done all that it can without the clock's moving.
package flowtest

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/durable"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Job is a flow that runs on a node of its own until its test ends. The test fails if the job does.
type Job struct {
	*runtime.Job
	Node *runtime.Node

	t       *testing.T
	options []runtime.Option
}

// Start deploys a flow. A durable one keeps its checkpoints in a temporary directory.
func Start(t *testing.T, f *flow.Flow, opts ...runtime.Option) *Job {
	t.Helper()
	j := &Job{t: t, options: append([]runtime.Option{runtime.WithDataDir(t.TempDir())}, opts...)}
	j.start(f)
	t.Cleanup(j.kill)
	return j
}

func (j *Job) start(f *flow.Flow) {
	j.t.Helper()
	var err error
	if j.Node, err = runtime.Start(j.t.Context(), j.options...); err != nil {
		j.t.Fatal(err)
	}
	if j.Job, err = j.Node.Deploy(j.t.Context(), f); err != nil {
		j.kill()
		j.t.Fatal(err)
	}
	synctest.Wait()
}

func (j *Job) kill() {
	ended, end := context.WithCancel(context.Background())
	end()
	_ = j.Node.Shutdown(ended) // which cancels, and says so
	if j.Job == nil {
		return
	}
	if err := j.Wait(context.Background()); err != nil && !errors.Is(err, context.Canceled) {
		j.t.Error(err)
	}
}

// Checkpoint moves the clock on until a durable flow has saved all that it has done, and committed its output.
func (j *Job) Checkpoint() {
	j.t.Helper()
	if j.Report().Checkpoint == nil {
		j.t.Fatal("flowtest: only a durable flow has checkpoints; give it flow.Durable()")
	}
	time.Sleep(2 * durable.Interval(graph.Of(j.Flow()))) // one may be under way
	synctest.Wait()
}

// Crash ends the job without warning, and deploys its flow on a new node. A durable
// one goes on from its last checkpoint, and reads its inputs again from there.
func (j *Job) Crash() {
	j.t.Helper()
	j.kill()
	j.start(j.Flow())
}
