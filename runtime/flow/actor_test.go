package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/protoactor"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// withActors runs a test in virtual time, with an actor system of the user's.
func withActors(t *testing.T, test func(*testing.T, *actor.ActorSystem)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, protoactor.NewSystem())
		time.Sleep(time.Minute) // for the goroutine that logs dead letters
	})
}

func runAll(t *testing.T, f *flow.Flow, opts ...runtime.Option) (runtime.FlowReport, error) {
	report, err := runtime.Run(t.Context(), []*flow.Flow{f}, opts...)
	if len(report.Flows) == 0 {
		t.Fatal(err)
	}
	return report.Flows[0], err
}

// summing responds with its sum so far, fails on a negative number, and notes its lifecycle.
func summing(life *record) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor {
		sum := 0
		return actor.ReceiveFunc(func(ctx actor.Context) {
			if n, ok := ctx.Message().(int); !ok {
				life.add(strings.TrimPrefix(fmt.Sprintf("%T", ctx.Message()), "*actor."))
			} else if n < 0 {
				panic("negative")
			} else {
				sum += n
				ctx.Respond(sum)
			}
		})
	})
}

func deciding(directive actor.Directive) flow.Option {
	return flow.Supervisor(actor.NewOneForOneStrategy(10, time.Second, func(any) actor.Directive { return directive }))
}

func TestAnActorsFateIsItsSupervisorsToDecide(t *testing.T) {
	for name, c := range map[string]struct {
		options         []flow.Option
		sums, life, err string
	}{
		"by default": {nil, "1 3 4", "Started Restarting Started Stopping Stopped", ""},
		"resume":     {[]flow.Option{deciding(actor.ResumeDirective)}, "1 3 7", "Started Stopping Stopped", ""},
		"back off": {[]flow.Option{flow.Supervisor(actor.NewExponentialBackoffStrategy(time.Hour, time.Minute))},
			"1 3 4", "Started Restarting Started Stopping Stopped", ""},
		"retry":    {[]flow.Option{flow.Retry(1, 0)}, "1 3 4", "Started Restarting Started Restarting Started Stopping Stopped", ""},
		"stop":     {[]flow.Option{deciding(actor.StopDirective)}, "", "Started Stopping Stopped", "stopped, having failed with: negative"},
		"escalate": {[]flow.Option{deciding(actor.EscalateDirective)}, "", "Started Stopping Stopped", "escalated an actor's failure: negative"},
		"fail":     {[]flow.Option{deciding(actor.ResumeDirective), flow.OnError(flow.Fail)}, "", "Started Stopping Stopped", "panic: negative"},
	} {
		withActors(t, func(t *testing.T, system *actor.ActorSystem) {
			f, life := timeFlow(), new(record)
			sums := recordValues(flow.Actor[int](flow.FromSlice(f, "in", []int{1, 2, -1, 4}), "sum", system, summing(life), c.options...))
			report, err := runAll(t, f)
			if got := strings.Join(life.take(), " "); got != c.life || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("%s: its life was %q, and the job ended with %v", name, got, err)
			}
			if got := strings.Join(sums.take(), " "); err == nil && (got != c.sums || report.Failed != 1) {
				t.Errorf("%s: sums of %q, and %d failures", name, got, report.Failed)
			}
		})
	}
}

func TestKeyedActorsEachSeeAllOfTheirKeysAndMayEmitAsTheyStop(t *testing.T) {
	withActors(t, func(t *testing.T, system *actor.ActorSystem) {
		props := actor.PropsFromProducer(func() actor.Actor {
			var out *actor.PID
			seconds := map[string][]int{}
			return actor.ReceiveFunc(func(ctx actor.Context) {
				switch m := ctx.Message().(type) {
				case event:
					out, seconds[m.Key] = ctx.Sender(), append(seconds[m.Key], m.Second)
				case *actor.Stopping:
					for key, all := range seconds {
						ctx.Send(out, fmt.Sprint(key, all))
					}
				}
			})
		})
		f := timeFlow()
		events := slices.Concat(eventsAt("a", 1), eventsAt("b", 2, 3), eventsAt("c", 4), eventsAt("a", 5, 6))
		got := recordValues(flow.KeyedActor[string](flow.KeyBy(flow.FromSlice(f, "in", events), event.key), "list", system, props, flow.Parallel(3)))
		if _, err := runAll(t, f); err != nil {
			t.Fatal(err)
		}
		if all := slices.Sorted(slices.Values(got.take())); !slices.Equal(all, []string{"a[1 5 6]", "b[2 3]", "c[4]"}) {
			t.Error(all)
		}
	})
}

func TestParallelActorsRunSideBySideAndKeepTheirOrder(t *testing.T) {
	withActors(t, func(t *testing.T, system *actor.ActorSystem) {
		props := actor.PropsFromFunc(func(ctx actor.Context) {
			switch n := ctx.Message(); n {
			case 5:
				ctx.Respond(errors.New("no fives"))
			case 6:
				ctx.Respond("six")
			case 0, 1, 2, 3, 4, 7:
				time.Sleep(time.Duration(8-n.(int)) * time.Second)
				for i := range 300 {
					ctx.Respond(300*n.(int) + i)
				}
			}
		})
		f, began, last := timeFlow(flow.Defaults(flow.Queue(8))), time.Now(), -1
		flow.Sink(flow.Actor[int](flow.FromSlice(f, "in", []int{0, 1, 2, 3, 4, 5, 6, 7}), "slow", system, props, flow.Parallel(8)), "out",
			func(_ context.Context, n int) error {
				if n <= last {
					t.Errorf("%d came after %d", n, last)
				}
				last = n
				return nil
			})
		report, err := runAll(t, f)
		if err != nil || report.Delivered != 1800 || report.Failed != 2 || time.Since(began) > 9*time.Second {
			t.Errorf("%v after %v:\n%v", err, time.Since(began), report)
		}
	})
}

