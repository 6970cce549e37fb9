package flow_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestOneSourcesOnFullDropsNothingOfAnother(t *testing.T) {
	const orders = 3000
	slowSink := func(in flow.Stream[int], opts ...flow.Option) {
		flow.Sink(in, "out", func(context.Context, int) error { time.Sleep(time.Microsecond); return nil }, opts...)
	}
	sources := func() (f *flow.Flow, lossy, exact flow.Stream[int]) {
		f = timeFlow()
		return f, flow.FromSlice(f, "samples", []int{1}, flow.OnFull(flow.DropNewest)), flow.FromSlice(f, "orders", make([]int, orders))
	}

	t.Run("a shared queue is refused", func(t *testing.T) {
		f, lossy, exact := sources()
		slowSink(flow.Merge(exact, lossy))
		const want = `flow "test": stage "out" has one queue for "samples", which drops when it is full, and "orders", which waits; ` +
			`give this stage an OnFull for both, or "samples" a stage of its own first`
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	})
	for name, build := range map[string]func() *flow.Flow{
		"unless the stage says what it does": func() *flow.Flow {
			f, lossy, exact := sources()
			slowSink(flow.Merge(exact, lossy), flow.OnFull(flow.Block))
			return f
		},
		"or the lossy source has a stage of its own": func() *flow.Flow {
			f, lossy, exact := sources()
			slowSink(flow.Merge(exact, flow.Filter(lossy, "all", func(int) bool { return true })))
			return f
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if report := runToEnd(t, build()); report.Delivered != orders+1 {
					t.Fatalf("messages were lost:\n%v", report)
				}
			})
		})
	}
}
