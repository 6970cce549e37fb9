package runtime_test

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override these
	_ = flag.Set("rapid.checks", race.Choose("100", "20"))
	goleak.VerifyTestMain(m)
}

// endless yields 0, 1, 2… for as long as it is asked.
func endless(yield func(int) bool) {
	for i := 0; yield(i); i++ { //nolint:revive // the condition is the work
	}
}

// upTo returns 0 to n-1.
func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func identity[T any](_ context.Context, v T) (T, error) { return v, nil }

func discard[T any](context.Context, T) error { return nil }

// collected is what a sink has received. It may be read while the sink runs.
type collected[T any] struct {
	mu     sync.Mutex
	values []T
}

func collect[T any](in flow.Stream[T], name string, opts ...flow.Option) *collected[T] {
	c := new(collected[T])
	flow.Sink(in, name, c.add, opts...)
	return c
}

func (c *collected[T]) add(_ context.Context, v T) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = append(c.values, v)
	return nil
}

func (c *collected[T]) all() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.values)
}

func newFlow(name string, opts ...flow.FlowOption) *flow.Flow {
	return flow.New(name, qos.Linear(1), opts...)
}

// runFlow runs one flow to its end, and checks its accounts.
func runFlow(t *testing.T, f *flow.Flow, opts ...runtime.Option) runtime.FlowReport {
	t.Helper()
	report, err := runtime.Run(t.Context(), []*flow.Flow{f}, opts...)
	if err != nil {
		t.Fatal(err)
	}
	checkAccounts(t, report.Flows[0])
	return report.Flows[0]
}

// startNode starts a node that is stopped at once when the test ends.
func startNode(t *testing.T, opts ...runtime.Option) *runtime.Node {
	t.Helper()
	node, err := runtime.Start(t.Context(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) })
	return node
}

func deployFlow(t *testing.T, node *runtime.Node, f *flow.Flow) *runtime.Job {
	t.Helper()
	job, err := node.Deploy(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	return job
}

// fataler is what testing.T and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// checkAccounts fails unless every message of every stage is accounted for.
func checkAccounts(t fataler, f runtime.FlowReport) {
	t.Helper()
	var sent, received int64
	for _, s := range f.Stages {
		if s.In != s.Done+s.Failed+s.Dropped+s.Waiting || s.Done < 0 || (f.Ended && s.Waiting != 0) {
			t.Fatalf("stage %q does not add up:\n%v", s.Name, f)
		}
		sent += s.Out
		if s.Kind != "source" {
			received += s.In
		}
	}
	if sent != received {
		t.Fatalf("stages sent %d messages and received %d:\n%v", sent, received, f)
	}
}

// paced adds a source that emits 0 to n-1, one every interval.
func paced(f *flow.Flow, name string, n int, interval time.Duration) flow.Stream[int] {
	return flow.Source(f, name, func(ctx context.Context, e *flow.Emitter[int]) error {
		began := time.Now()
		for i := range n {
			due := began.Add(time.Duration(i+1) * interval)
			time.Sleep(time.Until(due))
			if err := e.EmitAt(ctx, i, due); err != nil {
				return err
			}
		}
		return nil
	})
}

// taking stands, in virtual time, for a function that works for d.
func taking(d time.Duration) func(context.Context, int) error {
	return func(context.Context, int) error { time.Sleep(d); return nil }
}
