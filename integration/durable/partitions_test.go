package durable_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const hour = 3600

func parsed(in flow.Stream[event], name string, opts ...flow.Option) flow.Stream[event] {
	return flow.EventTime(flow.Map(in, name, func(_ context.Context, e event) (event, error) { return e, nil }, opts...), event.time, 0)
}

// TestPartitionsHoursApartAreReplayedWithNothingLate counts the panes that are open, as a measure of memory.
func TestPartitionsHoursApartAreReplayedWithNothingLate(t *testing.T) {
	if race.Enabled {
		t.Skip("it needs more values than there is time for under the race detector")
	}
	const each = 60_000
	for name, opts := range map[string][]flow.Option{"fused": nil, "parallel": {flow.Parallel(3)}} {
		t.Run(name, func(t *testing.T) {
			f, log := durableFlow(), fake.NewLog[event]().End()
			for p := range int64(3) {
				log.Append(fmt.Sprint(p), events(p*20*hour, p*20*hour+each, 1)...)
			}
			var open, most, closed atomic.Int64
			in := flow.FromLog(f, "in", log.Open)
			timed := parsed(in, "parse", opts...)
			windows := flow.Window(flow.KeyBy(timed, event.key), "w", flow.Tumbling(time.Second), func(n int64, e event) int64 {
				most.Store(max(most.Load(), open.Add(1)))
				return sum(n, e)
			})
			flow.Sink(windows, "out", func(context.Context, flow.Pane[int, int64]) error { open.Add(-1); closed.Add(1); return nil })
			r := mustRun(t, t.TempDir(), f)
			if r.Dropped != 0 || closed.Load() != 3*each || most.Load() > each/2 {
				t.Errorf("%d were late, %d closed, and %d open at once", r.Dropped, closed.Load(), most.Load())
			}
			if len(r.Partitions) != 3 || r.Partitions[2] != (runtime.PartitionReport{Stage: "in", Name: "2", State: "ended", Latest: time.Unix(40*hour+each-1, 0).UTC()}) {
				t.Errorf("%+v", r.Partitions)
			}
		})
	}
}

func TestTheLogsOfAJoinKeepPaceAndStillPassBarriers(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const each = 40_000
		f, release := durableFlow(), make(chan struct{})
		early := flow.FromLog(f, "early", func(site flow.Site) flow.Log[event, int] {
			return stalling{fake.NewLog[event]().Append("a", events(0, each, 1)...).End().Open(site), release}
		})
		late := flow.FromLog(f, "late", fake.NewLog[event]().Append("a", events(0, each, 1)...).End().Open)
		discard(flow.Join(flow.KeyBy(parsed(early, "e"), event.key), flow.KeyBy(parsed(late, "l"), event.key), "join", 0, func(l, _ event) event { return l }))
		job := start(t, d.Root, f)
		time.Sleep(time.Minute)
		r := job.Report()
		if r.Emitted > each/3 || r.Checkpoint.Records < r.Emitted || r.Partitions[1].State != "ahead" || r.Partitions[1].Lag != each-r.Emitted {
			t.Errorf("%d were emitted; %+v %+v", r.Emitted, r.Checkpoint, r.Partitions)
		}
		close(release)
		if must(t, job.Wait(t.Context())); job.Report().Delivered != each {
			t.Errorf("%v", job.Report())
		}
	})
}

// stalling is a log that is slow to start reading.
type stalling struct {
	flow.Log[event, int]
	release chan struct{}
}

func (s stalling) Read(ctx context.Context, p *flow.Partition[event, int]) error {
	<-s.release
	return s.Log.Read(ctx, p)
}

func TestAPartitionHoldsWindowsOpenUntilItIsIdle(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("busy", events(0, 130, 1)...).Append("quiet", event{1, 0, 1}), new(fake.Destination[string])
		job := start(t, d.Root, minutes(log, out, flow.IdleAfter(20*time.Second)))
		for range 10 {
			time.Sleep(time.Second)
			log.Append("busy", event{2, 130, 1})
		}
		mustHave(t, out.Values())
		for range 20 {
			time.Sleep(time.Second)
			log.Append("busy", event{2, 130, 1})
		}
		mustHave(t, out.Values(), "0@0=60", "0@60=60", "1@0=1")
		if quiet := job.Report().Partitions[1]; quiet.State != "idle" {
			t.Errorf("%+v", quiet)
		}

		// It speaks again, and another appears. They are late only for windows that have closed.
		log.Append("quiet", event{1, 10, 1}, event{1, 125, 1}).Append("new", event{3, 70, 1}, event{3, 121, 1}).End()
		must(t, job.Wait(t.Context()))
		if mustHave(t, out.Values()[3:], "0@120=10", "1@120=1", "2@120=30", "3@120=1"); job.Report().Dropped != 2 {
			t.Errorf("%v", job.Report())
		}
	})
}

func TestAPartitionThatIsCaughtUpHoldsTimeAcrossARestartButPausesNoOther(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("far", events(0, 10*hour, 1)...).Append("near", event{1, 61, 1}), new(fake.Destination[string])
		job := start(t, d.Root, minutes(log, out))
		time.Sleep(time.Minute)
		if kill(job); job.Report().Emitted != 10*hour+1 {
			t.Errorf("%v", job.Report())
		}
		mustHave(t, out.Values(), "0@0=60")
		start(t, d.Root, minutes(log, out))
		log.Append("near", event{1, 62, 1}, event{1, 120, 1}) // "far" is silent, and its time is remembered
		time.Sleep(time.Minute)
		mustHave(t, out.Values(), "0@0=60", "0@60=60", "1@60=2")
	})
}

// failing is a log whose reading fails, or panics, the first few times.
type failing struct {
	flow.Log[event, int]
	failures *atomic.Int64
	fail     func() error
}

func (l failing) Read(ctx context.Context, p *flow.Partition[event, int]) error {
	if p.Name() == "b" && l.failures.Add(-1) >= 0 {
		time.Sleep(time.Second)
		return l.fail()
	}
	return l.Log.Read(ctx, p)
}

func TestALogThatFailsNamesThePartitionAndGoesOnWhenRetried(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", events(60, 200, 1)...).Append("b", events(0, 60, 1)...).End(), new(fake.Destination[string])
		build := func(fail func() error, opts ...flow.Option) *flow.Flow {
			f, failures := durableFlow(), new(atomic.Int64)
			failures.Store(2)
			in := flow.FromLog(f, "in", func(site flow.Site) flow.Log[event, int] { return failing{log.Open(site), failures, fail} }, opts...)
			flow.CommitTo(panes(parsed(in, "parse"), "minutes", flow.Tumbling(time.Minute)), "out", out.Open)
			return f
		}
		_, err := run(d.Root, build(func() error { panic("boom") }))
		mustSay(t, err, `partition "b"`, "boom")
		_, err = run(d.Root, build(func() error { return errors.New("unreachable") }))
		mustSay(t, err, `stage "in": partition "b": unreachable`)
		mustHave(t, out.Values())
		mustRun(t, d.Root, build(func() error { return errors.New("unreachable") }, flow.Retry(2, time.Second)))
		mustHave(t, out.Values(), "0@0=60", "0@60=60", "0@120=60", "0@180=20")
	})
}
