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

type countSlot = flow.Slot[string, int]

// countAndWait counts a key's values, and sets its timer 10 s after each.
func countAndWait(_ context.Context, slot *countSlot, _ event, _ func(string)) error {
	slot.State++
	slot.WakeAt(slot.Now().Add(10 * time.Second))
	return nil
}

func reportCount(_ context.Context, slot *countSlot, emit func(string)) error {
	emit(fmt.Sprint(slot.Key, " ", slot.State, " ", slot.Final()))
	slot.Delete()
	return nil
}

func TestTimersFireOnTheClockAndOnDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		out := recordValues(flow.ProcessTimed(flow.KeyBy(in.Stream, event.key), "quiet", countAndWait, reportCount, flow.Parallel(2)))
		job := startJob(t, f)

		in.send("a", 0)
		in.send("b", 0)
		time.Sleep(5 * time.Second)
		in.send("a", 0)
		time.Sleep(5 * time.Second)
		out.expect(t, "b 1 false")
		time.Sleep(5 * time.Second)
		out.expect(t, "a 2 false")
		in.send("a", 0)
		drainJob(t, job)
		out.expect(t, "a 1 true")
	})
}

func TestReplayFiresTimersBetweenTheValuesOfATrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []event
		var want []string
		for i := range 200 {
			events = append(events, eventsAt("a", 20*i, 20*i+9)...)
			want = append(want, fmt.Sprint("a 2 ", i == 199))
		}
		f := timeFlow()
		out := recordValues(flow.ProcessTimed(byEventTime(flow.FromSlice(f, "in", events), 0), "quiet", countAndWait, reportCount))
		runToEnd(t, f)
		out.expect(t, want...)
	})
}

func TestTimerThatSetsItselfAgainEndsWithTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		events := append(eventsAt("a", 0), eventsAt("b", 35)...)
		out := recordValues(flow.ProcessTimed(byEventTime(flow.FromSlice(f, "in", events), 0), "tick", countAndWait,
			func(_ context.Context, slot *countSlot, emit func(string)) error {
				emit(fmt.Sprint(slot.Key, slot.Now().Unix()))
				slot.WakeAt(slot.Now().Add(10 * time.Second))
				return nil
			}))
		runToEnd(t, f)
		out.expect(t, "a10", "a20", "a30", "a40", "b45")
	})
}

func TestFailingTimerIsRetriedAndCostsNoValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		events := []event{{"bad", 0, 0}, {"flaky", 1, 0}, {"good", 50, 0}}
		attempts := map[string]int{}
		out := recordValues(flow.ProcessTimed(byEventTime(flow.FromSlice(f, "in", events), 0), "quiet", countAndWait,
			func(ctx context.Context, slot *countSlot, emit func(string)) error {
				if attempts[slot.Key]++; slot.Key == "bad" {
					panic("bad")
				} else if slot.Key == "flaky" && attempts[slot.Key] < 3 {
					return errors.New("not yet")
				}
				return reportCount(ctx, slot, emit)
			}, flow.Retry(2, time.Second), flow.OnError(flow.Skip)))
		s := stageNamed(runToEnd(t, f), "quiet")
		out.expect(t, "flaky 1 false", "good 1 true")
		if attempts["bad"] != 3 || s.Failed != 1 || s.Done != 3 || s.In != 4 {
			t.Errorf("the attempts were %v, and the accounts %+v", attempts, s)
		}
	})
}

func TestCancelledTimerAndStateTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := newTap(f, "in")
		out := recordValues(flow.ProcessTimed(flow.KeyBy(in.Stream, event.key), "count",
			func(_ context.Context, slot *countSlot, e event, emit func(string)) error {
				slot.State++
				emit(fmt.Sprint(slot.State))
				if slot.WakeAt(time.Now().Add(time.Hour)); e.Second == 0 {
					slot.WakeAt(time.Time{})
				}
				return nil
			}, reportCount, flow.StateTTL(time.Minute)))
		job := startJob(t, f)

		in.send("a", 1)
		time.Sleep(2 * time.Minute) // its timer keeps it
		in.send("a", 0)
		time.Sleep(time.Minute)
		in.send("a", 0)
		drainJob(t, job)
		out.expect(t, "1", "2", "1")
	})
}
