package durable_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// meddler is a committer that has some of its methods replaced.
type meddler[T any] struct {
	flow.Committer[T]
	marker func() error // fails Marker, unless it is nil or returns nil
	commit func(flow.Commit[T], func(flow.Commit[T]) error) error
}

func (m meddler[T]) Marker(ctx context.Context) (flow.Marker, error) {
	if m.marker != nil {
		if err := m.marker(); err != nil {
			return flow.Marker{}, err
		}
	}
	return m.Committer.Marker(ctx)
}

func (m meddler[T]) Commit(ctx context.Context, c flow.Commit[T]) error {
	if m.commit == nil {
		return m.Committer.Commit(ctx, c)
	}
	return m.commit(c, func(c flow.Commit[T]) error { return m.Committer.Commit(ctx, c) })
}

func (m meddler[T]) over(d *fake.Destination[T]) func(flow.Site) flow.Committer[T] {
	return func(site flow.Site) flow.Committer[T] { return meddler[T]{d.Open(site), m.marker, m.commit} }
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func troubles(job *runtime.Job) string { return strings.Join(job.Report().Troubles, "\n") }

func TestTheResultsOfOneMessageWaitInBoundedMemory(t *testing.T) {
	const values, size = 4000, 64 << 10 // 250 MiB, which would be held both as values and encoded
	var most, largest, next atomic.Int64
	f, before := durableFlow(), liveHeap()
	rows := flow.FlatMap(flow.FromSlice(f, "in", []int{0}), "rows", func(_ context.Context, _ int, emit func(string)) error {
		for i := range values {
			emit(fmt.Sprintf("%08d", i) + strings.Repeat("x", size))
			if i%1000 == 999 {
				most.Store(max(most.Load(), int64(1e6*(liveHeap()-before))))
			}
		}
		return nil
	})
	flow.CommitTo(rows, "out", meddler[string]{commit: func(c flow.Commit[string], commit func(flow.Commit[string]) error) error {
		largest.Store(max(largest.Load(), int64(len(c.Values))))
		for _, row := range c.Values {
			if want := fmt.Sprintf("%08d", next.Add(1)-1); row[:8] != want {
				return fmt.Errorf("%w: got %s in place of %s", flow.ErrRefused, row[:8], want)
			}
		}
		c.Values = nil
		return commit(c)
	}}.over(new(fake.Destination[string])), flow.Queue(16))
	report := mustRun(t, t.TempDir(), f)
	t.Logf("the heap grew by %d MiB", most.Load()>>20)
	if most.Load() > 160<<20 || largest.Load()*size > 9<<20 || next.Load() != values || report.Delivered != values {
		t.Errorf("the heap grew by %d MiB; %d values were committed, up to %d at once, and %d reported",
			most.Load()>>20, next.Load(), largest.Load(), report.Delivered)
	}
}

func TestPartsThatAreAlikeAreEachCommittedOnceAcrossKills(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const values = 40 // five parts
		row, out := strings.Repeat("x", 1<<20), new(fake.Destination[string])
		f := durableFlow()
		flow.CommitTo(flow.FlatMap(flow.FromSlice(f, "in", []int{0}), "rows", func(_ context.Context, _ int, emit func(string)) error {
			for range values {
				emit(row)
			}
			return nil
		}), "out", out.Open)
		out.Intercept(func(ctx context.Context, commit func() error) error {
			err := commit()
			<-ctx.Done() // the reply is lost
			return errors.Join(err, ctx.Err())
		})
		for parts := 1; parts <= 3; parts++ {
			job := start(t, d.Root, f)
			time.Sleep(time.Minute)
			kill(job)
			if got := len(out.Values()); got != 8*parts {
				t.Fatalf("after %d runs there are %d values", parts, got)
			}
		}
		out.Intercept(nil)
		mustRun(t, d.Root, f)
		if len(out.Values()) != values {
			t.Errorf("%d values were committed", len(out.Values()))
		}
		for name := range d.Files(checkpoint.Dir(d.Root, "job")) {
			if strings.Contains(name, ".part") || strings.Contains(name, ".output") {
				t.Errorf("%s is left", name)
			}
		}
	})
}

