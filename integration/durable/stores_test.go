package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestASecondProcessOnABucketTakesOverAndNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket, log := new(fake.Bucket), fake.NewLog[event]()
		deploy := func(f *flow.Flow) *runtime.Job {
			node, err := runtime.Start(t.Context(), plugged(bucket.Over(new(fake.Line))))
			must(t, err)
			t.Cleanup(func() { _ = node.Shutdown(t.Context()) })
			job, err := node.Deploy(t.Context(), f)
			must(t, err)
			return job
		}
		// These have no committing sink, whose own fence would stop the old one too.
		counter := func() *flow.Flow {
			f := durableFlow()
			discard(totals(flow.FromLog(f, "in", log.Open), "totals"))
			return f
		}
		old := deploy(counter())
		log.Append("p", events(0, 100, 10)...)
		time.Sleep(3 * time.Second)
		young := deploy(counter())
		for round := range int64(5) {
			log.Append("p", events(100+100*round, 200+100*round, 10)...)
			time.Sleep(3 * time.Second)
		}
		if err := old.Wait(within(t, time.Minute)); !errors.Is(err, checkpoint.ErrTakenOver) {
			t.Errorf("the old one ends with %v", err)
		}
		must(t, young.Drain(t.Context()))

		f, out := durableFlow(), new(fake.Destination[string])
		flow.CommitTo(totals(flow.FromLog(f, "in", log.Append("p", event{Key: 3, Amount: 1}).End().Open), "totals"), "out", out.Open)
		must(t, deploy(f).Wait(t.Context()))
		mustHave(t, out.Values(), "3=61")
	})
}

func TestAStoreShowsTroubleBeforeItRunsOutOfRoom(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const each = 100_000
		d.SetCapacity(120 * each)
		log, f := fake.NewLog[event](), durableFlow()
		discard(flow.Process(flow.KeyBy(flow.FromLog(f, "in", log.Open), event.key), "notes",
			func(_ context.Context, _ int, note *string, e event, _ func(int)) error {
				*note = fmt.Sprint(e.Second, strings.Repeat("x", each))
				return nil
			}))
		job := start(t, d.Root, f)
		// Each round changes every key, which takes the most room.
		change := func(keys int) {
			log.Append("p", events(0, int64(keys), keys)...)
			time.Sleep(3 * time.Second)
		}
		for range 5 {
			change(35)
		}
		if got := job.Report().Troubles; len(got) > 0 {
			t.Errorf("with room for three times the state, the troubles are %q", got)
		}
		change(42)
		if !hasTrouble(job, "room for checkpoints", d.Root, "4.2 MB of state", "larger disk") {
			t.Errorf("the troubles are %q", job.Report().Troubles)
		}
		change(85)
		mustSay(t, job.Wait(t.Context()), "no space left", "room for 3 times the state")
	})
}
