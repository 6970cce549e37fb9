package durable_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

func TestGoldIsCommittedAheadOfAFreeBacklogThatSurvivesCrashes(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("0", events(0, 600, 10)...), new(fake.Destination[event])
		build := func() *flow.Flow {
			f := durableFlow(flow.CheckpointEvery(50 * time.Millisecond))
			classed := flow.Classes(flow.FromLog(f, "in", log.Open), func(e event) string { return fmt.Sprint(e.Key) }, map[string]qos.Func{"0": qos.Linear(1000)})
			flow.CommitTo(flow.Map(classed, "slow", func(_ context.Context, e event) (event, error) {
				time.Sleep(10 * time.Millisecond)
				return e, nil
			}, flow.Parallel(1)), "out", out.Open)
			return f
		}
		for crash := range 4 {
			job := start(t, d.Root, build())
			time.Sleep(time.Second)
			gold := slices.DeleteFunc(out.Values(), func(e event) bool { return e.Key != 0 })
			if all := len(out.Values()); len(gold) != 60 || all > 100*(crash+1) || all < 85*(crash+1) {
				t.Fatalf("after %d s, %d are committed, and %d of them gold:\n%v", crash+1, all, len(gold), job.Report())
			}
			kill(job)
		}
		log.End()
		mustRun(t, d.Root, build())
		free := slices.DeleteFunc(out.Values(), func(e event) bool { return e.Key == 0 })
		if want := slices.DeleteFunc(events(0, 600, 10), func(e event) bool { return e.Key == 0 }); !slices.Equal(free, want) || len(out.Values()) != 600 {
			t.Errorf("the free ones came as %v", free)
		}
	})
}