func TestASinkThatIsDownForAnHourStopsNoOtherAndKeepsFewFiles(t *testing.T) {
	for _, fromTheStart := range []bool{false, true} {
		virtually(t, func(t *testing.T, d *disktest.Disk) {
			const seconds = 3600
			var down atomic.Bool
			outage := func() error {
				if down.Load() {
					return errors.New("connection refused")
				}
				return nil
			}
			log, bulk, alerts := fake.NewLog[int]().Append("a"), new(fake.Destination[int]), new(fake.Destination[int])
			f := durableFlow(flow.CheckpointEvery(2 * time.Second))
			in := flow.FromLog(f, "in", log.Open)
			flow.CommitTo(in, "alerts", alerts.Open)
			flow.CommitTo(in, "bulk", meddler[int]{marker: outage, commit: func(c flow.Commit[int], commit func(flow.Commit[int]) error) error {
				if err := outage(); err != nil {
					return err
				}
				return commit(c)
			}}.over(bulk))

			down.Store(fromTheStart)
			job := start(t, d.Root, f)
			synctest.Wait()
			down.Store(true)
			values := seconds / 3
			if fromTheStart {
				values = 20
			}
			for i := range values {
				log.Append("a", i)
				time.Sleep(3 * time.Second)
			}
			files := d.Files(checkpoint.Dir(d.Root, "job"))
			outputs := strings.Count(files["manifest"], `"tables":[`) - strings.Count(files["manifest"], `"tables":[{`)
			if len(alerts.Values()) != values || outputs == 0 || outputs > 16 {
				t.Errorf("%d alerts of %d came, and the manifest lists %d outputs", len(alerts.Values()), values, outputs)
			}
			if got := troubles(job); !strings.Contains(got, `stage "bulk"`) || !strings.Contains(got, "connection refused") {
				t.Errorf("the troubles are %q", got)
			}

			down.Store(false)
			time.Sleep(time.Minute)
			if !slices.Equal(bulk.Values(), upTo(values)) || troubles(job) != "" || job.Report().Delivered != int64(2*values) {
				t.Errorf("%d values of %d were committed:\n%v", len(bulk.Values()), values, job.Report())
			}
		})
	}
}

func TestACommitStaysTheSameWhileABacklogIsMergedAndKilled(t *testing.T) {
	for seed := range uint64(10) {
		virtually(t, func(t *testing.T, d *disktest.Disk) {
			const values = 150
			script, faults := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			log, out := fake.NewLog[int]().Append("a"), new(fake.Destination[int])
			tried := map[flow.Marker]string{} // by the marker before
			f := durableFlow()
			flow.CommitTo(flow.FromLog(f, "in", log.Open), "out", meddler[int]{commit: func(c flow.Commit[int], commit func(flow.Commit[int]) error) error {
				content := fmt.Sprint(c.Values, c.Marker, c.At.UnixNano())
				if before, ok := tried[c.After]; ok && before != content {
					t.Errorf("seed %d: a commit was %s, and is now %s", seed, before, content)
				}
				tried[c.After] = content
				switch faults.IntN(8) {
				case 0:
					return commit(c)
				case 1:
					return errors.Join(commit(c), errors.New("the reply was lost"))
				}
				return errors.New("down")
			}}.over(out))
			job := start(t, d.Root, f)
			for i := range values {
				log.Append("a", i)
				time.Sleep(time.Duration(script.IntN(2000)) * time.Millisecond)
				if script.IntN(25) == 0 {
					kill(job)
					job = start(t, d.Root, f)
				}
			}
			log.End()
			must(t, job.Wait(t.Context()))
			if !slices.Equal(out.Values(), upTo(values)) {
				t.Errorf("seed %d: %v", seed, out.Values())
			}
		})
	}
}

func TestASinkAtItsLimitHoldsTheSourcesBackAndSaysSo(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		log, out := fake.NewLog[string]().Append("a"), new(fake.Destination[string])
		out.Intercept(func(context.Context, func() error) error { return errors.New("down") })
		f := durableFlow()
		in := flow.FromLog(f, "in", log.Open)
		discard(in)
		flow.CommitTo(in, "out", out.Open, flow.MaxPending(10_000))
		job := start(t, d.Root, f)
		for range 30 {
			log.Append("a", strings.Repeat("x", 1000))
			time.Sleep(time.Second)
		}
		if emitted := job.Report().Emitted; emitted != 10 || !strings.Contains(troubles(job), "flow.MaxPending") {
			t.Errorf("%d were emitted, and the troubles are %q", emitted, troubles(job))
		}
		out.Intercept(nil)
		log.End()
		must(t, job.Wait(t.Context()))
		if len(out.Values()) != 30 {
			t.Errorf("%d were committed", len(out.Values()))
		}
	})
}

