package runtime_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func ExampleNode_Monitor() {
	ctx := context.Background()
	node, _ := runtime.Start(ctx)
	defer node.Shutdown(ctx) //nolint:errcheck // an example
	monitor := node.Monitor()

	f := flow.New("orders", qos.Deadline(time.Millisecond, 1))
	parsed := flow.Filter(flow.FromSlice(f, "in", []int{1}), "valid", func(order int) bool { return order > 0 })
	flow.Sink(parsed, "store", func(context.Context, int) error { time.Sleep(5 * time.Millisecond); return nil })
	job, _ := node.Deploy(ctx, f)
	_ = job.Wait(ctx)

	slowest := monitor.Slowest()[0]
	fmt.Println(slowest.Outcome, "at a cost of", slowest.Cost)
	for _, step := range slowest.Steps {
		fmt.Println(step.Kind, step.Stage) // and step.Wait, step.Service
	}
	// Output:
	// delivered at a cost of 1
	// source in
	// operator valid
	// sink store
}

func TestSlowestAreKeptForTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := startNode(t)
		monitor, f := node.Monitor(), newFlow("jammed")
		flow.Sink(paced(f, "in", 100, 10*time.Millisecond), "out", func(_ context.Context, v int) error {
			if v == 50 {
				time.Sleep(200 * time.Millisecond)
			}
			return nil
		})
		runToEnd(t, node, f)

		// The message that jammed the sink worked, and those behind it waited.
		var got []runtime.Step
		for _, w := range monitor.Slowest() {
			got = append(got, w.Steps[1])
		}
		want := []runtime.Step{{Stage: "out", Kind: "sink", Service: 200 * time.Millisecond}}
		for wait := 190 * time.Millisecond; len(want) < 5; wait -= 10 * time.Millisecond {
			want = append(want, runtime.Step{Stage: "out", Kind: "sink", Wait: wait})
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		time.Sleep(110 * time.Second)
		kept := len(monitor.Slowest())
		time.Sleep(30 * time.Second)
		if left := len(monitor.Slowest()); kept != 5 || left != 0 {
			t.Errorf("%d were kept and %d never forgotten, want 5 and 0", kept, left)
		}
	})
}

func checkWaterfall(t fataler, w runtime.Waterfall) {
	t.Helper()
	var at time.Duration
	for _, step := range w.Steps {
		if step.Start != at || min(step.Wait, step.Service, step.Link) < 0 {
			t.Fatalf("a step does not follow on from %v: %+v", at, w)
		}
		at += step.Wait + step.Service + step.Link
	}
	if at != w.Delay {
		t.Fatalf("the steps add up to %v: %+v", at, w)
	}
}

// The clock is real here, so that stages overlap as they do in use.
func TestWaterfallsAddUpToTheDelayReported(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := newFlow("drawn", flow.Defaults(flow.Queue(rapid.IntRange(1, 8).Draw(r, "queue"))))
		stream := flow.FromSlice(f, "in", upTo(rapid.IntRange(1, 4).Draw(r, "messages")))
		for i, copies := range rapid.SliceOfN(rapid.IntRange(1, 2), 0, 3).Draw(r, "copies") {
			stream = flow.FlatMap(stream, fmt.Sprint("stage", i), func(ctx context.Context, v int, emit func(int)) error {
				for range copies {
					emit(v)
					flow.Yield(ctx)
				}
				return nil
			}, flow.Parallel(rapid.IntRange(1, 2).Draw(r, "replicas")))
		}
		flow.Sink(stream, "out", discard[int])
		node := startNode(t)
		monitor := node.Monitor()
		report := runToEnd(t, node, f)

		waterfalls := monitor.Slowest()
		for _, w := range waterfalls {
			checkWaterfall(r, w)
		}
		if len(waterfalls) != min(int(report.Delivered), 5) || waterfalls[0].Delay != report.Max {
			r.Fatalf("the report has a longest delay of %v, and the waterfalls are %+v", report.Max, waterfalls)
		}
	})
}
