// Package durable_test stops durable flows in every way, and checks what they have when they go on.
package durable_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override these
	_ = flag.Set("rapid.checks", race.Choose("100", "20"))
	goleak.VerifyTestMain(m)
}

// event is a value with a key and a time.
type event struct {
	Key    int
	Second int64
	Amount int64
}

func (e event) key() int        { return e.Key }
func (e event) time() time.Time { return time.Unix(e.Second, 0) }

func sum(total int64, e event) int64 { return total + e.Amount }

// events returns one for each second from first up to end, for so many keys in turn.
func events(first, end int64, keys int) (all []event) {
	for second := first; second < end; second++ {
		all = append(all, event{int(second) % keys, second, 1})
	}
	return all
}

func durableFlow(opts ...flow.DurableOption) *flow.Flow {
	return flow.New("job", qos.Linear(1), flow.Durable(opts...))
}

// totals emits "key=total" for each event.
func totals(in flow.Stream[event], name string, opts ...flow.Option) flow.Stream[string] {
	return flow.Process(flow.KeyBy(in, event.key), name, func(_ context.Context, key int, total *int64, e event, emit func(string)) error {
		*total += e.Amount
		emit(fmt.Sprint(key, "=", *total))
		return nil
	}, opts...)
}

// panes emits "key@start=total" for each window.
func panes(timed flow.Stream[event], name string, w flow.Windows, opts ...flow.Option) flow.Stream[string] {
	return flow.Map(flow.Window(flow.KeyBy(timed, event.key), name, w, sum, opts...), name+".text",
		func(_ context.Context, p flow.Pane[int, int64]) (string, error) {
			return fmt.Sprint(p.Key, "@", p.Start.Unix(), "=", p.Value), nil
		})
}

func discard[T any](in flow.Stream[T]) {
	flow.Sink(in, "discard", func(context.Context, T) error { return nil })
}

// fataler is what testing.TB and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func mustSay(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error should say %q, and is: %v", part, err)
		}
	}
}

// mustHave compares in any order.
func mustHave(t fataler, got []string, want ...string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	if i < max(len(got), len(want)) {
		t.Fatalf("got %d values, and want %d; they part at %q and %q", len(got), len(want), got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
	}
}

// run runs a flow to its end.
func run(dir string, f *flow.Flow) (runtime.FlowReport, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	report, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDataDir(dir))
	own, _ := report.Flow(f.Name())
	return own, err
}

func mustRun(t fataler, dir string, f *flow.Flow) runtime.FlowReport {
	t.Helper()
	report, err := run(dir, f)
	must(t, err)
	return report
}

// start deploys a flow on a node of its own, which is stopped at once when the test ends.
func start(tb testing.TB, dir string, f *flow.Flow) *runtime.Job {
	tb.Helper()
	node, err := runtime.Start(tb.Context(), runtime.WithDataDir(dir))
	must(tb, err)
	tb.Cleanup(func() { _ = node.Shutdown(tb.Context()) })
	job, err := node.Deploy(tb.Context(), f)
	must(tb, err)
	return job
}

func kill(job *runtime.Job) {
	job.Cancel()
	_ = job.Wait(context.Background())
}

// virtually runs a test in virtual time, on a disk in memory.
func virtually(t *testing.T, test func(t *testing.T, d *disktest.Disk)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, disktest.New(t, 1)) })
}

// stored returns the lines that print a stage's state, or with "" all of it.
func stored(t fataler, dir, stage string) []string {
	t.Helper()
	reader, err := checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: dir}, checkpoint.Dir("", "job"))
	must(t, err)
	defer reader.Close()
	var text strings.Builder
	must(t, reader.Print(&text, stage))
	return slices.Collect(strings.Lines(text.String()))
}

// written returns the lines of a file sink, in order.
func written(d *disktest.Disk, dir string) (lines []string) {
	files := d.Files(dir)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name[0] != '.' {
			lines = append(lines, strings.Split(strings.TrimSuffix(files[name], "\n"), "\n")...)
		}
	}
	return lines
}