func TestASinkThatIsNotDurableTakesBoundedBytes(t *testing.T) {
	type row struct{ Pages [][]byte }
	synctest.Test(t, func(t *testing.T) {
		f, out, back := flow.New("job", qos.Linear(1)), new(fake.Destination[*row]), make(chan struct{})
		out.Intercept(func(_ context.Context, commit func() error) error { <-back; return commit() })
		rows := slices.Repeat([]*row{{[][]byte{make([]byte, 1<<20)}}}, 500)
		flow.CommitTo(flow.FromSlice(f, "in", rows, flow.Queue(1)), "out", out.Open)
		job := start(t, "unused", f)
		time.Sleep(time.Minute)
		if emitted := job.Report().Emitted; emitted < 64 || emitted > 70 {
			t.Errorf("%d MiB were emitted", emitted)
		}
		close(back)
		must(t, job.Wait(t.Context()))
		if len(out.Values()) != len(rows) {
			t.Errorf("%d were committed", len(out.Values()))
		}
	})
}

func TestAcknowledgementsAreBoundedWhileNoCheckpointCanBeTaken(t *testing.T) {
	virtually(t, func(t *testing.T, d *disktest.Disk) {
		const limit, values = 1 << 18, 1<<18 + 1000
		var emitted, acknowledged atomic.Int64
		f, out, back := durableFlow(flow.CheckpointEvery(24*time.Hour)), new(fake.Destination[int]), make(chan struct{})
		out.Intercept(func(_ context.Context, commit func() error) error { <-back; return commit() })
		flow.CommitTo(flow.FromSlice(f, "one", []int{1}), "holds checkpoints up", out.Open, flow.AtOnce())
		discard(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			time.Sleep(time.Second)
			for range values {
				if err := e.EmitAck(ctx, 0, time.Time{}, func(error) { acknowledged.Add(1) }); err != nil {
					return err
				}
				emitted.Add(1)
			}
			return nil
		}))
		job := start(t, d.Root, f)
		time.Sleep(time.Minute)
		if emitted.Load() != limit || acknowledged.Load() != 0 {
			t.Errorf("%d were emitted, and %d acknowledged", emitted.Load(), acknowledged.Load())
		}
		close(back)
		time.Sleep(time.Minute) // which is enough only if a checkpoint is taken early
		if acknowledged.Load() != values {
			t.Errorf("%d were acknowledged", acknowledged.Load())
		}
		must(t, job.Wait(t.Context()))
	})
}

func TestABacklogInPartsOutlivesTheNodesThatWroteIt(t *testing.T) {
	atSite(t, 1, func(s *site) {
		const values, large = 90, 4 // each thirtieth has so many results of 3 MiB, which is more than one part
		log, out := fake.NewLog[int]().Append("a"), new(fake.Destination[string])
		var down atomic.Bool
		down.Store(true)
		trimming := meddler[string]{commit: func(c flow.Commit[string], commit func(flow.Commit[string]) error) error {
			if down.Load() {
				return errors.New("down")
			}
			var trimmed []string
			for _, row := range c.Values {
				trimmed = append(trimmed, row[:strings.IndexByte(row, ' ')])
			}
			c.Values = trimmed
			return commit(c)
		}}
		results := func(n int) int { return map[bool]int{true: large, false: 1}[n%30 == 10] }
		padding := strings.Repeat(" ", 3<<20)
		s.build = func(*member) *flow.Flow {
			f := spreadFlow(flow.CheckpointEvery(200 * time.Millisecond))
			flow.CommitTo(flow.FlatMap(flow.FromLog(f, "in", log.Open), "rows", func(_ context.Context, n int, emit func(string)) error {
				for i := range results(n) {
					emit(fmt.Sprint(n, ".", i) + padding[:1+(len(padding)-1)*(results(n)/large)])
				}
				return nil
			}), "out", trimming.over(out))
			return f
		}
		s.start("a", "b", "c")
		var want []string
		for n := range values {
			log.Append("a", n)
			for i := range results(n) {
				want = append(want, fmt.Sprint(n, ".", i))
			}
			time.Sleep(300 * time.Millisecond)
			if victim, ok := map[int]string{29: "a", 59: "b"}[n]; ok {
				s.kill(victim)
			}
		}
		if pending := s.members["c"].job.Report().Checkpoint.Pending; pending != int64(len(want)) {
			s.Errorf("%d values are pending, of %d", pending, len(want))
		}
		down.Store(false)
		log.End()
		s.finish()
		if !slices.Equal(out.Values(), want) {
			s.Errorf("%q", out.Values())
		}
	})
}
