package flow_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// twoInputs windows the merge of two taps. The second is given options.
func twoInputs(t *testing.T, opts ...flow.Option) (busy, quiet *tap, out *record) {
	f := timeFlow()
	busy, quiet = newTap(f, "busy"), newTap(f, "quiet")
	both := flow.Merge(flow.EventTime(busy.Stream, event.time, 0), flow.EventTime(quiet.Stream, event.time, 0, opts...))
	out = recordPanes(flow.KeyBy(both, event.key), flow.Tumbling(100*time.Second))
	startJob(t, f)
	return busy, quiet, out
}

func TestSilentInputHoldsWindowsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, quiet, out := twoInputs(t)
		busy.send("a", 1, 150)
		time.Sleep(time.Hour)
		out.expect(t)
		quiet.send("a", 2, 100)
		out.expect(t, "a 0..100 [1 2]")
	})
}

func TestIdleInputHoldsNothingBack(t *testing.T) {
	inVirtualTime(t, "after it has spoken", func(t *testing.T) {
		busy, quiet, out := twoInputs(t, flow.IdleAfter(time.Second))
		quiet.send("a", 2)
		busy.send("a", 1, 150)
		time.Sleep(time.Second - 1)
		out.expect(t)
		time.Sleep(time.Nanosecond)
		out.expect(t, "a 0..100 [2 1]")

		quiet.send("a", 3, 160) // one is too late, and the other holds windows back again
		busy.send("a", 250)
		out.expect(t)
		quiet.acks.expect(t, "2 <nil>", "3 message dropped")
	})
	inVirtualTime(t, "if it never spoke", func(t *testing.T) {
		busy, _, out := twoInputs(t, flow.IdleAfter(time.Second))
		busy.send("a", 1, 150)
		time.Sleep(time.Second)
		out.expect(t, "a 0..100 [1]")
	})
	inVirtualTime(t, "beside one that has ended", func(t *testing.T) {
		busy, quiet, out := twoInputs(t, flow.IdleAfter(time.Second), flow.AdvanceWhenIdle())
		busy.send("a", 1, 150)
		close(busy.events)
		time.Sleep(time.Second)
		out.expect(t, "a 0..100 [1]")
		time.Sleep(50 * time.Second)
		out.expect(t, "a 100..200 [150]")
		quiet.send("a", 210, 300)
		out.expect(t, "a 200..300 [210]")
	})
	inVirtualTime(t, "alone, with the option on its source", func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in", flow.IdleAfter(time.Second), flow.AdvanceWhenIdle())
		out := recordPanes(byEventTime(in.Stream, 5*time.Second), flow.Tumbling(100*time.Second))
		startJob(t, f)
		in.send("a", 90)
		time.Sleep(15*time.Second - 1)
		out.expect(t)
		time.Sleep(time.Nanosecond)
		out.expect(t, "a 0..100 [90]")
	})
	inVirtualTime(t, "through a join and a window", func(t *testing.T) {
		f := timeFlow()
		left, right := newTap(f, "left"), newTap(f, "right")
		idle := []flow.Option{flow.IdleAfter(time.Second), flow.AdvanceWhenIdle()}
		joined := flow.LeftJoin(byEventTime(left.Stream, 0, idle...), byEventTime(right.Stream, 0, idle...), "join",
			0, 20*time.Second, func(l event, _ []event) event { return l })
		out := recordPanes(flow.KeyBy(joined, event.key), flow.Session(10*time.Second))
		startJob(t, f)
		left.send("a", 0, 5)
		time.Sleep(29 * time.Second) // the session ends at 15, and the join lags by 20
		out.expect(t)
		time.Sleep(2 * time.Second)
		out.expect(t, "a 0..15 [0 5]")
	})
}

func slowly(_ context.Context, e event) (event, error) {
	time.Sleep(10 * time.Second)
	return e, nil
}

// Were the slow input taken for idle, the quick one would make its values late.
func TestBlockedInputIsNotIdle(t *testing.T) {
	type stream = flow.Stream[event]
	timed := func(in stream) stream { return flow.EventTime(in, event.time, 0, flow.IdleAfter(time.Second)) }
	for name, build := range map[string]func(stream) stream{
		"by a stage below":  func(in stream) stream { return flow.Map(timed(in), "slow", slowly) },
		"by a stage above":  func(in stream) stream { return timed(flow.Map(in, "slow", slowly)) },
		"by another branch": func(in stream) stream { recordAs(flow.Map(in, "slow", slowly), "aside", event.key); return timed(in) },
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow(flow.Defaults(flow.Queue(1)))
			slow := build(flow.FromSlice(f, "held", eventsAt("a", 0, 1, 2, 3, 4, 5, 6, 7)))
			quick := newTap(f, "quick")
			both := flow.Merge(slow, flow.EventTime(quick.Stream, event.time, 0))
			out := recordPanes(flow.KeyBy(both, event.key), flow.Tumbling(100*time.Second))
			startJob(t, f)
			quick.send("b", 1000)
			time.Sleep(200 * time.Second)
			out.expect(t, "a 0..100 [0 1 2 3 4 5 6 7]")
		})
	}
}

func TestInputThatWakesIsWaitedForAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		busy, quiet := newTap(f, "busy"), newTap(f, "quiet")
		slow := flow.Map(flow.EventTime(quiet.Stream, event.time, 0, flow.IdleAfter(time.Second)), "slow", slowly)
		both := flow.Merge(flow.EventTime(busy.Stream, event.time, 0), slow)
		out := recordPanes(flow.KeyBy(both, event.key), flow.Tumbling(100*time.Second))
		startJob(t, f)
		time.Sleep(5 * time.Second)
		quiet.send("a", 1)
		busy.send("b", 150)
		time.Sleep(20 * time.Second)
		out.expect(t, "a 0..100 [1]")
	})
}

func TestEventTimeStagesGetNamesOfTheirOwn(t *testing.T) {
	f := timeFlow()
	in := flow.FromSlice[event](f, "in", nil)
	recordValues(flow.Merge(flow.EventTime(in, event.time, 0), flow.EventTime(in, event.time, time.Second)))
	if got := stageNamed(runToEnd(t, f), "out").Inputs; !slices.Equal(got, []string{"in.time", "in.time2"}) {
		t.Errorf("the stages are named %q", got)
	}
}
