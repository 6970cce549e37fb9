package actors

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/feedback"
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

func TestAJobsActorsEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		close(in)
		<-job.Done()
		synctest.Wait()
		for _, pid := range job.actors {
			if _, alive := e.system.ProcessRegistry.Get(pid); alive {
				t.Errorf("%s lives on", pid.Id)
			}
		}
	})
}

func TestFeedbackClimbsToTheFirstQueueAndStopsWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, job, in := startChain(t)
		feed(in, 100)
		time.Sleep(time.Second)
		synctest.Wait()

		first, last := &job.stages[1].queue, &job.stages[2].queue
		// The last round took in some of the silence, so its rate is a little under 100.
		if rate := last.estimate.Rate(); first.profiles[0].Service().Round(time.Microsecond) != time.Millisecond ||
			last.profiles[0].Service().Round(time.Microsecond) != 3*time.Millisecond || rate < 80 || rate > 100 {
			t.Errorf("services of %v and %v, at %v a second", first.profiles[0].Service(), last.profiles[0].Service(), rate)
		}
		before := e.activity()
		if time.Sleep(time.Hour); e.activity() != before {
			t.Error("an idle node has rounds of feedback")
		}
	})
}

func TestLongAndWideReportsKeepTheirSumsAndTheirMostUrgentSink(t *testing.T) {
	var report feedback.Report
	for i := range 200 {
		sink := feedback.AtSink(fmt.Sprint(i), qos.Deadline(time.Duration(1+i)*time.Second, 1))
		report = shorten(feedback.Join(sink, report)).Through(feedback.Stage{Server: fmt.Sprint(i % 3), Service: 1, Wait: 2})
	}
	report = shorten(report)
	first, byServer := report.Paths[0], map[string]time.Duration{}
	for _, s := range first.Stages {
		byServer[s.Server] += s.Service
	}
	if len(report.Paths) != maxPaths || first.Sink != "0" || len(first.Stages) != maxPathLength ||
		feedback.Queueing.Delay(first.Stages...) != 600 || !maps.Equal(byServer, map[string]time.Duration{"0": 67, "1": 67, "2": 66}) {
		t.Errorf("%d paths, and first %+v", len(report.Paths), first)
	}
}
