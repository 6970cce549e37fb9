package durable_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/flow"
)

// keeping has a stage "kept" set each key's S by change, and emit it.
func keeping[S any](dir string, seconds int64, change func(*S), durably []flow.DurableOption, opts ...flow.Option) ([]string, error) {
	f, out := durableFlow(durably...), new(fake.Destination[string])
	texts := flow.Process(flow.KeyBy(flow.FromSlice(f, "in", events(0, seconds, 2)), event.key), "kept",
		func(_ context.Context, _ int, s *S, _ event, emit func(string)) error {
			change(s)
			emit(fmt.Sprintf("%+v", *s))
			return nil
		}, opts...)
	flow.CommitTo(texts, "out", out.Open, flow.NewDestination(fmt.Sprint(seconds)))
	_, err := run(dir, f)
	return out.Values(), err
}

type (
	first struct {
		Count int64
		Note  string
	}
	reshaped struct {
		Tags  []string
		Count int64
	}
	retyped struct{ Count string }
)

func startWithFirst(t *testing.T) *disktest.Disk {
	t.Helper()
	d := disktest.New(t, 1)
	_, err := keeping(d.Root, 4, func(s *first) { s.Count, s.Note = s.Count+1, "old" }, nil)
	must(t, err)
	return d
}

func TestFieldsMayBeAddedAndAreRemovedOnlyIfForgotten(t *testing.T) {
	d := startWithFirst(t)
	before := d.Files(checkpoint.Dir(d.Root, "job"))
	for _, forgotten := range []string{"", "kept.Count", "kept.No", "kep", "kept.Note.Inner", "other.Note"} {
		_, err := keeping(d.Root, 5, func(*reshaped) {}, []flow.DurableOption{flow.Forget(forgotten)})
		mustSay(t, err, `stage "kept"`, "the field Note has been removed or renamed", "flow.Migrate", `flow.Forget("kept.Note")`)
	}
	if !maps.Equal(before, d.Files(checkpoint.Dir(d.Root, "job"))) {
		t.Fatal("a refusal changed the checkpoint")
	}
	// One key at a time, so that the second has been through a checkpoint unchanged.
	for seconds := int64(5); seconds <= 6; seconds++ {
		got, err := keeping(d.Root, seconds, func(s *reshaped) { s.Count++ }, []flow.DurableOption{flow.Forget("kept.Note")}, flow.Parallel(int(seconds)))
		must(t, err)
		mustHave(t, got, "{Tags:[] Count:3}")
	}
	got, err := keeping(d.Root, 7, func(*first) {}, []flow.DurableOption{flow.Forget("kept")}) // which drops no more than it must
	must(t, err)
	mustHave(t, got, "{Count:3 Note:}")
}

func TestAChangedTypeIsRefusedUntilItIsMigratedOrForgotten(t *testing.T) {
	d, nothing := startWithFirst(t), func(*retyped) {}
	before := d.Files(checkpoint.Dir(d.Root, "job"))
	_, err := keeping(d.Root, 5, nothing, nil)
	mustSay(t, err, `stage "kept"`, "Count", "flow.Migrate", `flow.Forget("kept")`)
	_, err = keeping(d.Root, 5, nothing, nil, flow.Migrate(func(first) (retyped, error) { return retyped{}, errors.New("not today") }))
	mustSay(t, err, `stage "kept"`, "not today")
	_, err = keeping(d.Root, 5, nothing, nil, flow.Migrate(func(first) (retyped, error) { panic("boom") }))
	if mustSay(t, err, "boom"); !maps.Equal(before, d.Files(checkpoint.Dir(d.Root, "job"))) {
		t.Fatal("a refusal changed the checkpoint")
	}

	migrate := flow.Migrate(func(old first) (retyped, error) { return retyped{fmt.Sprint(old.Note, old.Count)}, nil })
	for seconds := int64(5); seconds <= 6; seconds++ { // the options may be left in
		got, err := keeping(d.Root, seconds, nothing, []flow.DurableOption{flow.Forget("kept")}, migrate)
		must(t, err)
		mustHave(t, got, "{Count:old2}")
	}
	got, err := keeping(d.Root, 7, func(*float64) {}, []flow.DurableOption{flow.Forget("kept")})
	must(t, err)
	mustHave(t, got, "0")
	mustHave(t, stored(t, d.Root, "kept"), `{"flow":"job","stage":"kept","table":"states","key":0,"value":0}`+"\n")
}

