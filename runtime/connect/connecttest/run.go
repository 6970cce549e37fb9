package connecttest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const flowName = "conformance"

func newFlow(durable bool) *flow.Flow {
	if !durable {
		return flow.New(flowName, qos.Linear(1))
	}
	return flow.New(flowName, qos.Linear(1), flow.Durable(flow.CheckpointEvery(10*time.Millisecond)))
}

// deploy runs a flow on a node of its own. Stop drains it, and fails the test if the job has failed.
func deploy(t *testing.T, f *flow.Flow, dir string) (_ *runtime.Job, stop func()) {
	t.Helper()
	var opts []runtime.Option
	if dir != "" {
		opts = append(opts, runtime.WithDataDir(dir))
	}
	node, err := runtime.Start(t.Context(), opts...)
	must(t, err)
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) }) // which has ended, and so cancels the job
	job, err := node.Deploy(t.Context(), f)
	must(t, err)
	return job, func() {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if err := node.Shutdown(ctx); err != nil {
			t.Fatalf("the connector does not stop when it is told to: %v", err)
		}
		if err := job.Wait(ctx); !errors.Is(err, context.Canceled) {
			must(t, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still not so after %v: %s", patience, what)
		}
	}
}

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	if i < max(len(got), len(want)) {
		t.Fatalf("%s has %d values, and should have %d; after %d that are right come %q, and should come %q",
			what, len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
	}
}
