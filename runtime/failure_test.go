package runtime_test

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestAFailureCostsOnlyItsMessage(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return errChosen },
		"panic":  func() error { panic("chosen") },
		"goexit": func() error { goruntime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFlow("f", flow.Defaults(flow.OnError(flow.Skip)))
			mapped := flow.Map(flow.FromSlice(f, "in", upTo(3000)), "map", func(_ context.Context, v int) (int, error) {
				if v == 2000 { // by now, in the middle of a long train
					return 0, fail()
				}
				return v, nil
			})
			got := new(collected[int])
			flow.Sink(mapped, "out", func(ctx context.Context, v int) error {
				if v == 2500 {
					return fail()
				}
				return got.add(ctx, v)
			})
			report := runFlow(t, f)
			want := slices.DeleteFunc(upTo(3000), func(v int) bool { return v == 2000 || v == 2500 })
			if !slices.Equal(got.all(), want) || report.Failed != 2 || report.Delivered != 2998 || report.OnTime != 2998 {
				t.Fatalf("got %d values\n%v", len(got.all()), report)
			}
			if report.Stages[1].LastError == "" {
				t.Error("the stage reports no last error")
			}
		})
	}
}

func TestStateAndQueueSurviveAThousandPanicsInARow(t *testing.T) {
	f := newFlow("f")
	keyed := flow.KeyBy(flow.FromSlice(f, "in", upTo(1020)), func(int) string { return "key" })
	got := collect(flow.Process(keyed, "count", func(_ context.Context, _ string, count *int, v int, emit func(int)) error {
		if v >= 10 && v < 1010 {
			panic("chosen")
		}
		*count++
		emit(*count - 1)
		return nil
	}, flow.OnError(flow.Skip)), "out")
	if report := runFlow(t, f); report.Failed != 1000 || !slices.Equal(got.all(), upTo(20)) {
		t.Fatalf("got %v\n%v", got.all(), report)
	}
}

func TestAPanicInAKeyFunctionBelongsToTheKeyedStage(t *testing.T) {
	f := newFlow("f")
	keyed := flow.KeyBy(flow.FromSlice(f, "in", upTo(10)), func(v int) int { return 10 / v })
	collect(flow.Process(keyed, "keyed", func(_ context.Context, _ int, _ *int, v int, emit func(int)) error {
		emit(v)
		return nil
	}, flow.Parallel(3), flow.OnError(flow.Skip)), "out")
	if report := runFlow(t, f); report.Stages[1].Failed != 1 || report.Delivered != 9 {
		t.Fatal(report)
	}
}

func TestAFailureEndsOnlyItsOwnJob(t *testing.T) {
	failing, sound := newFlow("failing"), newFlow("sound")
	flow.Sink(flow.FromSeq(failing, "in", endless), "out", func(_ context.Context, v int) error {
		if v == 100 {
			panic(errChosen)
		}
		return nil
	})
	flow.Sink(flow.FromSlice(sound, "in", upTo(50_000)), "out", discard)

	report, err := runtime.Run(t.Context(), []*flow.Flow{failing, sound})
	if !errors.Is(err, errChosen) || !strings.HasPrefix(err.Error(), `flow "failing": stage "out": panic: chosen to fail`) ||
		!strings.Contains(err.Error(), "failure_test.go") {
		t.Errorf("the error lacks the stage, the cause or the stack: %v", err)
	}
	checkAccounts(t, report.Flows[0])
	if f := report.Flows[0]; f.Delivered != 100 || f.Failed != 1 || f.Emitted != 101+f.Dropped || f.Err == "" {
		t.Error(f)
	}
	if report.Flows[1].Delivered != 50_000 {
		t.Error(report)
	}
}

func TestASourceThatFailsLosesNothingThatItEmitted(t *testing.T) {
	f := newFlow("f", flow.Defaults(flow.OnError(flow.Skip)))
	got := collect(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
		for v := range 500 {
			_ = e.Emit(ctx, v)
		}
		return errChosen
	}), "out")
	if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); !errors.Is(err, errChosen) || !slices.Equal(got.all(), upTo(500)) {
		t.Fatalf("got %d values, and error %v", len(got.all()), err)
	}
}

func TestASourceCanBeRetriedOrSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, attempts := newFlow("f"), 0
		got := collect(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			_ = e.Emit(ctx, attempts)
			attempts++
			return errChosen
		}, flow.Retry(2, time.Second), flow.OnError(flow.Skip)), "out")
		if report := runFlow(t, f); !slices.Equal(got.all(), upTo(3)) || report.Stages[0].LastError != errChosen.Error() {
			t.Fatal(got.all(), report)
		}
	})
}

func TestRetryKeepsOrderAndHoldsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retried, other := newFlow("retried"), newFlow("other")
		attempts := map[int]int{}
		got := collect(flow.Map(flow.FromSlice(retried, "in", upTo(5)), "flaky", func(_ context.Context, v int) (int, error) {
			if attempts[v]++; v == 3 || (v%2 == 0 && attempts[v] <= 2) {
				return 0, errChosen
			}
			return v, nil
		}, flow.Server("db"), flow.Retry(2, time.Second), flow.OnError(flow.Skip)), "out")
		flow.Sink(paced(other, "in", 20, 300*time.Millisecond), "out", discard, flow.Server("db"))

		report, err := runtime.Run(t.Context(), []*flow.Flow{retried, other}, runtime.WithServer("db", 1))
		if err != nil || !slices.Equal(got.all(), []int{0, 1, 2, 4}) || attempts[3] != 3 {
			t.Fatalf("got %v after attempts %v, and error %v", got.all(), attempts, err)
		}
		if report.Flows[0].Max != 8*time.Second || report.Flows[1].Max != 0 {
			t.Fatal(report)
		}
	})
}

func TestTimeoutBoundsEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFlow("f"), time.Now()
		flow.Sink(flow.FromSlice(f, "in", upTo(1)), "out", func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		}, flow.Timeout(time.Second), flow.Retry(2, 0))
		_, err := runtime.Run(t.Context(), []*flow.Flow{f})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 3*time.Second {
			t.Fatalf("error %v after %v", err, time.Since(began))
		}
	})
}

func TestAKeyFunctionThatEndsItsSourcesGoroutineFailsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		keyed := flow.KeyBy(flow.FromSlice(f, "in", upTo(10)), func(int) int { goruntime.Goexit(); return 0 })
		collect(flow.Process(keyed, "keyed", func(context.Context, int, *int, int, func(int)) error { return nil }, flow.Parallel(2)), "out")
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), "ended its goroutine") {
			t.Fatal(err)
		}
	})
}
