package flow_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func runIn(t *testing.T, dir string, f *flow.Flow) (runtime.Report, error) {
	return runtime.Run(t.Context(), []*flow.Flow{f}, runtime.WithDataDir(dir))
}

func mustRunIn(t *testing.T, dir string, f *flow.Flow) runtime.FlowReport {
	t.Helper()
	report, err := runIn(t, dir, f)
	if err != nil {
		t.Fatal(err)
	}
	return report.Flows[0]
}

// whileRunningIn deploys a flow, calls do, and drains the job. It is for virtual time.
func whileRunningIn(t *testing.T, dir string, f *flow.Flow, do func()) runtime.FlowReport {
	t.Helper()
	node, err := runtime.Start(t.Context(), runtime.WithDataDir(dir))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = node.Shutdown(t.Context()) }() // the job has ended, or the test has failed
	job, err := node.Deploy(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	do()
	time.Sleep(time.Millisecond)
	synctest.Wait()
	report := job.Report()
	drainJob(t, job)
	return report
}

// errorSays with no parts checks that there is no error.
func errorSays(t *testing.T, err error, parts ...string) {
	t.Helper()
	if len(parts) == 0 && err != nil {
		t.Fatal(err)
	}
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error should say %q, and is: %v", part, err)
		}
	}
}

func countEvents(in flow.Stream[event], name string) flow.Stream[flow.Change[string, int]] {
	return flow.Aggregate(byKey(in), name, func(n int, _ event) int { return n + 1 })
}

func TestADurableFlowIsRefusedWhatItCannotSave(t *testing.T) {
	system := actor.NewActorSystem()
	defer system.Shutdown()
	one := eventsAt("a", 1)
	for name, source := range map[string]func(*flow.Flow, ...flow.Option) flow.Stream[event]{
		"FromSeq": func(f *flow.Flow, opts ...flow.Option) flow.Stream[event] {
			return flow.FromSeq(f, "in", slices.Values(one), opts...)
		},
		"FromChan": func(f *flow.Flow, opts ...flow.Option) flow.Stream[event] {
			ch := make(chan event, 1)
			ch <- one[0]
			close(ch)
			return flow.FromChan(f, "in", ch, opts...)
		},
		"Emit": func(f *flow.Flow, opts ...flow.Option) flow.Stream[event] {
			return flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[event]) error {
				_ = e.Emit(ctx, one[0]) // the job must fail all the same
				return nil
			}, append(opts, flow.OnError(flow.Skip))...)
		},
		"Actor": func(f *flow.Flow, opts ...flow.Option) flow.Stream[event] {
			echo := actor.PropsFromFunc(func(ctx actor.Context) {
				if e, ok := ctx.Message().(event); ok {
					ctx.Respond(e)
				}
			})
			return flow.Actor[event](flow.FromSlice(f, "slice", one), "in", system, echo, opts...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, f := t.TempDir(), timeFlow(flow.Durable())
			out := recordValues(countEvents(source(f), "count"))
			_, err := runIn(t, dir, f)
			errorSays(t, err, `stage "in"`, "flow.AllowRestartLoss()")
			if got := out.take(); got != nil {
				t.Errorf("it gave %q", got)
			}

			f = timeFlow(flow.Durable())
			out = recordValues(countEvents(source(f, flow.AllowRestartLoss()), "count"))
			mustRunIn(t, dir, f)
			if got := fmt.Sprint(out.take()); got != "[{a 0 1}]" {
				t.Errorf("with the option it gave %s", got)
			}
		})
	}
}

func TestADurableServiceThatKeepsStateMustAcceptItsLoss(t *testing.T) {
	count := func(in flow.Stream[event]) flow.Stream[flow.Change[string, int]] { return countEvents(in, "count") }
	f := timeFlow(flow.Durable())
	flow.NewService(f, "calls", count)
	errorSays(t, graph.Of(f).CheckRestarts(false), `"calls"`, `"count"`, "flow.AllowRestartLoss()")

	f = timeFlow(flow.Durable())
	flow.NewService(f, "calls", count, flow.AllowRestartLoss())
	flow.NewService(f, "echo", func(in flow.Stream[event]) flow.Stream[event] { return in })
	errorSays(t, graph.Of(f).CheckRestarts(false))
}

