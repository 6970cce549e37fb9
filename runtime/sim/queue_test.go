package sim

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQueueActsAsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q queue
		var want, removed []time.Duration
		var clock time.Duration
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 399), 40, 80).Draw(t, "steps") {
			switch action, place := step%4, step/4; {
			case action == 0 && len(want) > 0:
				i := place % len(want)
				q.remove(i)
				removed = append(removed, want[i])
				want = slices.Delete(want, i, i+1)
			case action == 1 && len(removed) > 0:
				q.restore(&message{queued: removed[0]})
				want, removed = append(want, removed[0]), removed[1:]
				slices.Sort(want)
			default:
				clock++
				q.push().queued = clock
				want = append(want, clock)
			}
			var got []time.Duration
			for i := range q.size {
				got = append(got, q.at(i).queued)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func TestCalendarGivesTheFirstTimer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, timers := newCalendar(), make([]timer, 12)
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 119), 40, 80).Draw(t, "steps") {
			if which, at := &timers[step%12], step/12; at > 7 {
				c.cancel(which)
			} else {
				c.set(which, time.Duration(at))
			}
			var want *timer
			for i := range timers {
				if timers[i].slot != 0 && (want == nil || timers[i].before(want)) {
					want = &timers[i]
				}
			}
			if got := c.first(); got != want {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}
