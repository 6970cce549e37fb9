package runtime_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A growing flow is built to a size n, which may be as large as its stated limit.
type growing struct {
	name  string
	limit int
	build func(f *flow.Flow, n int)
}

func thousand(f *flow.Flow) flow.Stream[int] { return flow.FromSlice(f, "in", upTo(1000)) }

func passKeyed(in flow.Stream[int], name string, opts ...flow.Option) flow.Stream[int] {
	return flow.Process(flow.KeyBy(in, func(v int) int { return v }), name,
		func(_ context.Context, _ int, _ *int, v int, emit func(int)) error { emit(v); return nil }, opts...)
}

// hotKey has n values of one key, a millisecond apart, in a thorough disorder.
func hotKey(f *flow.Flow, name string, n int) flow.Keyed[int, int] {
	at := func(v int) time.Time { return time.UnixMilli(int64(v) * 7_368_787 % int64(n)) }
	return flow.KeyBy(flow.EventTime(flow.FromSlice(f, name, upTo(n)), at, 24*time.Hour), func(int) int { return 0 })
}

func count(n, _ int) int { return n + 1 }

var growingGraphs = []growing{
	{"chain", 10_000, func(f *flow.Flow, n int) {
		s := thousand(f)
		for i := range n - 2 {
			s = flow.Map(s, fmt.Sprint("m", i), identity)
		}
		flow.Sink(s, "out", discard)
	}},
	{"taps", 10_000, func(f *flow.Flow, n int) {
		s := thousand(f)
		for i := range n/2 - 1 {
			s = flow.Map(s, fmt.Sprint("m", i), identity)
			flow.Sink(s, fmt.Sprint("out", i), discard)
		}
	}},
	{"fan-out", 10_000, func(f *flow.Flow, n int) {
		s := thousand(f)
		for i := range n - 1 {
			flow.Sink(s, fmt.Sprint("out", i), discard)
		}
	}},
	{"fan-in", 10_000, func(f *flow.Flow, n int) {
		var all []flow.Stream[int]
		for i := range n/2 - 1 {
			all = append(all, flow.EventTime(flow.FromSlice(f, fmt.Sprint("in", i), upTo(10)), func(v int) time.Time { return time.Unix(int64(v), 0) }, 0))
		}
		flow.Sink(flow.Merge(all...), "out", discard)
	}},
	{"keyed-replicas", 4096, func(f *flow.Flow, n int) {
		flow.Sink(passKeyed(passKeyed(thousand(f), "a", flow.Parallel(n)), "b", flow.Parallel(n)), "out", discard)
	}},
	{"ordered-replicas", 4096, func(f *flow.Flow, n int) {
		pause := func(_ context.Context, v int) (int, error) { time.Sleep(time.Millisecond); return v, nil }
		flow.Sink(passKeyed(flow.Map(flow.FromSlice(f, "in", upTo(4*n), flow.Queue(n)), "a", pause, flow.Server("wide"), flow.Parallel(n)), "b", flow.Parallel(n)), "out", discard)
	}},
}

var growingStates = []growing{
	{"join", 1 << 24, func(f *flow.Flow, n int) {
		flow.Sink(flow.Join(hotKey(f, "l", n/2), hotKey(f, "r", n/2), "join", 0, count), "out", discard)
	}},
	{"sessions", 1 << 24, func(f *flow.Flow, n int) {
		flow.Sink(flow.Window(hotKey(f, "in", n), "w", flow.Session(time.Microsecond), count), "out", discard)
	}},
	{"one-session", 1 << 20, func(f *flow.Flow, n int) {
		flow.Sink(flow.Window(hotKey(f, "in", n), "w", flow.Session(2*time.Millisecond), count), "out", discard)
	}},
	{"sliding", 100_000, func(f *flow.Flow, n int) {
		flow.Sink(flow.Window(hotKey(f, "in", 20), "w", flow.Sliding(time.Duration(n)*time.Second, time.Second), count), "out", discard)
	}},
	{"batch", 1 << 24, func(f *flow.Flow, n int) {
		flow.Sink(flow.Batch(flow.FromSlice(f, "in", upTo(n)), "batch", n, time.Hour), "out", discard)
	}},
	{"queue", 1 << 24, func(f *flow.Flow, n int) {
		full := make(chan struct{})
		timed := flow.EventTime(flow.FromSlice(f, "in", upTo(n)), func(v int) time.Time {
			if v == n-1 {
				close(full)
			}
			return time.UnixMilli(int64(v))
		}, 0)
		flow.Sink(timed, "out", func(context.Context, int) error { <-full; return nil }, flow.Queue(n))
	}},
}

// cost runs the flow at a size, and returns its time and the bytes that it allocated.
func (g growing) cost(t testing.TB, n int) (time.Duration, float64) {
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	began, f := time.Now(), flow.New(g.name, qos.Deadline(time.Second, 1))
	g.build(f, n)
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}, runtime.WithServer("wide", min(n, 4096))); err != nil {
		t.Fatal(err)
	}
	took := time.Since(began)
	goruntime.ReadMemStats(&after)
	return took, float64(after.TotalAlloc - before.TotalAlloc)
}

func TestMemoryGrowsAsAFlowsSizeDoes(t *testing.T) {
	for _, g := range growingGraphs {
		t.Run(g.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, small := g.cost(t, 200)
				if _, large := g.cost(t, 800); large > 6*small {
					t.Errorf("four times the size took %.1f times the memory", large/small)
				}
			})
		})
	}
}

// BenchmarkLimits runs each flow at its limit, and at a quarter of that. Linear growth is 4.
func BenchmarkLimits(b *testing.B) {
	for _, g := range append(growingGraphs, growingStates...) {
		b.Run(g.name, func(b *testing.B) {
			for b.Loop() {
				small, _ := g.cost(b, g.limit/4)
				large, bytes := g.cost(b, g.limit)
				b.ReportMetric(large.Seconds(), "s")
				b.ReportMetric(bytes/1e6, "MB-allocated")
				b.ReportMetric(float64(large)/float64(small), "growth")
			}
		})
	}
}
