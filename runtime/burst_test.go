package runtime_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/history"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func sinkOnServerA(in flow.Stream[int], service time.Duration) {
	flow.Sink(in, "work", func(context.Context, int) error { time.Sleep(service); return nil }, flow.Server("a"))
}

// surging emits 10 a second, but for the given rate from second 70 to 75.
func surging(rate int, stamped bool, length time.Duration) *flow.Flow {
	f := flow.New("surging", qos.Deadline(2*time.Second, 1))
	sinkOnServerA(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
		start := time.Now()
		for at := time.Millisecond; at < length && err == nil; {
			time.Sleep(time.Until(start.Add(at)))
			if stamped {
				err = e.EmitAt(ctx, 0, start.Add(at))
			} else {
				err = e.Emit(ctx, 0)
			}
			if at > 70*time.Second && at < 75*time.Second {
				at += time.Second / time.Duration(rate)
			} else {
				at += 100 * time.Millisecond
			}
		}
		return err
	}), 10*time.Millisecond)
	return f
}

func TestEndlessBulkFlowIsNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bulk := flow.New("bulk", qos.Linear(0.01), flow.Sheddable())
		sinkOnServerA(flow.FromSeq(bulk, "in", endless), 50*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
		defer cancel()
		report, _ := runtime.Run(ctx, []*flow.Flow{surging(80, true, 99*time.Second), bulk},
			runtime.WithServer("a", 1), runtime.WithBurstControl(burst.Config{}), runtime.WithDrainTimeout(time.Hour))
		if counts := report.Burst.Counts; counts[burst.Limit] != 0 || counts[burst.RideOut] != 1 {
			t.Errorf("the decisions are %+v, want one burst ridden out", report.Burst.Decisions)
		}
		if urgent, bulk := report.Flows[0], report.Flows[1]; urgent.OnTime != urgent.Emitted || bulk.Dropped > 0 {
			t.Error(report)
		}
	})
}

func TestBurstDecisionsAreLoggedAndShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		report, err := runtime.Run(t.Context(), []*flow.Flow{surging(200, true, 100*time.Second)}, runtime.WithServer("a", 1),
			runtime.WithBurstControl(burst.Config{}), runtime.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"limit surging to 90/s: backlog on a would break the 2 s deadline", "limit lifted"} {
			if !strings.Contains(log.String(), want) || !strings.Contains(report.String(), want) {
				t.Errorf("%q is not in both\n%s\nand\n%s", want, &log, report)
			}
		}
		if f := report.Burst.Flows[0]; f.Rate != 10 || !f.HasForecast || f.Limit != 0 || len(f.Ahead) != 20 {
			t.Errorf("the flow ends as %+v", f)
		}
	})
}

func TestBurstLimitDoesNotTeachTheHistory(t *testing.T) {
	for _, stamped := range []bool{true, false} {
		dir := t.TempDir()
		var first int64
		synctest.Test(t, func(t *testing.T) {
			first = time.Now().Unix()
			if _, err := runtime.Run(t.Context(), []*flow.Flow{surging(200, stamped, 100*time.Second)},
				runtime.WithServer("a", 1), runtime.WithBurstControl(burst.Config{}), runtime.WithDataDir(dir)); err != nil {
				t.Fatal(err)
			}
		})
		saved := map[int64]float64{}
		store, err := history.Open(dir, time.Second, func(r burstcontrol.Record) { saved[r.Slot-first] = r.Messages })
		if err != nil {
			t.Fatal(err)
		}
		if err := store.Close(); err != nil {
			t.Fatal(err)
		}
		for second, want := range map[int64]float64{60: 10, 73: 200, 77: 10, 95: 10} {
			if held := second == 73 || second == 77; held && !stamped {
				want = 0 // left out
			}
			if saved[second] != want {
				t.Errorf("stamped %v: second %d has %v, want %v", stamped, second, saved[second], want)
			}
		}
	}
}

func TestIdleSlotsAreRecordedAndWhatEndsThem(t *testing.T) {
	dir, want := t.TempDir(), []float64{3, 0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 0}
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("sparse", qos.Deadline(time.Second, 1))
		sinkOnServerA(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
			time.Sleep(1999 * time.Millisecond) // so that a slot ends before its messages are served
			for _, n := range want {
				for i := 0; i < int(n) && err == nil; i++ {
					err = e.Emit(ctx, i)
				}
				time.Sleep(time.Second)
			}
			return err
		}), 10*time.Millisecond)
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f},
			runtime.WithServer("a", 1), runtime.WithBurstControl(burst.Config{}), runtime.WithDataDir(dir)); err != nil {
			t.Fatal(err)
		}
	})
	var saved []float64
	store, err := history.Open(dir, time.Second, func(r burstcontrol.Record) { saved = append(saved, r.Messages) })
	if err != nil {
		t.Fatal(err)
	}
	if err := store.Close(); err != nil || !slices.Equal(saved, want) {
		t.Errorf("saved %v (%v), want %v", saved, err, want)
	}
}

func TestDrainingUnderALimitLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		values := make(chan int, 5000)
		for i := range cap(values) {
			values <- i
		}
		f := flow.New("queued", qos.Deadline(time.Second, 1))
		sinkOnServerA(flow.FromChan(f, "in", values), 10*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 20500*time.Millisecond)
		defer cancel()
		report, _ := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithServer("a", 1), runtime.WithPolicy(policies.FIFO()),
			runtime.WithBurstControl(burst.Config{}), runtime.WithDrainTimeout(time.Minute))
		if got := report.Flows[0]; report.Burst.Counts[burst.Limit] != 1 || len(values) == 0 || int(got.Delivered)+len(values) != cap(values) {
			t.Errorf("%d values are left after\n%s", len(values), report)
		}
	})
}

func TestBadBurstOptionsStopTheStart(t *testing.T) {
	control := runtime.WithBurstControl(burst.Config{})
	damaged, taken := t.TempDir(), t.TempDir()
	if err := os.WriteFile(filepath.Join(damaged, history.FileName), []byte("notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	first, err := runtime.Start(t.Context(), control, runtime.WithDataDir(taken))
	if err != nil {
		t.Fatal(err)
	}
	for want, option := range map[string]runtime.Option{
		"the slot is -1s":          runtime.WithBurstControl(burst.Config{Slot: -time.Second}),
		"has no name":              runtime.WithDataDir(""),
		"the file is damaged":      runtime.WithDataDir(damaged),
		"not a directory":          runtime.WithDataDir(filepath.Join(damaged, history.FileName)),
		"another node is using it": runtime.WithDataDir(taken),
	} {
		if _, err := runtime.Start(t.Context(), control, option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := first.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}
