package flow_test

import (
	"context"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// script is a log whose partitions do as a test says, and say nothing of their lag unless it does.
type script[T any] map[string]chan func(context.Context, *flow.Partition[T, int])

func newScript[T any](partitions ...string) script[T] {
	s := script[T]{}
	for _, name := range partitions {
		s[name] = make(chan func(context.Context, *flow.Partition[T, int]))
	}
	return s
}

func (s script[T]) open(flow.Site) flow.Log[T, int] { return s }
func (script[T]) Close() error                      { return nil }

func (s script[T]) Partitions(context.Context, map[string]int) (flow.Listing, error) {
	return flow.Listing{Partitions: slices.Sorted(maps.Keys(s))}, nil
}

func (s script[T]) Read(ctx context.Context, p *flow.Partition[T, int]) error {
	for {
		select {
		case step := <-s[p.Name()]:
			step(ctx, p)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s script[T]) do(partition string, step func(*flow.Partition[T, int])) {
	s[partition] <- func(_ context.Context, p *flow.Partition[T, int]) { step(p) }
	synctest.Wait()
}

// send emits values, and then says that so many are left.
func (s script[T]) send(partition string, lag int64, values ...T) {
	s[partition] <- func(ctx context.Context, p *flow.Partition[T, int]) {
		for _, v := range values {
			p.SetLag(lag + 1)
			at, _ := p.Position()
			_ = p.Emit(ctx, v, at+1) // the test sees if it is missing
		}
		p.SetLag(lag)
	}
	synctest.Wait()
}

// twoPartitions has windows of 100 s over partitions "0" and "1", less the values whose key is "noise".
func twoPartitions(t *testing.T, opts ...flow.Option) (script[event], *record) {
	t.Helper()
	f, log := timeFlow(), newScript[event]("0", "1")
	in := flow.Filter(flow.FromLog(f, "in", log.open, opts...), "quiet", func(e event) bool { return e.Key != "noise" })
	out := recordPanes(byEventTime(in, 0), flow.Tumbling(100*time.Second))
	startJob(t, f)
	return log, out
}

// keepBusy has partition "0" speak, at one event time, for so many seconds. It calls each in each.
func keepBusy(log script[event], second, seconds int, each func()) {
	for range seconds {
		log.send("0", 0, event{Key: "busy", Second: second})
		each()
		time.Sleep(time.Second)
	}
}

func TestOnlyAPartitionThatIsCaughtUpGoesIdle(t *testing.T) {
	idle := flow.IdleAfter(10 * time.Second)
	confirm := func(p *flow.Partition[event, int]) { p.Confirm(time.Now()) }
	for name, fallBehind := range map[string]func(script[event]){
		"it has not said":       func(script[event]) {},
		"it has lag":            func(log script[event]) { log.send("1", 900) },
		"its server is silent":  func(log script[event]) { log.do("1", confirm) },
		"its server has failed": func(log script[event]) { log.send("1", 0); log.do("1", (*flow.Partition[event, int]).LagUnknown) },
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			log, out := twoPartitions(t, idle, flow.AdvanceWhenIdle())
			fallBehind(log)
			log.send("0", 0, eventsAt("a", 1, 150)...)
			time.Sleep(time.Hour)
			out.expect(t)

			log.send("1", 0, eventsAt("a", 2)...)
			keepBusy(log, 150, 14, func() { log.do("1", confirm) })
			out.expect(t, "a 0..100 [1 2]")
		})
	}
	inVirtualTime(t, "an idle one that falls behind counts again at once", func(t *testing.T) {
		log, out := twoPartitions(t, idle)
		log.send("1", 0)
		keepBusy(log, 1, 15, func() {})
		log.send("1", 1)
		log.send("0", 0, eventsAt("a", 150)...)
		log.send("1", 0, eventsAt("b", 2, 150)...)
		if got := out.take(); !slices.Contains(got, "b 0..100 [2]") {
			t.Errorf("got %q", got)
		}
	})
}

func TestALogThatIsBehindIsNotIdleWhereItsPartitionsAreMixed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, log := timeFlow(), newScript[event]("0")
		mixed := flow.Merge(flow.FromLog(f, "in", log.open), flow.FromSlice[event](f, "none", nil))
		out := recordPanes(byEventTime(mixed, 0, flow.IdleAfter(time.Second), flow.AdvanceWhenIdle()), flow.Tumbling(100*time.Second))
		startJob(t, f)
		log.send("0", 1, eventsAt("a", 1)...)
		time.Sleep(time.Hour)
		log.send("0", 0, eventsAt("a", 2)...)
		time.Sleep(time.Hour)
		out.expect(t, "a 0..100 [1 2]")
	})
}

