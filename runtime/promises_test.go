package runtime_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestASourceThatHasClosedIsNotRetriedAndKeepsItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errLost := errors.New("connection lost")
		f := newFlow("broker")
		values := flow.Source(f, "read", func(ctx context.Context, e *flow.Emitter[int]) error {
			defer func() { _ = e.Close(ctx) }()
			if err := e.Emit(ctx, 1); err != nil {
				return err
			}
			return errLost
		}, flow.Retry(3, time.Second))
		flow.Sink(values, "out", discard)
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); !errors.Is(err, errLost) {
			t.Fatalf("Run returned %v, want the source's error", err)
		}
	})
}

func TestDoneGetsTheFailureThoughTheRestOfItsMessageWasDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errPoison := errors.New("poison")
		var told error
		f := newFlow("poisoned")
		values := flow.Source(f, "read", func(ctx context.Context, e *flow.Emitter[int]) error {
			return e.EmitAck(ctx, 1, time.Time{}, func(err error) { told = err })
		})
		flow.Sink(flow.FlatMap(values, "split", func(_ context.Context, v int, emit func(int)) error {
			emit(v)
			return errPoison
		}), "out", discard)
		if _, err := runtime.Run(t.Context(), []*flow.Flow{f}); !errors.Is(err, errPoison) || !errors.Is(told, errPoison) {
			t.Fatalf("Run returned %v and done got %v, want the failure for both", err, told)
		}
	})
}

func TestCancellingDuringABackoffWaitsForNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := startNode(t, runtime.WithServer("db", 1))
		retrying, slow := newFlow("retrying"), newFlow("slow")
		flow.Sink(flow.FromSlice(retrying, "in", upTo(1)), "out", func(context.Context, int) error {
			return errors.New("try again")
		}, flow.Server("db"), flow.Retry(1, time.Hour))
		flow.Sink(flow.FromSlice(slow, "in", upTo(1)), "out", taking(time.Minute), flow.Server("db"))
		job := deployFlow(t, node, retrying)
		synctest.Wait()
		holder := deployFlow(t, node, slow)
		synctest.Wait()

		job.Cancel()
		if err := job.Wait(t.Context()); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "still running") {
			t.Errorf("no function of the job was running, but Wait returned: %v", err)
		}
		if err := holder.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}

func TestANilPointerAsAnErrorIsAnOrdinaryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notNil error = (*fs.PathError)(nil)
		f := newFlow("typed")
		values := flow.Source(f, "read", func(ctx context.Context, e *flow.Emitter[int]) error {
			if err := errors.Join(e.Emit(ctx, 1), e.Emit(ctx, 2)); err != nil {
				return err
			}
			return notNil
		})
		flow.Sink(values, "out", func(context.Context, int) error { return notNil }, flow.OnError(flow.Skip))
		report, err := runtime.Run(t.Context(), []*flow.Flow{f})
		const want = `stage "read": the function returned a nil *fs.PathError`
		if err == nil || !strings.Contains(err.Error(), want) || report.Flows[0].Failed != 2 {
			t.Fatalf("Run returned %v, want %s and two skipped:\n%v", err, want, report)
		}
	})
}
