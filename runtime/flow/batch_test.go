package flow_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func TestBatchLeavesWhenFullOnItsTimerAndOnDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		out := recordAs(flow.Batch(in.Stream, "batch", 3, time.Second), "out", func(b []event) string { return fmt.Sprint(listAll(b)) })
		job := startJob(t, f)

		in.send("a", 1, 2)
		in.acks.expect(t)
		time.Sleep(time.Second / 2)
		in.send("a", 3, 4)
		out.expect(t, "[1 2 3]")
		in.acks.expect(t, "3 <nil>", "1 <nil>", "2 <nil>")

		time.Sleep(time.Second - 1)
		in.send("a", 5)
		out.expect(t)
		time.Sleep(time.Nanosecond)
		out.expect(t, "[4 5]")

		in.send("a", 6)
		drainJob(t, job)
		out.expect(t, "[6]")
		in.acks.expect(t, "4 <nil>", "5 <nil>", "6 <nil>")
		if delay := job.Report().Max; delay != time.Second {
			t.Errorf("the value that waited a second was %v old", delay)
		}
	})
}

func TestBacklogFillsBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		batches := flow.Batch(flow.FromSlice(f, "in", make([]int, 1000)), "batch", 50, time.Millisecond)
		flow.Sink(batches, "slow", func(context.Context, []int) error { time.Sleep(time.Second); return nil }, flow.Queue(1))
		if delivered := runToEnd(t, f).Delivered; delivered != 20 {
			t.Errorf("there were %d batches, want 20", delivered)
		}
	})
}

func TestWindowWaitsForWhatABatchHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		kept := flow.Filter(flow.EventTime(in.Stream, event.time, 0), "keep", func(e event) bool { return e.Key == "a" })
		apart := flow.FlatMap(flow.Batch(kept, "batch", 10, time.Second), "apart", func(_ context.Context, b []event, emit func(event)) error {
			for _, e := range b {
				emit(e)
			}
			return nil
		})
		out := recordPanes(flow.KeyBy(apart, event.key), flow.Tumbling(10*time.Second))
		startJob(t, f)
		in.send("a", 1, 2)
		in.send("b", 50)
		time.Sleep(time.Second)
		out.expect(t, "a 0..10 [1 2]")
	})
}
