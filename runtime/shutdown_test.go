package runtime_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func serviceOf(f *flow.Flow, fn func(context.Context, int) (int, error)) *flow.Service[int, int] {
	return flow.NewService(f, "requests", func(in flow.Stream[int]) flow.Stream[int] { return flow.Map(in, "work", fn) })
}

func TestShutdownKeepsServicesOpenToTheFlowsThatDrain(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		rapid.SyncTest(r, func(r *rapid.T) {
			inner, outer, orders := newFlow("inner"), newFlow("outer"), newFlow("orders")
			lookup := serviceOf(inner, working(time.Millisecond))
			ownContext := rapid.Bool().Draw(r, "a context of its own")
			enrich := serviceOf(outer, func(ctx context.Context, v int) (int, error) {
				if time.Sleep(time.Millisecond); ownContext {
					ctx = context.Background()
				}
				return lookup.Call(ctx, v)
			})
			got := collect(flow.Map(flow.FromSlice(orders, "in", upTo(50)), "enrich", enrich.Call), "out")

			node, _ := runtime.Start(r.Context())
			for _, f := range rapid.Permutation([]*flow.Flow{inner, outer, orders}).Draw(r, "order") {
				if _, err := node.Deploy(r.Context(), f); err != nil {
					r.Fatal(err)
				}
			}
			time.Sleep(5 * time.Millisecond)
			early, late := make(chan error, 20), make(chan error, 1)
			for range cap(early) { // these are still in the outer service when the orders are done
				time.AfterFunc(0, func() { _, err := enrich.Call(context.Background(), 0); early <- err })
			}
			synctest.Wait()
			time.AfterFunc(time.Millisecond, func() { _, err := lookup.Call(context.Background(), 0); late <- err })
			err := node.Shutdown(r.Context())
			for range cap(early) {
				err = errors.Join(err, <-early)
			}
			if refusal := <-late; err != nil || !slices.Equal(got.all(), upTo(50)) || !errors.Is(refusal, flow.ErrClosed) {
				r.Fatalf("%v; an outsider got %v\n%v", err, refusal, node.Report())
			}
		})
	})
}

func TestAFlowMayCallItsOwnServiceWhileItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlow("f")
		got := collect(flow.Map(flow.FromSlice(f, "in", upTo(50)), "ask", serviceOf(f, working(time.Millisecond)).Call), "out")
		ctx, stop := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer stop()
		if _, err := runtime.Run(ctx, []*flow.Flow{f}); err != context.DeadlineExceeded || len(got.all()) != 50 { //nolint:errorlint // and no other
			t.Errorf("%d delivered, and %v", len(got.all()), err)
		}
	})
}

func TestADrainDoesNotReplayThePeriodsThatTimersOwe(t *testing.T) {
	const keys = 20
	for name, timed := range map[string]func(flow.Stream[int]) flow.Stream[int]{
		"by arrival": func(in flow.Stream[int]) flow.Stream[int] { return in },
		"idle input": func(in flow.Stream[int]) flow.Stream[int] {
			return flow.EventTime(in, func(int) time.Time { return time.Unix(0, 0) }, 0, flow.IdleAfter(time.Millisecond))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, in := newFlow("f"), make(chan int, keys)
			for key := range keys {
				in <- key
			}
			var calls, finals atomic.Int64
			flow.Sink(flow.ProcessTimed(flow.KeyBy(timed(flow.FromChan(f, "in", in)), func(v int) int { return v }), "tick",
				func(_ context.Context, s *flow.Slot[int, int], _ int, _ func(int)) error {
					s.WakeAt(s.Now().Add(10 * time.Millisecond))
					return nil
				},
				func(_ context.Context, s *flow.Slot[int, int], _ func(int)) error {
					if calls.Add(1); s.Final() {
						finals.Add(1)
					}
					time.Sleep(2 * time.Millisecond) // so each period takes four
					s.WakeAt(s.Now().Add(10 * time.Millisecond))
					return nil
				}), "out", discard)
			job := deployFlow(t, startNode(t), f)
			time.Sleep(5 * time.Second)
			before := calls.Load()
			if err := job.Drain(t.Context()); err != nil || calls.Load()-before > 2*keys || finals.Load() != keys {
				t.Errorf("%s: %d calls for %d keys, %d of them final; %v", name, calls.Load()-before, keys, finals.Load(), err)
			}
		})
	}
}

func TestADoneFunctionNeverWaitsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 70_000 // more than may be due at once
		var dones atomic.Int64
		f := newFlow("f")
		flow.Sink(flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
			again := func(error) {
				time.Sleep(time.Second)
				if err := e.EmitAck(ctx, 0, time.Time{}, func(error) { dones.Add(1); _ = e.Close(ctx) }); err != nil {
					t.Error(err)
				}
			}
			for done, i := again, 0; i < n && err == nil; i++ {
				err, done = e.EmitAck(ctx, i, time.Time{}, done), func(error) { dones.Add(1) }
			}
			time.Sleep(time.Minute)
			return err
		}), "out", discard)
		if report := runFlow(t, f); dones.Load() != report.Emitted-1 || report.Emitted < 1<<16 {
			t.Errorf("%d done functions returned, of %d", dones.Load(), report.Emitted)
		}
	})
}
