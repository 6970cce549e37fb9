package durable_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

func counting(log *fake.Log[event], out *fake.Destination[string]) *flow.Flow {
	f := durableFlow()
	flow.CommitTo(totals(flow.FromLog(f, "in", log.Open), "totals"), "out", out.Open)
	return f
}

func countsUpTo(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprint("0=", i+1))
	}
	return lines
}

func copyState(t *testing.T, from, to string) {
	t.Helper()
	reader, err := checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: from}, checkpoint.Dir("", "job"))
	must(t, err)
	defer reader.Close()
	must(t, reader.Copy(context.Background(), checkpoint.Place{DataDir: to}))
}

func TestOutputOutlastsAnOutageAndARestart(t *testing.T) {
	for name, outage := range map[string]func(context.Context, func() error) error{
		"that hangs":     func(ctx context.Context, _ func() error) error { <-ctx.Done(); return ctx.Err() },
		"that times out": func(context.Context, func() error) error { return errors.New("the transaction has expired") },
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, d *disktest.Disk) {
				log, out := fake.NewLog[event]().Append("a"), new(fake.Destination[string])
				out.Intercept(outage)
				job := start(t, d.Root, counting(log, out))
				for range 20 {
					log.Append("a", event{0, 0, 1})
					time.Sleep(time.Minute)
				}
				status := job.Report().Checkpoint
				if status.Number != 20 || status.Pending != 20 || (name == "that times out") != strings.Contains(status.Err, `stage "out" cannot commit: the transaction has expired`) {
					t.Errorf("%+v", status)
				}
				kill(job)
				out.Intercept(nil)
				if r := mustRun(t, d.Root, counting(log.End(), out)); r.Emitted != 0 || !slices.Equal(out.Values(), countsUpTo(20)) {
					t.Errorf("it read %d again, and committed %v", r.Emitted, out.Values())
				}
				if files := d.Files(checkpoint.Dir(d.Root, "job")); len(files) > 3 {
					t.Errorf("it leaves %v", slices.Collect(maps.Keys(files)))
				}
			})
		})
	}
}

func TestOutputThatCannotBeCommittedHoldsTheSourcesBack(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const megabytes = 120
		f, out, back := durableFlow(), new(fake.Destination[string]), make(chan struct{})
		out.Intercept(func(_ context.Context, commit func() error) error { <-back; return commit() })
		flow.CommitTo(flow.FromSlice(f, "in", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, megabytes), flow.Queue(1)), "out", out.Open)
		job := start(t, d.Root, f)
		time.Sleep(time.Hour)
		if r := job.Report(); r.Emitted < 64 || r.Emitted > 70 {
			t.Errorf("%d MiB were emitted", r.Emitted)
		}
		close(back)
		if must(t, job.Wait(t.Context())); len(out.Values()) != megabytes {
			t.Errorf("%d were committed", len(out.Values()))
		}
	})
}

func TestACommitThatArrivesAfterItWasGivenUpRepeatsNothing(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out, commits := fake.NewLog[event]().Append("a"), new(fake.Destination[string]), 0
		var late sync.WaitGroup
		out.Intercept(func(_ context.Context, commit func() error) error {
			if commits++; commits%2 == 0 {
				return commit()
			}
			delay := time.Duration(commits) * 10 * time.Millisecond // some before the next try, and some after
			late.Go(func() { time.Sleep(delay); _ = commit() })
			return errors.New("no reply")
		})
		job := start(t, d.Root, counting(log, out))
		for range 10 {
			log.Append("a", event{0, 0, 1})
			time.Sleep(10 * time.Second)
		}
		must(t, job.Drain(t.Context()))
		late.Wait()
		mustHave(t, out.Values(), countsUpTo(10)...)
	})
}

