package durable_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/flow"
)

func minutes(log *fake.Log[event], out *fake.Destination[string], opts ...flow.Option) *flow.Flow {
	f := durableFlow()
	timed := flow.EventTime(flow.FromLog(f, "in", log.Open, opts...), event.time, 0)
	flow.CommitTo(panes(timed, "minutes", flow.Tumbling(time.Minute)), "out", out.Open)
	return f
}

func TestADrainLeavesWindowsOpenAndOnlyTheEndFlushesThem(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", events(0, 90, 1)...), new(fake.Destination[string])
		job := start(t, d.Root, minutes(log, out))
		synctest.Wait()
		must(t, job.Drain(t.Context()))
		mustHave(t, out.Values(), "0@0=60")

		log.Append("a", events(90, 130, 1)...).End()
		mustRun(t, d.Root, minutes(log, out))
		mustHave(t, out.Values(), "0@0=60", "0@60=60", "0@120=10")

		if again := mustRun(t, d.Root, minutes(log, out)); again.Emitted != 0 {
			t.Errorf("%d values of a finished input were read again", again.Emitted)
		}
		// Even where the loss is accepted, no part of a window that has been flushed may follow the whole.
		log.Append("a", events(130, 190, 1)...)
		if grown := mustRun(t, d.Root, minutes(log, out, flow.AllowRestartLoss())); grown.Dropped != 50 {
			t.Errorf("%d values were late", grown.Dropped)
		}
		mustHave(t, out.Values(), "0@0=60", "0@60=60", "0@120=10", "0@180=10")
	})
}

func TestAnIdleJobWritesNothingAndCommitsNothing(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out, commits := fake.NewLog[event]().Append("a", events(0, 61, 1)...), new(fake.Destination[string]), atomic.Int64{}
		out.Intercept(func(_ context.Context, commit func() error) error { commits.Add(1); return commit() })
		job := start(t, d.Root, minutes(log, out))
		time.Sleep(10 * time.Second)
		log.Append("a", event{0, 62, 1}) // a checkpoint with no output
		time.Sleep(10 * time.Second)
		d.FaultAt(1, disktest.Fails)
		time.Sleep(time.Hour)
		if status := job.Report().Checkpoint; d.Faulted() || commits.Load() != 1 || status.Age < time.Hour || status.Records != 3 {
			t.Errorf("the disk was used: %v; there were %d commits; %+v", d.Faulted(), commits.Load(), status)
		}
	})
}

func TestTheIntervalFollowsTheKnee(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{time.Minute: time.Second, time.Second: 250 * time.Millisecond, time.Millisecond: 50 * time.Millisecond} {
		virtually(t, func(t *testing.T, d *disktest.Disk) {
			f, out := flow.New("job", qos.Deadline(deadline, 1), flow.Durable()), new(fake.Destination[event])
			flow.CommitTo(flow.FromLog(f, "in", fake.NewLog[event]().Append("a", event{}).Open), "out", out.Open)
			job := start(t, d.Root, f)
			time.Sleep(want - 1)
			if r := job.Report(); len(out.Values()) > 0 || r.Checkpoint.Pending != 1 || r.Delivered != 0 {
				t.Errorf("before the first checkpoint: %v %+v", r, r.Checkpoint)
			}
			time.Sleep(time.Minute)
			if r := job.Report(); r.Max != want || r.Delivered != 1 {
				t.Errorf("with a deadline of %v the delay until the commit is %v, not %v", deadline, r.Max, want)
			}
		})
	}
}

func TestAValueIsAcknowledgedOnceACheckpointHoldsIt(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		f, told := durableFlow(), make(chan string, 2)
		began := time.Now()
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[event]) error {
			for second := range int64(2) {
				done := func(err error) { told <- fmt.Sprint(second, " ", time.Since(began), " ", err) }
				if err := e.EmitAck(ctx, event{0, second, 1}, time.Time{}, done); err != nil {
					return err
				}
				time.Sleep(time.Duration(1-second) * 1200 * time.Millisecond)
			}
			<-ctx.Done()
			return nil
		})
		discard(panes(flow.EventTime(in, event.time, 0), "hours", flow.Tumbling(time.Hour)))
		job := start(t, d.Root, f)
		time.Sleep(1500 * time.Millisecond)
		kill(job)
		mustHave(t, []string{<-told, <-told}, "0 1s <nil>", "1 1.5s "+flow.ErrDropped.Error())
		if held := stored(t, d.Root, "hours"); len(held) != 1 || !strings.Contains(held[0], `"value":1}`) {
			t.Errorf("the checkpoint has %q", held)
		}
	})
}

