package flow_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

func describePair(l, r event) string { return fmt.Sprint(l.Second, "+", r.Second) }

func TestSplitFilteredAndJoinedAgainWithQueuesOfOne(t *testing.T) {
	events := make([]event, 200)
	for i := range events {
		events[i] = event{fmt.Sprint(i), i, i}
	}
	for _, byEvent := range []bool{false, true} {
		inVirtualTime(t, fmt.Sprint("event time ", byEvent), func(t *testing.T) {
			f := timeFlow(flow.Defaults(flow.Queue(1)))
			all := flow.FromSlice(f, "in", events)
			if byEvent {
				all = flow.EventTime(all, event.time, 0)
			}
			few := flow.Filter(all, "few", func(e event) bool { return e.ID%100 == 99 })
			out := recordValues(flow.Join(flow.KeyBy(all, event.key), flow.KeyBy(few, event.key), "join", time.Second, describePair))
			runToEnd(t, f)
			out.expect(t, "99+99", "199+199")
		})
	}
}

func TestJoinEmitsAtOnceAndHoldsDoneWhileAPartnerCanCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		left, right := newTap(f, "left"), newTap(f, "right")
		out := recordValues(flow.Join(byEventTime(left.Stream, 0), byEventTime(right.Stream, 0), "join", 10*time.Second, describePair))
		job := startJob(t, f)

		left.send("a", 0, 50)
		right.send("a", 10)
		out.expect(t, "0+10")
		left.acks.expect(t)
		right.send("a", 11, 9)
		out.expect(t)
		left.acks.expect(t, "0 <nil>")
		right.acks.expect(t, "9 message dropped")
		if late := stageNamed(job.Report(), "join").DroppedBy["late"]; late != 1 {
			t.Errorf("%d were late, want 1", late)
		}
	})
}

func TestLeftJoinByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		left, right := newTap(f, "left"), newTap(f, "right")
		out := recordValues(flow.LeftJoin(flow.KeyBy(left.Stream, event.key), flow.KeyBy(right.Stream, event.key), "join",
			time.Second, 2*time.Second, func(l event, found []event) string { return fmt.Sprint(l.Key, listAll(found)) }))
		job := startJob(t, f)

		for second := range 5 {
			right.send("a", second)
			if second == 2 {
				left.send("a", second)
			}
			out.expect(t)
			time.Sleep(time.Second)
		}
		out.expect(t, "a[1 2 3 4]")
		left.send("b", 5)
		right.send("c", 6)
		left.send("c", 7)
		drainJob(t, job)
		out.expect(t, "c[6]") // b's match could still have come
		left.acks.expect(t, "2 <nil>", "5 message dropped", "7 <nil>")
	})
}