func TestStateThatWouldBeLostOrMisreadIsRefused(t *testing.T) {
	type shape = func(flow.Stream[event]) flow.Stream[string]
	windowed := func(name string, w flow.Windows) shape {
		return func(in flow.Stream[event]) flow.Stream[string] {
			return panes(flow.EventTime(in, event.time, 0), name, w)
		}
	}
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[event]().Append("a", events(0, 10, 1)...), new(fake.Destination[string])
		build := func(middle shape, opts ...flow.DurableOption) *flow.Flow {
			f := durableFlow(opts...)
			flow.CommitTo(middle(flow.FromLog(f, "in", log.Open)), "out", out.Open)
			return f
		}
		job := start(t, d.Root, build(windowed("w", flow.Tumbling(time.Minute))))
		synctest.Wait()
		must(t, job.Drain(t.Context()))
		log.Append("a", event{0, 10, 1}).End()
		for want, middle := range map[string]shape{
			"Tumbling(1m0s) in event time, and is now a Window of Tumbling(1h0m0s)": windowed("w", flow.Tumbling(time.Hour)),
			"no stage of that name": windowed("renamed", flow.Tumbling(time.Minute)),
			"is now a Process":      func(in flow.Stream[event]) flow.Stream[string] { return totals(in, "w") },
			"in arrival time":       func(in flow.Stream[event]) flow.Stream[string] { return panes(in, "w", flow.Tumbling(time.Minute)) },
			"the type of its keys": func(in flow.Stream[event]) flow.Stream[string] {
				byText := flow.KeyBy(flow.EventTime(in, event.time, 0), func(event) string { return "" })
				return flow.Map(flow.Window(byText, "w", flow.Tumbling(time.Minute), sum), "text", func(context.Context, flow.Pane[string, int64]) (string, error) { return "", nil })
			},
		} {
			_, err := run(d.Root, build(middle))
			mustSay(t, err, want, `flow.Forget("w")`)
		}

		// New stages, above and beside it, are no matter.
		mustRun(t, d.Root, build(func(in flow.Stream[event]) flow.Stream[string] {
			return flow.Merge(panes(parsed(in, "parse"), "w", flow.Tumbling(time.Minute), flow.Parallel(2)), totals(in, "new"))
		}))
		mustHave(t, out.Values(), "0@0=11", "0=1")
	})
}

func TestASliceThatHasShrunkIsAnError(t *testing.T) {
	_, err := keeping(startWithFirst(t).Root, 3, func(*first) {}, nil)
	mustSay(t, err, "emitted 4 values", "only 3")
}

func TestOutputThatIsPendingFollowsAChangeOfType(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		before, after := new(fake.Destination[int]), new(fake.Destination[string])
		refuse := func(context.Context, func() error) error { time.Sleep(time.Minute); return flow.ErrRefused }
		before.Intercept(refuse)
		f := durableFlow()
		flow.CommitTo(flow.FromSlice(f, "in", []int{1, 2}), "out", before.Open)
		_, err := run(d.Root, f)
		mustSay(t, err, "refused")

		f = durableFlow()
		flow.CommitTo(flow.FromSlice(f, "in", []string{"", "", "three"}), "out", after.Open, flow.Migrate(func(n int) (string, error) { return fmt.Sprint(n), nil }))
		after.Intercept(refuse)
		_, err = run(d.Root, f)
		mustSay(t, err, "refused")
		after.Intercept(nil)
		if mustRun(t, d.Root, f); !slices.Equal(after.Values(), []string{"1", "2", "three"}) {
			t.Errorf("%q", after.Values())
		}
	})
}

func TestABatchThatIsRestoredKeepsToANewSize(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[int]().Append("a", 1, 2, 3, 4, 5), new(fake.Destination[[]int])
		build := func(size int) *flow.Flow {
			f := durableFlow()
			flow.CommitTo(flow.Batch(flow.FromLog(f, "in", log.Open), "batch", size, time.Hour), "out", out.Open)
			return f
		}
		job := start(t, d.Root, build(10))
		synctest.Wait()
		must(t, job.Drain(t.Context()))
		log.End()
		if mustRun(t, d.Root, build(2)); fmt.Sprint(out.Values()) != "[[1 2] [3 4] [5]]" {
			t.Errorf("%v", out.Values())
		}
	})
}