func TestTimeGoesOnWhileAJobIsDown(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", event{1, 0, 1}), new(fake.Destination[string])
		build := func() *flow.Flow {
			f := durableFlow()
			in := flow.FromLog(f, "in", log.Open)
			alarms := flow.ProcessTimed(flow.KeyBy(in, event.key), "alarms", func(_ context.Context, s *flow.Slot[int, int], _ event, _ func(string)) error {
				if s.State++; s.State == 1 {
					s.WakeAt(s.Now().Add(time.Hour))
				}
				return nil
			}, func(_ context.Context, s *flow.Slot[int, int], emit func(string)) error {
				emit(fmt.Sprint("alarm ", s.Key))
				return nil
			})
			batches := flow.Map(flow.Batch(in, "batch", 10, time.Hour), "size", func(_ context.Context, b []event) (string, error) { return fmt.Sprint("batch ", len(b)), nil })
			flow.CommitTo(flow.Merge(totals(in, "totals", flow.StateTTL(time.Hour)), alarms, batches), "out", out.Open)
			return f
		}
		job := start(t, d.Root, build())
		time.Sleep(30 * time.Minute)
		log.Append("a", event{2, 0, 1})
		time.Sleep(time.Minute)
		kill(job)
		time.Sleep(40 * time.Minute)
		start(t, d.Root, build())
		time.Sleep(time.Minute)
		mustHave(t, out.Values(), "1=1", "2=1", "alarm 1", "batch 2")
		log.Append("a", event{1, 0, 1}, event{2, 0, 1})
		time.Sleep(20 * time.Minute)
		mustHave(t, out.Values()[4:], "1=1", "2=2", "alarm 2")
	})
}

func TestManyWindowsClosingAtOnceDoNotHoldUpCheckpoints(t *testing.T) {
	const keys = 20_000
	for name, closing := range map[string]func(flow.Stream[event]) flow.Stream[string]{
		"windows": func(in flow.Stream[event]) flow.Stream[string] { return panes(in, "held", flow.Tumbling(24*time.Hour)) },
		"timers":  func(in flow.Stream[event]) flow.Stream[string] { return timedTotals(in, "held", 86400) },
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, d *disktest.Disk) {
				out, all := new(fake.Destination[string]), events(0, keys, keys)
				build := func() *flow.Flow {
					f := durableFlow()
					slowly := flow.Filter(closing(flow.EventTime(flow.FromSlice(f, "in", all), event.time, 0)), "slowly", func(string) bool {
						time.Sleep(time.Millisecond)
						return true
					})
					flow.CommitTo(slowly, "out", out.Open)
					return f
				}
				job := start(t, d.Root, build())
				time.Sleep(keys / 2 * time.Millisecond)
				if kill(job); len(out.Values()) < keys/4 || len(stored(t, d.Root, "held")) < keys/4 {
					t.Errorf("half way through, %d were committed and %d held", len(out.Values()), len(stored(t, d.Root, "held")))
				}
				mustRun(t, d.Root, build())
				if got := slices.Sorted(slices.Values(out.Values())); len(got) != keys || len(slices.Compact(got)) != keys {
					t.Errorf("%d were committed in all", len(got))
				}
			})
		})
	}
}

func TestAStageThatHoldsUpACheckpointIsNamed(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		f, release := durableFlow(), make(chan struct{})
		flow.Sink(totals(flow.FromSlice(f, "in", events(0, 5000, 3)), "totals"), "stuck", func(context.Context, string) error { <-release; return nil })
		job := start(t, d.Root, f)
		time.Sleep(time.Minute)
		if status := job.Report().Checkpoint; status.WaitingFor != "stuck" || status.Number != 0 {
			t.Errorf("%+v", status)
		}
		close(release)
		must(t, job.Wait(t.Context()))
	})
}

