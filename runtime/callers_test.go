package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// callers make Poisson calls, and give up after their patience.
type callers struct {
	perSecond        float64
	patience, length time.Duration
	made, answered   atomic.Int64
}

func (c *callers) run(seed uint64, call func(ctx context.Context, i int) error) {
	var calls sync.WaitGroup
	random, end := rand.New(rand.NewPCG(seed, 0)), time.Now().Add(c.length)
	for i := 0; time.Now().Before(end); i++ {
		c.made.Add(1)
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), c.patience)
			defer cancel()
			if call(ctx, i) == nil {
				c.answered.Add(1)
			}
		})
		time.Sleep(time.Duration(random.ExpFloat64() / c.perSecond * float64(time.Second)))
	}
	calls.Wait()
}

func (c *callers) inTime() float64 { return float64(c.answered.Load()) / float64(c.made.Load()) }

// backend takes so long whether or not anyone still waits.
func backend(service func(i int) time.Duration, opts ...flow.Option) func(flow.Stream[int]) flow.Stream[int] {
	return func(in flow.Stream[int]) flow.Stream[int] {
		return flow.Map(in, "backend", func(_ context.Context, i int) (int, error) { time.Sleep(service(i)); return i, nil }, opts...)
	}
}

func steady(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

func exponential(mean time.Duration) func(int) time.Duration {
	return func(i int) time.Duration {
		return time.Duration(rand.New(rand.NewPCG(uint64(i), 7)).ExpFloat64() * float64(mean))
	}
}

func droppedBy(f runtime.FlowReport, reason string) (n int64) {
	for _, s := range f.Stages {
		n += s.DroppedBy[reason]
	}
	return n
}

func drained(t *testing.T, job *runtime.Job) runtime.FlowReport {
	t.Helper()
	if err := job.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	checkAccounts(t, job.Report())
	return job.Report()
}

func TestAnOverloadedBackendAnswersAtItsCapacity(t *testing.T) {
	const ms, capacity, length = time.Millisecond, 400, 5 * time.Second
	for name, c := range map[string]struct {
		service func(int) time.Duration
		options []flow.Option
	}{
		"steady":        {steady(10 * ms), nil},
		"a short queue": {steady(10 * ms), []flow.Option{flow.Queue(8)}},
		"exponential":   {exponential(10 * ms), []flow.Option{flow.Unordered()}},
	} {
		for _, load := range []float64{1.5, 3, 10}[:race.Choose(3, 1)] {
			t.Run(fmt.Sprint(name, " at ", load), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := flow.New("api", qos.Deadline(100*ms, 1), flow.CallerContext(), flow.DropExpired())
					service := flow.NewService(f, "calls", backend(c.service, append(c.options, flow.Server("db"), flow.Parallel(4))...))
					job := deployFlow(t, startNode(t, runtime.WithServer("db", 4)), f)
					all := &callers{perSecond: load * capacity, patience: 100 * ms, length: length}
					all.run(1, func(ctx context.Context, i int) error { _, err := service.Call(ctx, i); return err })
					report, answered := drained(t, job), all.answered.Load()
					t.Logf("%.1f%% of capacity", float64(answered)/capacity/length.Seconds()*100)
					if float64(answered) < 0.95*capacity*length.Seconds() || report.Delivered+report.Dropped != all.made.Load() {
						t.Errorf("%d of %d were answered:\n%v", answered, all.made.Load(), report)
					}
				})
			})
		}
	}
}

func TestCallersWhoNeverFindRoomAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("api")
		service := flow.NewService(f, "calls", backend(steady(10*time.Millisecond), flow.Server("core"), flow.Queue(4)))
		job := deployFlow(t, startNode(t, oneCore), f)
		all := &callers{perSecond: 300, patience: 100 * time.Millisecond, length: 2 * time.Second}
		all.run(1, func(ctx context.Context, i int) error { _, err := service.Call(ctx, i); return err })
		if report := drained(t, job); report.Emitted != all.made.Load() || droppedBy(report, "abandoned") != report.Emitted-report.Delivered {
			t.Errorf("of %d calls:\n%v", all.made.Load(), report)
		}
	})
}

type userKey struct{}

func TestAStageHasItsCallersContextOnlyIfAsked(t *testing.T) {
	for _, asked := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFlow("api")
			if asked {
				f = newFlow("api", flow.CallerContext())
			}
			var calls, heeded, audited atomic.Int64
			deadline := time.Now().Add(time.Second)
			service := flow.NewService(f, "calls", func(in flow.Stream[int]) flow.Stream[int] {
				flow.Sink(in, "audit", func(ctx context.Context, _ int) error {
					if time.Sleep(time.Minute); ctx.Err() == nil {
						audited.Add(1)
					}
					return nil
				})
				return flow.Map(in, "slow", func(ctx context.Context, v int) (int, error) {
					calls.Add(1)
					if at, _ := ctx.Deadline(); at.Equal(deadline) && ctx.Value(userKey{}) == "ann" {
						heeded.Add(1)
					}
					select {
					case <-ctx.Done():
						return 0, ctx.Err()
					case <-time.After(time.Hour):
						return v, nil
					}
				}, flow.Retry(3, time.Millisecond))
			})
			job := deployFlow(t, startNode(t), f)
			ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), userKey{}, "ann"), deadline)
			time.AfterFunc(time.Millisecond, cancel)
			var all sync.WaitGroup
			for range 3 {
				all.Go(func() {
					if _, err := service.Call(ctx, 1); !errors.Is(err, context.Canceled) {
						t.Errorf("the call returned %v", err)
					}
				})
			}
			all.Wait()
			report, want := drained(t, job), [4]int64{3, 0, 3, 0}
			if asked {
				want = [4]int64{1, 1, 3, 3}
			}
			if got := [4]int64{calls.Load(), heeded.Load(), audited.Load(), droppedBy(report, "abandoned")}; got != want || report.Failed > 0 {
				t.Errorf("called, heeded, audited and abandoned are %v, and should be %v:\n%v", got, want, report)
			}
		})
	}
}

func TestWhatCannotBeInTimeIsDroppedBeforeItIsWorkedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		f := flow.New("feed", qos.Deadline(50*ms, 1), flow.DropExpired())
		first := flow.Map(paced(f, "in", 3000, 2*ms), "first", working(5*ms), flow.Server("core"))
		flow.Sink(first, "second", taking(20*ms), flow.Server("db"), flow.Parallel(8))
		report := runFlow(t, f, oneCore, runtime.WithServer("db", 8))
		if report.OnTime < 1150 || report.Late > 20 || report.Stages[2].Dropped > 20 || droppedBy(report, "expired") != report.Dropped {
			t.Errorf("there was room for 1,200:\n%v", report)
		}
	})
}

func TestExpiryEndsWhenTheBackendRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := flow.New("feed", qos.Deadline(50*time.Millisecond, 1), flow.DropExpired()), time.Now()
		var lastTwoSeconds atomic.Int64
		flow.Sink(paced(f, "in", 1000, 10*time.Millisecond), "out", func(_ context.Context, v int) error {
			if time.Since(began) < 3*time.Second {
				time.Sleep(time.Second)
			} else if time.Sleep(time.Millisecond); v >= 800 {
				lastTwoSeconds.Add(1)
			}
			return nil
		}, flow.Server("core"))
		if report := runFlow(t, f, oneCore); lastTwoSeconds.Load() != 200 {
			t.Errorf("%d of the last 200 were served:\n%v", lastTwoSeconds.Load(), report)
		}
	})
}