func TestASecondJobOnOneDestinationIsRefusedAndTheFirstGoesOn(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", event{0, 0, 1}), new(fake.Destination[string])
		job := start(t, d.Root, counting(log, out))
		time.Sleep(time.Minute)
		old := filepath.Join(d.Root, "old")
		copyState(t, d.Root, old)
		log.Append("a", event{0, 0, 1})
		time.Sleep(time.Minute)

		_, err := run(filepath.Join(d.Root, "new"), counting(log, out))
		mustSay(t, err, `stage "out"`, "other state", "Start from that state")
		_, err = run(old, counting(log, out))
		mustSay(t, err, "ahead of this state", "Start from the newest state")

		out.Intercept(func(_ context.Context, commit func() error) error {
			if err := commit(); err != nil {
				t.Errorf("the first job was disturbed: %v", err)
			}
			return nil
		})
		log.Append("a", event{0, 0, 1}).End()
		must(t, job.Wait(t.Context()))
		mustHave(t, out.Values(), countsUpTo(3)...)
	})
}

func TestOfTwoCopiesOfOneStateOnlyOneGoesOn(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", event{0, 0, 1}), new(fake.Destination[string])
		first := start(t, d.Root, counting(log, out))
		time.Sleep(time.Minute)
		copyState(t, d.Root, filepath.Join(d.Root, "copy"))
		second := start(t, filepath.Join(d.Root, "copy"), counting(log, out))
		for range 100 {
			time.Sleep(300 * time.Millisecond)
			log.Append("a", event{0, 0, 1})
		}
		log.End()
		errs := []error{first.Wait(t.Context()), second.Wait(t.Context())}
		if errs[0] != nil && errs[1] != nil || !errors.Is(errors.Join(errs...), flow.ErrRefused) {
			t.Errorf("they ended with %v", errs)
		}
		mustHave(t, out.Values(), countsUpTo(101)...)
	})
}

func TestOutputThatIsRefusedStopsTheJobAndWaits(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", events(0, 3, 1)...).End(), new(fake.Destination[string])
		out.Intercept(func(context.Context, func() error) error { return fmt.Errorf("%w: no such table", flow.ErrRefused) })
		_, err := run(d.Root, counting(log, out))
		mustSay(t, err, `stage "out": cannot commit to memory`, "no such table")
		if pending := stored(t, d.Root, "out"); len(pending) != 3 {
			t.Errorf("the checkpoint has %q", pending)
		}
		out.Intercept(nil)
		mustRun(t, d.Root, counting(log, out))
		mustHave(t, out.Values(), countsUpTo(3)...)
	})
}

func TestAFlowThatIsNotDurableCommitsAtOnceAndInGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, out, commits := flow.New("job", qos.Linear(1)), new(fake.Destination[event]), 0
		out.Intercept(func(_ context.Context, commit func() error) error {
			commits++
			time.Sleep(time.Second)
			return commit()
		})
		all := events(0, 10_000, 1)
		flow.CommitTo(flow.FromSlice(f, "in", all), "out", out.Open)
		if r := mustRun(t, "unused", f); commits > 2 || r.Delivered != 10_000 || !slices.Equal(out.Values(), all) {
			t.Errorf("%d commits of %d values:\n%v", commits, len(out.Values()), r)
		}
	})
}

func TestASinkThatCommitsAtOnceHoldsUpCheckpointsAndLosesNothing(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", event{0, 0, 1}), new(fake.Destination[string])
		f := durableFlow()
		flow.CommitTo(totals(flow.FromLog(f, "in", log.Open), "totals"), "out", out.Open, flow.AtOnce())
		job := start(t, d.Root, f)
		synctest.Wait()
		mustHave(t, out.Values(), "0=1")
		time.Sleep(time.Minute)
		out.Intercept(func(context.Context, func() error) error { return errors.New("down") })
		log.Append("a", event{0, 0, 1})
		time.Sleep(time.Minute)
		if status := job.Report().Checkpoint; status.Number != 1 || !strings.Contains(status.Err, "down") {
			t.Errorf("%+v", status)
		}
		kill(job)
		out.Intercept(nil)
		log.End()
		mustRun(t, d.Root, f)
		mustHave(t, out.Values(), "0=1", "0=2")
	})
}