// TestTheStoreStaysSmallAndWholeAsKeysChurn reads all of every checkpoint, so a segment that went too soon would be missed.
func TestTheStoreStaysSmallAndWholeAsKeysChurn(t *testing.T) {
	const keys = 2000
	for _, changing := range []int{20, 300, keys}[:race.Choose(3, 1)] {
		virtually(t, func(t *testing.T, d *disktest.Disk) {
			log, random := fake.NewLog[event]().Append("a", events(0, keys, keys)...), rand.New(rand.NewPCG(1, 2))
			build := func() *flow.Flow {
				f := durableFlow()
				discard(totals(flow.FromLog(f, "in", log.Open), "totals", flow.Parallel(1+random.IntN(3))))
				return f
			}
			job := start(t, d.Root, build())
			time.Sleep(1500 * time.Millisecond)
			whole, wrote := job.Report().Checkpoint.Stored, int64(0)
			const rounds = 60
			for round := range rounds {
				for range changing {
					log.Append("a", event{random.IntN(keys), 0, 0})
				}
				time.Sleep(1500 * time.Millisecond)
				status := job.Report().Checkpoint
				if wrote += status.Written; status.Stored > 3*whole || len(stored(t, d.Root, "totals")) != keys {
					t.Fatalf("with %d changing, a state of %d bytes has %+v", changing, whole, status)
				}
				if round%17 == 16 {
					kill(job)
					job = start(t, d.Root, build())
				}
			}
			if changed := rounds * whole * int64(changing) / keys; wrote > 8*changed {
				t.Errorf("%d bytes were written for %d that changed", wrote, changed)
			}
		})
	}
}

func TestAFlowThatIsNotDurableLeavesTheDataDirectoryAlone(t *testing.T) {
	dir, f := t.TempDir(), flow.New("job", qos.Linear(1))
	discard(totals(flow.FromSlice(f, "in", events(0, 5, 1)), "totals"))
	for range 2 {
		if r := mustRun(t, dir, f); r.Emitted != 5 || r.Checkpoint != nil {
			t.Errorf("%+v", r)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("it has %v", entries)
	}
}

func TestWhatCannotBeDurableIsRefused(t *testing.T) {
	type secretive struct{ hidden int }
	for want, build := range map[string]func() *flow.Flow{
		"hidden": func() *flow.Flow {
			f := durableFlow()
			discard(flow.Window(flow.KeyBy(flow.FromSlice(f, "in", []event{{}}), event.key), "w", flow.Tumbling(1), func(s secretive, _ event) secretive { return secretive{s.hidden + 1} }))
			return f
		},
		"chan int": func() *flow.Flow {
			f := durableFlow()
			flow.CommitTo(flow.FromSlice(f, "in", []chan int{nil}), "out", new(fake.Destination[chan int]).Open)
			return f
		},
		"CheckpointEvery(0s)": func() *flow.Flow { return durableFlow(flow.CheckpointEvery(0)) },
		"zero DurableOption":  func() *flow.Flow { return durableFlow(flow.DurableOption{}) },
		"can never apply": func() *flow.Flow {
			f := durableFlow()
			discard(flow.Filter(flow.FromSlice(f, "in", []int{1}), "all", func(int) bool { return true }, flow.Migrate(strconv.Atoi)))
			return f
		},
	} {
		_, err := run(t.TempDir(), build())
		mustSay(t, err, want)
	}
	_, err := runtime.Run(t.Context(), []*flow.Flow{minutes(fake.NewLog[event](), new(fake.Destination[string]))})
	mustSay(t, err, "no data directory", "--data-dir")
}

func TestMetricsHaveTheCheckpointAndTheLag(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", events(0, 3, 1)...), new(fake.Destination[string])
		out.Intercept(func(context.Context, func() error) error { return errors.New("down") })
		node, err := runtime.Start(t.Context(), runtime.WithDataDir(d.Root))
		must(t, err)
		t.Cleanup(func() { _ = node.Shutdown(t.Context()) })
		handler, page := admin.New(t.Context(), node), httptest.NewRecorder()
		_, err = node.Deploy(t.Context(), counting(log, out))
		must(t, err)
		time.Sleep(time.Minute)
		handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for _, want := range []string{
			`checkpoint_age_seconds{flow="job"} 59`, `checkpoint_failing{flow="job"} 1`, `checkpoint_pending{flow="job"} 3`, `partition_lag{flow="job",partition="a",stage="in"} 0`,
		} {
			if !strings.Contains(page.Body.String(), "\nactord_"+want+"\n") {
				t.Errorf("no %s", want)
			}
		}
	})
}
