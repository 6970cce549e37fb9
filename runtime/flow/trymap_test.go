package flow_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func TestTryMapSendsFailuresAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		attempts := map[int]int{}
		results, failures := flow.TryMap(in.Stream, "try", func(ctx context.Context, e event) (int, error) {
			switch attempts[e.Second]++; {
			case e.Second == 1 && attempts[1] == 1, e.Second == 2:
				return 0, errors.New("refused")
			case e.Second == 3:
				panic("three")
			case e.Second == 4:
				<-ctx.Done()
				return 0, ctx.Err()
			}
			return e.Second, nil
		}, flow.Retry(1, 0), flow.Timeout(time.Second))
		out := recordValues(results)
		dead := recordAs(failures, "dead", func(f flow.Failure[event]) string { return fmt.Sprint(f.Value.Second, " ", f.Stage, " ", f.Err) })
		job := startJob(t, f)

		in.send("a", 1, 2, 3, 4, 5)
		drainJob(t, job)
		out.expect(t, "1", "5")
		dead.expect(t, "2 try refused", "3 try panic: three", "4 try context deadline exceeded")
		if acks, failed := in.acks.take(), job.Report().Failed; len(acks) != 5 || failed != 0 {
			t.Errorf("the acknowledgements were %q, with %d failures", acks, failed)
		}
	})
}

func TestJoinReadsBothOutputsOfTryMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		results, failures := flow.TryMap(flow.FromSlice(f, "in", eventsAt("a", 1, 2)), "try", func(_ context.Context, e event) (event, error) {
			if e.Second == 2 {
				return e, errors.New("refused")
			}
			return e, nil
		})
		out := recordValues(flow.Join(flow.KeyBy(results, event.key), flow.KeyBy(failures, func(f flow.Failure[event]) string { return f.Value.Key }),
			"join", time.Second, func(e event, f flow.Failure[event]) string { return describePair(e, f.Value) }))
		runToEnd(t, f)
		out.expect(t, "1+2")
	})
}
