package flow_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestReplayClosesWindowsByEventTimeAndFlushesTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		file := newTap(f, "file")
		out := recordPanes(byEventTime(file.Stream, 0), flow.Tumbling(time.Hour))
		began := time.Now()
		startJob(t, f)

		file.send("a", 0, 3599)
		out.expect(t)
		file.send("a", 3600, 7300)
		out.expect(t, "a 0..3600 [0 3599]", "a 3600..7200 [3600]")
		close(file.events)
		out.expect(t, "a 7200..10800 [7300]")
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the replay took %v by the clock", waited)
		}
	})
}

func TestEdgesAndTimesBefore1970(t *testing.T) {
	for name, test := range map[string]struct {
		windows flow.Windows
		want    []string
	}{
		"tumbling": {flow.Tumbling(10 * time.Second), []string{"a -20..-10 [-11]", "a -10..0 [-10 -1]", "a 0..10 [0]", "a 10..20 [10]"}},
		"sliding": {flow.Sliding(20*time.Second, 10*time.Second),
			[]string{"a -30..-10 [-11]", "a -20..0 [-11 -10 -1]", "a -10..10 [-10 -1 0]", "a 0..20 [0 10]", "a 10..30 [10]"}},
		"session": {flow.Session(10 * time.Second), []string{"a -11..10 [-11 -10 -1 0]", "a 10..20 [10]"}},
		"longest": {flow.Tumbling(math.MaxInt64), []string{"a -9223372037..0 [-11 -10 -1]", "a 0..9223372036 [0 10]"}},
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow()
			out := recordPanes(byEventTime(flow.FromSlice(f, "in", eventsAt("a", -11, -10, -1, 0, 10)), 0), test.windows)
			runToEnd(t, f)
			out.expect(t, test.want...)
		})
	}
}

func TestLateValueIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		out := recordPanes(byEventTime(in.Stream, 2*time.Second), flow.Tumbling(10*time.Second))
		job := startJob(t, f)

		in.send("a", 1, 11, 2) // 2 is beyond the lateness, but its window is still open
		in.acks.expect(t)
		in.send("a", 12, 3)
		out.expect(t, "a 0..10 [1 2]")
		in.acks.expect(t, "1 <nil>", "2 <nil>", "3 message dropped")
		drainJob(t, job)
		out.expect(t, "a 10..20 [11 12]")
		if s := stageNamed(job.Report(), "window"); s.DroppedBy["late"] != 1 || s.Done != 4 || s.In != 5 {
			t.Errorf("the window's accounts are %+v", s)
		}
	})
}

func TestOutOfOrderValueJoinsTwoSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := flow.FromSlice(f, "in", eventsAt("a", 0, 16, 40, 8))
		out := recordPanes(byEventTime(in, time.Minute), flow.Session(10*time.Second))
		runToEnd(t, f)
		out.expect(t, "a 0..26 [0 8 16]", "a 40..50 [40]")
	})
}

func TestArrivalWindowsCloseOnTheClock(t *testing.T) {
	for name, w := range map[string]flow.Windows{"tumbling": flow.Tumbling(10 * time.Second), "session": flow.Session(7 * time.Second)} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow()
			in := newTap(f, "in")
			out := recordPanes(flow.KeyBy(in.Stream, event.key), w)
			start := time.Now().Unix()
			job := startJob(t, f)

			in.send("a", 1)
			time.Sleep(3 * time.Second)
			in.send("a", 2)
			time.Sleep(7*time.Second - 1)
			out.expect(t)
			time.Sleep(time.Nanosecond)
			out.expect(t, fmt.Sprintf("a %d..%d [1 2]", start, start+10))
			if delay := job.Report().Max; delay != 0 {
				t.Errorf("the pane was %v old, but should be as old as its timer", delay)
			}
		})
	}
}

func TestPaneIsAsOldAsWhatReleasedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[event]) error {
			err := errors.Join(
				e.EmitAt(ctx, event{Second: 1}, time.Now().Add(-time.Hour)),
				e.EmitAt(ctx, event{Second: 11}, time.Now().Add(-time.Minute)))
			<-ctx.Done()
			return err
		})
		out := recordPanes(byEventTime(in, 0), flow.Tumbling(10*time.Second))
		job := startJob(t, f)
		out.expect(t, " 0..10 [1]")
		if delay := job.Report().Max; delay != time.Minute {
			t.Errorf("the pane was %v old, want 1m", delay)
		}
	})
}

func TestDoneWaitsForEveryPaneOfAValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		panes := flow.Window(byEventTime(in.Stream, 0), "window", flow.Sliding(20*time.Second, 10*time.Second), listSeconds)
		flow.Sink(panes, "out", func(_ context.Context, p secondsPane) error {
			if p.Start.Unix() == 0 {
				return errors.New("refused")
			}
			return nil
		}, flow.OnError(flow.Skip))
		job := startJob(t, f)

		in.send("a", 5, 10)
		in.acks.expect(t)
		in.send("a", 20)
		in.acks.expect(t, "5 refused")
		job.Cancel()
		_ = job.Wait(t.Context())
		in.acks.expect(t, "20 message dropped", "10 message dropped")
	})
}

func TestWindowsFeedWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		small := flow.Window(byEventTime(in.Stream, 0), "small", flow.Tumbling(10*time.Second), listSeconds, flow.Parallel(3))
		large := flow.Window(flow.KeyBy(small, func(p secondsPane) string { return p.Key }), "large", flow.Tumbling(20*time.Second),
			func(counts []int, p secondsPane) []int { return append(counts, len(p.Value)) })
		out := recordAs(large, "out", describePane)
		startJob(t, f)
		in.send("a", 1, 2, 19, 20)
		out.expect(t, "a 0..20 [2 1]")
	})
}

func TestPanicInAFoldCostsOnlyItsPart(t *testing.T) {
	for name, test := range map[string]struct {
		windows flow.Windows
		want    []string
	}{
		"a value":   {flow.Tumbling(10 * time.Second), []string{"a 0..10 [1]", "a 30..40 [30]"}},
		"a session": {flow.Session(10 * time.Second), []string{"a 30..40 [30]"}},
	} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow(flow.Defaults(flow.OnError(flow.Skip)))
			in := newTap(f, "in")
			out := recordAs(flow.Window(byEventTime(in.Stream, 0), "window", test.windows, func(seconds []int, e event) []int {
				if e.Second == 2 {
					panic("two")
				}
				return listSeconds(seconds, e)
			}), "out", describePane)
			job := startJob(t, f)
			in.send("a", 1, 2, 30)
			drainJob(t, job)
			out.expect(t, test.want...)
			if acks := strings.Join(in.acks.take(), ","); !strings.Contains(acks, "2 panic: two") || job.Report().Failed != 1 {
				t.Errorf("the acknowledgements were %s, with %d failures", acks, job.Report().Failed)
			}
		})
	}
}

func TestZeroEventTimeIsAFailure(t *testing.T) {
	f := timeFlow()
	recordValues(flow.EventTime(flow.FromSlice(f, "in", []time.Time{{}}), func(at time.Time) time.Time { return at }, 0))
	_, err := runtime.Run(t.Context(), []*flow.Flow{f})
	if want := `stage "in.time": a value's event time, 0001-01-01`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestRunsOfOneFlowShareNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		out := recordPanes(byEventTime(flow.FromSlice(f, "in", eventsAt("a", 1, 50)), 0), flow.Tumbling(10*time.Second))
		for range 2 {
			runToEnd(t, f)
			out.expect(t, "a 0..10 [1]", "a 50..60 [50]")
		}
	})
}

func TestWrongTimeGraphs(t *testing.T) {
	type stream = flow.Stream[event]
	keyed := func(in stream) flow.Keyed[string, event] { return flow.KeyBy(in, event.key) }
	windows := func(w flow.Windows, opts ...flow.Option) func(stream) {
		return func(in stream) { recordPanes(keyed(in), w, opts...) }
	}
	first := func(l, _ event) event { return l }
	for want, build := range map[string]func(stream){
		`"window" has bad windows: Tumbling(0s)`:    windows(flow.Tumbling(0)),
		`Sliding(1s, 2s): the step must be`:         windows(flow.Sliding(time.Second, 2*time.Second)),
		`would fall in more than 100000 windows`:    windows(flow.Sliding(time.Hour, time.Millisecond)),
		`Session(-1s)`:                              windows(flow.Session(-time.Second)),
		`has zero Windows`:                          windows(flow.Windows{}),
		`does not take Unordered()`:                 windows(flow.Tumbling(1), flow.Unordered()),
		`IdleAfter(1s), which is for EventTime and`: windows(flow.Tumbling(1), flow.IdleAfter(time.Second)),
		`"in.time" has a lateness of -1ns`:          func(in stream) { recordValues(flow.EventTime(in, event.time, -1)) },
		`"in.time" has a nil function`:              func(in stream) { recordValues(flow.EventTime(in, nil, 0)) },
		`"batch" has a size of 0`:                   func(in stream) { recordValues(flow.Batch(in, "batch", 0, 1)) },
		`"batch" has a maxWait of 0s`:               func(in stream) { recordValues(flow.Batch(in, "batch", 1, 0)) },
		`"join" joins within -1ns`:                  func(in stream) { recordValues(flow.Join(keyed(in), keyed(in), "join", -1, first)) },
		`"join" reads one input in event time and`:  func(in stream) { recordValues(flow.Join(keyed(in), byEventTime(in, 0), "join", 1, first)) },
		`"join" reads a zero Stream`:                func(in stream) { recordValues(flow.Join(keyed(in), keyed(stream{}), "join", 1, first)) },
		`"window" reads one input in event time and`: func(in stream) {
			windows(flow.Tumbling(1))(flow.Merge(in, flow.EventTime(in, event.time, 0)))
		},
		`"try" has no sink below its failures`: func(in stream) {
			results, _ := flow.TryMap(in, "try", func(_ context.Context, e event) (event, error) { return e, nil })
			recordValues(results)
		},
	} {
		f := timeFlow()
		build(flow.FromSlice[event](f, "in", nil))
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
