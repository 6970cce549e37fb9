package actors

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// startChain runs a source, a stage of 1 ms and a sink of 3 ms, on two servers.
func startChain(t *testing.T) (*Engine, *Job, chan<- int) {
	in := make(chan int)
	f := flow.New("chain", qos.Deadline(time.Second, 1))
	first := flow.Map(flow.FromChan(f, "in", in), "first", func(_ context.Context, v int) (int, error) {
		time.Sleep(time.Millisecond)
		return v, nil
	})
	flow.Sink(first, "last", func(context.Context, int) error { time.Sleep(3 * time.Millisecond); return nil }, flow.Server("far"))

	e := Start(Config{
		Policy: policies.Lookahead(), Servers: map[string]int{graph.CPU: 1, "far": 1}, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() {
		if err := e.Stop(); err != nil {
			t.Error(err)
		}
	})
	job := e.Prepare(graph.Of(f))
	job.Start()
	return e, job, in
}

func feed(in chan<- int, n int) {
	for v := range n {
		in <- v
		time.Sleep(10 * time.Millisecond)
	}
}

func TestEachPartIsAnActorUnderTheSupervisorUntilItsJobEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		living := func() (kinds map[string]int) {
			kinds = map[string]int{}
			for _, pid := range job.actors {
				if _, alive := e.system.ProcessRegistry.Get(actor.NewPID(pid.Address, pid.Id)); alive {
					var path []string
					for name := range strings.SplitSeq(pid.Id, "/") {
						kind, _, _ := strings.Cut(name, "$")
						path = append(path, kind)
					}
					kinds[strings.Join(path, "/")]++
				}
			}
			return kinds
		}
		if got := living(); len(got) != 3 || got["supervisor/operator"] != 2 ||
			got["supervisor/scheduler/queue"] != 2 || got["supervisor/cost-calculator"] != 1 {
			t.Fatal(got)
		}
		close(in)
		<-job.Done()
		synctest.Wait()
		if got := living(); len(got) != 0 {
			t.Fatal(got)
		}
	})
}

func TestFeedbackClimbsToTheFirstQueueAndStopsWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		feed(in, 100)
		time.Sleep(time.Second)

		e.lock()
		defer e.mu.Unlock()
		path := job.stages[1].queues[0].feedback.report.Paths[0]
		first, last := path.Stages[0], path.Stages[1]
		// The last round took in some of the silence, so its rate is a little under 100.
		if path.Sink != "last" || first.Service.Round(time.Microsecond) != time.Millisecond ||
			last.Service.Round(time.Microsecond) != 3*time.Millisecond || last.Rate < 80 || last.Rate > 100 {
			t.Errorf("%+v", path)
		}
		if job.rounds.set || e.watchdog.due != 0 {
			t.Error("an idle node has a timer running")
		}
	})
}

func TestAnOperatorSurvivesAnyNumberOfRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		e.lock()
		mailbox := &job.stages[1].queues[0].operators[0].mailbox
		e.mu.Unlock()
		for range 50 {
			// A train with nothing behind it makes the actor itself panic.
			if err := mailbox.deliver(new(train)); err == nil || !strings.Contains(err.Error(), "panic") {
				t.Fatalf("got %v", err)
			}
			synctest.Wait()
		}
		feed(in, 10)
		if sink := job.Stats(false).Stages[2]; sink.Done != 10 {
			t.Fatalf("%+v", sink)
		}
	})
}