func TestAFlowThatIsNotDurableIsRefusedIfARestartWouldMakeItWrong(t *testing.T) {
	type stream = flow.Stream[event]
	latest := func(in stream) stream {
		return flow.Process(byKey(in), "latest", func(_ context.Context, _ string, _ *int, e event, emit func(event)) error { emit(e); return nil })
	}
	for _, c := range []struct {
		name string
		// build is given a source that may resume, and one that is read again in each run.
		build            func(in, table stream)
		resumes, elected string // the stage that is named in the refusal, if there is one
	}{
		{"no state", func(in, _ stream) { recordValues(in) }, "", ""},
		{"keyed state", func(in, _ stream) { recordValues(countEvents(in, "count")) }, "count", "count"},
		{"a window", func(in, _ stream) { recordPanes(byKey(in), flow.Tumbling(time.Second)) }, "window", "window"},
		{"a committing sink", func(in, _ stream) { flow.CommitTo(in, "commit", new(fake.Destination[event]).Open) }, "", "commit"},
		{"a table that is read again", func(in, table stream) { lookUp(byKey(in), byKey(latest(table))) }, "", ""},
		{"a table that resumes", func(in, table stream) { lookUp(byKey(table), byKey(in)) }, "lookup", ""},
	} {
		check := func(elected bool, refused string, opts ...flow.Option) {
			f := timeFlow()
			c.build(flow.FromLog(f, "in", fake.NewLog[event]().Open, opts...), flow.FromLog(f, "table", fake.NewLog[event]().Open))
			err := graph.Of(f).CheckRestarts(elected)
			if refused == "" {
				errorSays(t, err)
			} else {
				errorSays(t, err, `"in"`, `"`+refused+`"`, "flow.Durable()", "flow.AllowRestartLoss()")
			}
		}
		t.Log(c.name)
		check(false, "")
		check(false, c.resumes, flow.Resumes())
		check(true, c.elected)
		check(true, "", flow.Resumes(), flow.AllowRestartLoss())
	}
}

func TestASliceMayGrowButNotChange(t *testing.T) {
	type tags = map[string]int
	dir := t.TempDir()
	run := func(values ...tags) (int64, error) {
		f := timeFlow(flow.Durable())
		recordValues(flow.FromSlice(f, "in", values))
		report, err := runIn(t, dir, f)
		return report.Flows[0].Emitted, err
	}
	a, b := tags{"x": 1, "y": 2, "z": 3}, tags{"x": 4}
	for n := 1; n < 10; n++ {
		if emitted, err := run(slices.Repeat([]tags{a}, n)...); emitted != 1 || err != nil {
			t.Fatalf("a slice that has grown by one emitted %d: %v", emitted, err)
		}
	}
	changed := slices.Repeat([]tags{a}, 12)
	changed[8] = b
	emitted, err := run(changed...)
	errorSays(t, err, "does not begin with the 9 values")
	if emitted != 0 {
		t.Errorf("it emitted %d", emitted)
	}
}

// holders are flows that hold something open at the end of their input.
var holders = map[string]func(flow.Keyed[string, event]) *record{
	"Tumbling": func(in flow.Keyed[string, event]) *record { return recordPanes(in, flow.Tumbling(100*time.Second)) },
	"Session": func(in flow.Keyed[string, event]) *record {
		return recordPanes(in, flow.Session(50*time.Second), flow.Parallel(3))
	},
	"Join": func(in flow.Keyed[string, event]) *record {
		return recordValues(flow.Join(in, in, "window", 40*time.Second, func(l, r event) string { return fmt.Sprint(l.Second, r.Second) }))
	},
	"a timer": func(in flow.Keyed[string, event]) *record {
		return recordValues(flow.ProcessTimed(in, "window", func(_ context.Context, s *flow.Slot[string, int], _ event, _ func(string)) error {
			s.State++
			s.WakeAt(s.Now().Add(time.Hour))
			return nil
		}, func(_ context.Context, s *flow.Slot[string, int], emit func(string)) error {
			emit(fmt.Sprint(s.Key, s.State))
			return nil
		}))
	},
}