func TestAnActorMayEmitBetweenValuesAndIsStoppedByCancel(t *testing.T) {
	withActors(t, func(t *testing.T, system *actor.ActorSystem) {
		life := new(record)
		props := actor.PropsFromFunc(func(ctx actor.Context) {
			switch m := ctx.Message().(type) {
			case int:
				self, out := ctx.Self(), ctx.Sender()
				time.AfterFunc(time.Second, func() { system.Root.Send(self, out) })
			case *actor.PID:
				ctx.Send(m, "later")
			case *actor.Stopped:
				life.add("stopped")
			}
		})
		f := timeFlow()
		in, pid := flow.FromPID[int](f, "in", system)
		got := recordValues(flow.Actor[string](in, "remind", system, props))
		node, _ := runtime.Start(t.Context())
		job, _ := node.Deploy(t.Context(), f)
		system.Root.Send(pid, 1)
		time.Sleep(2 * time.Second)
		job.Cancel()
		if err := job.Wait(t.Context()); !errors.Is(err, context.Canceled) || fmt.Sprint(got.take(), life.take()) != "[later] [stopped]" {
			t.Errorf("%v, %v", err, job.Report())
		}
		_ = node.Shutdown(t.Context()) // its only job has ended
	})
}

func TestActorsArePickedByThePolicy(t *testing.T) {
	withActors(t, func(t *testing.T, system *actor.ActorSystem) {
		props := actor.PropsFromFunc(func(ctx actor.Context) {
			if n, ok := ctx.Message().(int); ok {
				time.Sleep(time.Millisecond)
				ctx.Respond(n)
			}
		})
		bulk, urgent := flow.New("bulk", qos.Linear(0.01)), flow.New("urgent", qos.Deadline(50*time.Millisecond, 100))
		for f, n := range map[*flow.Flow]int{bulk: 1000, urgent: 20} {
			recordValues(flow.Actor[int](flow.FromSlice(f, "in", make([]int, n)), "work", system, props, flow.Server("core")))
		}
		if report, err := runtime.Run(t.Context(), []*flow.Flow{bulk, urgent}, runtime.WithServer("core", 1)); err != nil || report.Flows[1].OnTime != 20 {
			t.Error(err, report)
		}
	})
}

func TestAPIDHoldsItsSendersBackAndLosesNothingOnDrain(t *testing.T) {
	withActors(t, func(t *testing.T, system *actor.ActorSystem) {
		f, sent, dead := timeFlow(), make(chan int, 1), new(record)
		system.EventStream.Subscribe(func(e any) {
			if letter, ok := e.(*actor.DeadLetterEvent); ok {
				dead.add(fmt.Sprint(letter.Message))
			}
		})
		in, pid := flow.FromPID[int](f, "in", system, flow.Queue(4))
		flow.Sink(in, "out", func(context.Context, int) error { time.Sleep(time.Second); return nil })
		system.Root.Send(pid, 0) // before the flow is deployed
		system.Root.Send(pid, "a string")
		node, _ := runtime.Start(t.Context())
		job, _ := node.Deploy(t.Context(), f)
		if ack, _ := system.Root.RequestFuture(pid, 1, time.Hour).Result(); ack != (flow.Ack{}) || job.Report().Delivered < 1 {
			t.Errorf("it answered %v, with %d delivered", ack, job.Report().Delivered)
		}
		go func() {
			for n := range 2000 {
				system.Root.Send(pid, n)
			}
			sent <- 2002
		}()
		if time.Sleep(time.Minute); len(sent) > 0 {
			t.Error("the sender was not held back")
		}
		total := <-sent
		if err := job.Drain(t.Context()); err != nil || job.Report().Delivered != int64(total) {
			t.Errorf("%v:\n%v", err, job.Report())
		}
		if ack, _ := system.Root.RequestFuture(pid, 7, time.Hour).Result(); ack != (flow.Ack{Err: flow.ErrClosed}) || fmt.Sprint(dead.take()) != "[a string 7]" {
			t.Errorf("afterwards it answered %v", ack)
		}
		_ = node.Shutdown(t.Context()) // its only job has ended
	})
}

func TestAnActorStageNeedsASystemAndProps(t *testing.T) {
	f := timeFlow()
	in, _ := flow.FromPID[int](f, "in", nil)
	recordValues(flow.Actor[int](flow.Map(in, "map", func(_ context.Context, n int) (int, error) { return n, nil }, deciding(0)), "sum", nil, nil))
	_, err := runtime.Run(t.Context(), []*flow.Flow{f})
	for _, want := range []string{`"in" has a nil actor system`, `"map" does not take Supervisor`, `"sum" has a nil actor system, or nil props`} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}