func TestAPartitionWhoseValuesAreAllFilteredOutIsSilent(t *testing.T) {
	inVirtualTime(t, "beside another", func(t *testing.T) {
		log, out := twoPartitions(t, flow.IdleAfter(10*time.Second))
		log.send("0", 0, eventsAt("a", 1)...)
		keepBusy(log, 150, 14, func() { log.send("1", 0, event{Key: "noise"}) })
		out.expect(t, "a 0..100 [1]")
	})
	inVirtualTime(t, "while time runs on", func(t *testing.T) {
		log, out := twoPartitions(t, flow.IdleAfter(10*time.Second), flow.AdvanceWhenIdle())
		log.send("0", 0, eventsAt("a", 1)...)
		for range 30 {
			log.send("1", 0, event{Key: "noise"})
			time.Sleep(5 * time.Second)
		}
		out.expect(t, "a 0..100 [1]")
	})
}

func TestAnOutageOfAllProducersLosesNothing(t *testing.T) {
	idle := flow.IdleAfter(10 * time.Second)
	inVirtualTime(t, "partitions", func(t *testing.T) {
		log, out := twoPartitions(t, idle)
		log.send("0", 0, eventsAt("a", 1)...)
		log.send("1", 0, eventsAt("a", 2)...)
		time.Sleep(time.Hour)
		log.send("0", 0, eventsAt("a", 3, 150)...)
		time.Sleep(9 * time.Second)
		out.expect(t)
		log.send("1", 0, eventsAt("a", 4, 150)...)
		out.expect(t, "a 0..100 [1 2 3 4]")
	})
	inVirtualTime(t, "inputs", func(t *testing.T) {
		f := timeFlow()
		first, second := newTap(f, "first", idle), newTap(f, "second", idle)
		both := flow.Merge(flow.EventTime(first.Stream, event.time, 0), flow.EventTime(second.Stream, event.time, 0))
		out := recordPanes(flow.KeyBy(both, event.key), flow.Tumbling(100*time.Second))
		startJob(t, f)
		first.send("a", 1)
		second.send("a", 2)
		time.Sleep(time.Hour)
		first.send("a", 3, 150)
		time.Sleep(9 * time.Second)
		out.expect(t)
		second.send("a", 4, 150)
		out.expect(t, "a 0..100 [1 2 3 4]")

		// One that stays silent is left out again, while the other keeps speaking.
		time.Sleep(time.Hour)
		for range 2 {
			out.expect(t)
			first.send("b", 250)
			time.Sleep(6 * time.Second)
		}
		out.expect(t, "a 100..200 [150 150]")
	})
}

func TestAnIdleJoinThatOwesNothingHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow(flow.Defaults(flow.IdleAfter(time.Second)))
		quiet, busy := newTap(f, "quiet"), newTap(f, "busy")
		keyed := byEventTime(quiet.Stream, 0)
		pairs := flow.Join(keyed, keyed, "join", time.Hour, func(l, _ event) event { return l })
		out := recordPanes(flow.KeyBy(flow.Merge(pairs, flow.EventTime(busy.Stream, event.time, 0)), event.key), flow.Tumbling(100*time.Second))
		startJob(t, f)
		quiet.send("a", 1)
		busy.send("b", 150)
		time.Sleep(5 * time.Second)
		out.expect(t, "a 0..100 [1]")
	})
}

func TestASourceWhoseFailureIsSkippedHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		failed := flow.Source(f, "failed", func(context.Context, *flow.Emitter[event]) error { return io.ErrUnexpectedEOF }, flow.OnError(flow.Skip))
		busy := newTap(f, "busy")
		both := flow.Merge(flow.EventTime(failed, event.time, 0), flow.EventTime(busy.Stream, event.time, 0))
		out := recordPanes(byKey(both), flow.Tumbling(100*time.Second))
		startJob(t, f)
		busy.send("a", 1, 150)
		out.expect(t, "a 0..100 [1]")
	})
}

func TestAdvanceWhenIdleNeedsIdleAfter(t *testing.T) {
	f := timeFlow()
	recordValues(flow.EventTime(flow.FromSlice[event](f, "in", nil, flow.AdvanceWhenIdle()), event.time, 0))
	_, err := runIn(t, t.TempDir(), f)
	errorSays(t, err, `"in.time"`, "flow.IdleAfter")
}
