package flowtest_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

type click struct {
	User   string
	Minute int64
}

func (c click) who() string     { return c.User }
func (c click) when() time.Time { return time.Unix(60*c.Minute, 0) }

func countClicks(clicks flow.Stream[click]) flow.Stream[flow.Pane[string, int]] {
	return flow.Window(flow.KeyBy(clicks, click.who), "count", flow.Tumbling(time.Hour), func(n int, _ click) int { return n + 1 })
}

func TestCountsSurviveACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("clicks", qos.Linear(1), flow.Durable())
		in := flowtest.NewInput(f, "in", click.when)
		out := flowtest.NewOutput(countClicks(in.Stream), "out")
		job := flowtest.Start(t, f)

		in.Send(click{"a", 1}, click{"a", 70})
		job.Checkpoint()
		in.Send(click{"a", 2})
		job.Crash()
		in.Watermark(time.Unix(3600, 0))
		job.Checkpoint()
		if got := out.Take(); len(got) != 1 || got[0].Value != 2 {
			t.Errorf("the first hour gave %v", got)
		}
	})
}

func TestTheClockClosesWindowsInArrivalTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("clicks", qos.Linear(1))
		in := flowtest.NewInput[click](f, "in", nil)
		out := flowtest.NewOutput(countClicks(in.Stream), "out")
		job := flowtest.Start(t, f)
		in.Send(click{User: "a"})
		var counts []int
		for _, step := range []func(){func() {}, func() { time.Sleep(time.Hour) }, func() { in.Send(click{User: "a"}) }, in.End} {
			step()
			counts = append(counts, len(out.Take()))
		}
		if !slices.Equal(counts, []int{0, 1, 0, 1}) || !job.Report().Ended {
			t.Errorf("the panes came as %v", counts)
		}
	})
}
