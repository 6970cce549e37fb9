package flow_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func TestCloseCanOutwaitACancelledJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, told := timeFlow(), new(record)
		values := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			defer told.add("closed")
			done := func(err error) { time.Sleep(time.Millisecond); told.add(err.Error()) }
			return errors.Join(e.EmitAck(ctx, 1, time.Time{}, done), e.EmitAck(ctx, 2, time.Time{}, done),
				e.Close(context.WithoutCancel(ctx)))
		})
		flow.Sink(values, "out", func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() })
		job := startJob(t, f)
		told.expect(t)
		job.Cancel()
		if err := job.Wait(t.Context()); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		told.expect(t, "message dropped", "message dropped", "closed")
	})
}

func TestDoneMayEmitAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 100
		f := timeFlow(flow.Defaults(flow.Queue(1)))
		recordValues(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			ended := make(chan error, 1)
			var emit func(round int)
			emit = func(round int) {
				if round == rounds {
					ended <- nil
				} else if err := e.EmitAck(ctx, round, time.Time{}, func(error) { emit(round + 1) }); err != nil {
					ended <- err
				}
			}
			emit(0)
			return <-ended
		}))
		if report := runToEnd(t, f); report.Delivered != rounds {
			t.Fatalf("want %d delivered:\n%v", rounds, report)
		}
	})
}