func TestInputThatGrowsAfterAFlushFailsTheJob(t *testing.T) {
	for name, hold := range holders {
		inVirtualTime(t, name, func(t *testing.T) {
			dir, log, copied := t.TempDir(), fake.NewLog[event]().Append("0", eventsAt("a", 1)...).End(), new(fake.Destination[event])
			run := func(opts ...flow.Option) error {
				f := timeFlow(flow.Durable())
				in := flow.FromLog(f, "in", log.Open, opts...)
				hold(byEventTime(in, 5*time.Second))
				flow.CommitTo(in, "copy", copied.Open)
				_, err := runIn(t, dir, f)
				return err
			}
			errorSays(t, run())
			errorSays(t, run()) // nothing is new
			log.Append("0", eventsAt("b", 2)...)
			for range 2 {
				errorSays(t, run(), `stage "window"`, "flow.KeepOpen()", "flow.AllowRestartLoss()")
			}
			if n := len(copied.Values()); n != 1 {
				t.Errorf("%d values have been committed", n)
			}
			errorSays(t, run(flow.AllowRestartLoss()))
		})
	}
}

func TestRunsThatKeepOpenGiveTheResultsOfOne(t *testing.T) {
	for name, hold := range holders {
		inVirtualTime(t, name, func(t *testing.T) {
			log := fake.NewLog[event]().End()
			run := func(dir string, opts ...flow.DurableOption) []string {
				f := timeFlow(flow.Durable(opts...))
				out := hold(byEventTime(flow.FromLog(f, "in", log.Open), 0, flow.IdleAfter(time.Hour)))
				if dropped := mustRunIn(t, dir, f).Dropped; dropped > 0 {
					t.Errorf("%d values were dropped", dropped)
				}
				return out.take()
			}
			var got []string
			dir := t.TempDir()
			for i := range 10 {
				log.Append("quick", eventsAt("a", 70*i)...).Append("slow", eventsAt("b", 30*i)...)
				got = append(got, run(dir, flow.KeepOpen())...)
			}
			got = append(got, run(dir)...)
			want := run(t.TempDir())
			slices.Sort(got)
			slices.Sort(want)
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestUnderKeepOpenAPartitionGoesIdleFromRunToRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, log := t.TempDir(), fake.NewLog[event]().Append("monday", eventsAt("a", 1)...).End()
		f := timeFlow(flow.Durable(flow.KeepOpen()))
		out := recordPanes(byEventTime(flow.FromLog(f, "in", log.Open, flow.IdleAfter(time.Hour)), 0), flow.Tumbling(100*time.Second))
		mustRunIn(t, dir, f)
		log.Append("tuesday", eventsAt("a", 150)...)
		mustRunIn(t, dir, f)
		out.expect(t)
		time.Sleep(time.Hour)
		log.Append("tuesday", eventsAt("a", 160)...)
		mustRunIn(t, dir, f)
		out.expect(t, "a 0..100 [1]")
	})
}

func TestAnEarlyResultThatIsDueOutlivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, log, f := t.TempDir(), fake.NewLog[event](), timeFlow(flow.Durable())
		updates := flow.EarlyWindow(byEventTime(flow.FromLog(f, "in", log.Open), 0), "window", flow.Tumbling(time.Hour), time.Minute, listSeconds)
		out := recordAs(updates, "out", func(u flow.Update[string, []int]) string { return describePane(u.Pane) })
		whileRunningIn(t, dir, f, func() {
			log.Append("0", event{Key: "a", Second: 1}, event{Key: "b", Second: 1})
			time.Sleep(90 * time.Second)
			log.Append("0", event{Key: "a", Second: 2})
		})
		out.expect(t, "a 0..3600 [1]", "b 0..3600 [1]")
		whileRunningIn(t, dir, f, func() { time.Sleep(90 * time.Second) })
		out.expect(t, "a 0..3600 [1 2]")
		whileRunningIn(t, dir, f, func() { time.Sleep(90 * time.Second) })
		out.expect(t)
	})
}
