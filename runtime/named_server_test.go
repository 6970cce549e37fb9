package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// connections counts the calls that are inside each server's functions.
type connections struct {
	mu           sync.Mutex
	inside, most map[string]int
}

func newConnections() *connections {
	return &connections{inside: map[string]int{}, most: map[string]int{}}
}

func (c *connections) add(server string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inside[server] += n
	c.most[server] = max(c.most[server], c.inside[server])
}

// query emits so many rows for each value, while it holds a connection.
func (c *connections) query(in flow.Stream[int], name, server string, rows int, opts ...flow.Option) flow.Stream[int] {
	return flow.FlatMap(in, name, func(_ context.Context, v int, emit func(int)) error {
		c.add(server, 1)
		defer c.add(server, -1)
		if rows > 1 {
			time.Sleep(time.Millisecond)
		}
		for row := range rows {
			emit(v*rows + row)
		}
		return nil
	}, append(opts, flow.Server(server))...)
}

func TestNamedServersNeitherExceedTheirWorkersNorDeadlock(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		rapid.SyncTest(r, func(r *rapid.T) {
			workers := map[string]int{"cpu": 2, "db": rapid.IntRange(1, 3).Draw(r, "db"), "api": 1}
			c := newConnections()
			var flows []*flow.Flow
			var checks []func() bool
			for i := range rapid.IntRange(1, 3).Draw(r, "flows") {
				f := newFlow(fmt.Sprint("f", i), flow.Defaults(flow.Queue(rapid.SampledFrom([]int{1, 100}).Draw(r, "queue"))))
				stream := flow.FromSlice(f, "in", upTo(3))
				servers := rapid.SliceOfN(rapid.SampledFrom([]string{"db", "db", "api", "cpu"}), 1, 4).Draw(r, "servers")
				wide := rapid.IntRange(0, len(servers)-1).Draw(r, "wide")
				for k, server := range servers {
					stream = c.query(stream, fmt.Sprint("s", k), server, map[bool]int{true: 400, false: 1}[k == wide])
				}
				got := collect(stream, "out")
				flows, checks = append(flows, f), append(checks, func() bool { return slices.Equal(got.all(), upTo(1200)) })
			}
			if _, err := runtime.Run(r.Context(), flows, runtime.WithServer("db", workers["db"]), runtime.WithServer("api", 1)); err != nil {
				r.Fatal(err)
			}
			if c.most["db"] > workers["db"] || c.most["api"] > 1 || slices.ContainsFunc(checks, func(right func() bool) bool { return !right() }) {
				r.Fatalf("at most %v calls were inside, with %v workers; or values were lost or reordered", c.most, workers)
			}
		})
	})
}

func TestACallThatHoldsItsWorkerIsStillHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, c := startNode(t, runtime.WithServer("db", 1), runtime.WithServer("api", 1)), newConnections()
		var jobs []*runtime.Job
		for _, name := range []string{"a", "b"} {
			f := newFlow(name)
			flow.Sink(c.query(flow.FromSlice(f, "in", upTo(1)), "query", "db", 100_000), "out", taking(time.Millisecond), flow.Server("api"))
			jobs = append(jobs, deployFlow(t, node, f))
		}
		time.Sleep(time.Second)
		if a, b := jobs[0].Report().Stages[1], jobs[1].Report().Stages[1]; a.Done+b.Done > 0 || a.Out+b.Out > 2100 {
			t.Errorf("a call has run ahead of its sink: %+v, %+v", a, b)
		}
	})
}

func TestAnOlderTrainThatRetriesGetsAWorkerFromYoungerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		var failed atomic.Bool
		got := collect(flow.FlatMap(flow.FromSlice(f, "in", upTo(4)), "query", func(_ context.Context, v int, emit func(int)) error {
			if v == 0 && !failed.Swap(true) {
				return errors.New("once")
			}
			for row := range 1000 {
				emit(1000*v + row)
			}
			return nil
		}, flow.Server("db"), flow.Parallel(4), flow.Retry(1, time.Second)), "out")
		if runFlow(t, f, runtime.WithServer("db", 2)); !slices.Equal(got.all(), upTo(4000)) {
			t.Error("values were lost or reordered")
		}
	})
}

func TestAStageBelowMayCallAServiceOnTheSameServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, c := startNode(t, runtime.WithServer("db", 1)), newConnections()
		lookup, f := newFlow("lookup"), newFlow("f", flow.Defaults(flow.Queue(8)))
		service := flow.NewService(lookup, "in", func(in flow.Stream[int]) flow.Stream[int] { return c.query(in, "get", "db", 1) })
		flow.Sink(flow.Map(c.query(flow.FromSlice(f, "in", upTo(1)), "scan", "db", 1000), "enrich", service.Call), "out", discard)
		deployFlow(t, node, lookup)
		if job := deployFlow(t, node, f); job.Wait(t.Context()) != nil || job.Report().Delivered != 1000 || c.most["db"] != 1 {
			t.Errorf("%v calls at once:\n%v", c.most, job.Report())
		}
	})
}

func TestPastTheLimitOfOverflowACallLendsItsWorker(t *testing.T) {
	const rows = 1<<20 + 5000
	c, f := newConnections(), newFlow("f")
	flow.Sink(c.query(flow.FromSlice(f, "in", upTo(1)), "scan", "db", rows), "store", discard, flow.Server("db"))
	if report := runFlow(t, f, runtime.WithServer("db", 1)); report.Delivered != rows {
		t.Error(report)
	}
}
