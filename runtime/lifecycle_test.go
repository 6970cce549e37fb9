package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestJobsComeAndGoWhileOthersRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, steady, visitor := startNode(t), newFlow("steady"), newFlow("visitor")
		flow.Sink(paced(steady, "in", 1000, time.Millisecond), "out", discard)
		flow.Sink(flow.FromSeq(visitor, "in", endless), "out", taking(time.Millisecond), flow.Queue(10))
		steadyJob := deployFlow(t, node, steady)
		for range 5 {
			job := deployFlow(t, node, visitor)
			if _, err := node.Deploy(t.Context(), visitor); err == nil || !strings.Contains(err.Error(), "already running") {
				t.Fatalf("a second job of the same name gave %v", err)
			}
			time.Sleep(50 * time.Millisecond)
			if err := job.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			if r := job.Report(); r.Delivered != r.Emitted || r.Delivered < 50 || r.Delivered > 65 {
				t.Fatal(r)
			}
		}
		if err := steadyJob.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		if report := node.Report(); len(report.Flows) != 2 || report.Flows[0].Delivered != 1000 {
			t.Fatal(report)
		}
		if err := node.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := node.Deploy(t.Context(), visitor); err == nil || !strings.Contains(err.Error(), "shut down") {
			t.Fatalf("deploying after Shutdown gave %v", err)
		}
	})
}

func TestTheContextsOfStartAndDeployBoundOnlyTheirCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		node, err := runtime.Start(ctx)
		if err != nil {
			t.Fatal(err)
		}
		f := newFlow("f")
		flow.Sink(paced(f, "in", 10, time.Second), "out", discard)
		job, err := node.Deploy(ctx, f)
		cancel()
		if err = errors.Join(err, job.Wait(t.Context()), node.Shutdown(ctx)); err != nil || job.Report().Delivered != 10 {
			t.Fatal(err, job.Report())
		}
	})
}

// This one runs on real threads, so that cancelling meets the engine at any instruction.
func TestCancellingAtAnyMoment(t *testing.T) {
	for moment := range 150 {
		ctx, cancel := context.WithCancel(t.Context())
		var steps, emitted, acknowledged, succeeded atomic.Int64
		step := func() {
			if steps.Add(1) == int64(1+moment*7) {
				cancel()
			}
		}
		f := newFlow("f", flow.Defaults(flow.Queue(1+moment%5*10)))
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			for v := 0; ; v++ {
				step()
				if err := e.EmitAck(ctx, v, time.Time{}, func(err error) {
					if acknowledged.Add(1); err == nil {
						succeeded.Add(1)
					}
				}); err != nil {
					return err
				}
				emitted.Add(1)
			}
		})
		mapped := flow.Map(in, "map", func(_ context.Context, v int) (int, error) { step(); return v, nil }, flow.Parallel(3))
		got := collect(mapped, "out")

		report, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDrainTimeout(time.Duration(moment%2)*time.Minute))
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("moment %d: %v", moment, err)
		}
		r := report.Flows[0]
		checkAccounts(t, r)
		if r.Emitted != emitted.Load() || r.Emitted != r.Delivered+r.Dropped || acknowledged.Load() != r.Emitted ||
			succeeded.Load() > r.Delivered || (moment%2 == 1 && succeeded.Load() != r.Emitted) ||
			!slices.Equal(got.all(), upTo(int(r.Delivered))) {
			t.Fatalf("moment %d: %d acknowledged, %d with nil\n%v", moment, acknowledged.Load(), succeeded.Load(), r)
		}
	}
}

func TestRunDrainsForItsTimeoutAndThenCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		f := newFlow("f")
		flow.Sink(flow.FromSlice(f, "in", upTo(100)), "out", func(ctx context.Context, _ int) error {
			select {
			case <-time.After(time.Second):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		report, err := runtime.Run(ctx, []*flow.Flow{f})
		r := report.Flows[0]
		if err != ctx.Err() || r.Delivered != 11 || r.Stages[1].DroppedBy["cancelled"] != 89 { //nolint:errorlint // it is promised unwrapped
			t.Fatal(err, "\n", r)
		}
	})
}

func TestDrainingLosesNothingTakenFromAChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ch := newFlow("f"), make(chan int, 100)
		for v := range 100 {
			ch <- v
		}
		flow.Sink(flow.FromChan(f, "in", ch, flow.Queue(4)), "out", taking(time.Second))
		job := deployFlow(t, startNode(t), f)
		time.Sleep(2500 * time.Millisecond)
		if err := job.Drain(t.Context()); err != nil || len(ch) == 0 || int(job.Report().Delivered)+len(ch) != 100 {
			t.Fatalf("error %v; %d are left in the channel\n%v", err, len(ch), job.Report())
		}
	})
}

func TestShutdownNamesAFunctionThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, f, release := startNode(t), newFlow("f"), make(chan struct{})
		defer close(release)
		var results []error
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			for v := range 600 {
				_ = e.EmitAck(ctx, v, time.Now(), func(err error) { results = append(results, err) })
			}
			return nil
		})
		flow.Sink(in, "stubborn", func(_ context.Context, v int) error {
			if v == 400 {
				<-release
			}
			return nil
		})
		job := deployFlow(t, node, f)
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := node.Shutdown(ctx)
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), `flow "f": stage "stubborn" still running`) {
			t.Fatal(err)
		}
		checkAccounts(t, job.Report())
		if r := job.Report(); r.Delivered != 400 || r.Dropped != 200 || len(results) != 600 || slices.Index(results, flow.ErrDropped) != 400 {
			t.Fatalf("done was called %d times\n%v", len(results), r)
		}
	})
}

func TestCloseWaitsForEveryDoneEvenWhileDraining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		var emitted, committed, committedAtClose int
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			for e.EmitAck(ctx, 0, time.Now(), func(error) { time.Sleep(2 * time.Second); committed++ }) == nil {
				emitted++
			}
			err := e.Close(ctx)
			committedAtClose = committed
			if late := e.Emit(context.Background(), 0); !errors.Is(late, flow.ErrClosed) {
				t.Errorf("emitting after Close gave %v", late)
			}
			return err
		}, flow.Queue(5))
		flow.Sink(in, "out", taking(time.Second))
		job := deployFlow(t, startNode(t), f)
		time.Sleep(10 * time.Second)
		if err := job.Drain(t.Context()); err != nil || emitted < 10 || committedAtClose != emitted {
			t.Fatalf("error %v; %d of %d were committed at Close", err, committedAtClose, emitted)
		}
	})
}

func TestAPanicInDoneFailsTheJobAndSparesTheOtherCalls(t *testing.T) {
	f := newFlow("f")
	var emitted, called atomic.Int64
	flow.Sink(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
		for e.EmitAck(ctx, 0, time.Now(), func(error) { called.Add(1); panic(errChosen) }) == nil {
			emitted.Add(1)
		}
		return nil
	}), "out", discard)
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); !errors.Is(err, errChosen) || called.Load() != emitted.Load() {
		t.Fatalf("done was called %d times for %d values; error %v", called.Load(), emitted.Load(), err)
	}
}

func TestANodeForgetsAllButItsLatestJobs(t *testing.T) {
	node := startNode(t)
	for i := range 1200 {
		f := newFlow(fmt.Sprint("job", i))
		flow.Sink(flow.FromSlice(f, "in", upTo(0)), "out", discard)
		if err := deployFlow(t, node, f).Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if flows := node.Report().Flows; len(flows) < 1000 || len(flows) > 1100 || flows[len(flows)-1].Name != "job1199" {
		t.Fatalf("it reports %d jobs", len(flows))
	}
}
