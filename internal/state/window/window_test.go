package window_test

import (
	"flag"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/state/window"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	m.Run()
}

func TestInstantTakesWholeYears(t *testing.T) {
	for year, want := range map[int][2]bool{1678: {false, true}, 2262: {true, false}} {
		newYear := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		for i, at := range []time.Time{newYear.Add(-1), newYear} {
			if instant, ok := window.Instant(at); ok != want[i] || (ok && !time.Unix(0, instant).Equal(at)) {
				t.Errorf("Instant(%v) = %d, %v", at, instant, ok)
			}
		}
	}
}

func TestCoveringNeverOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, math.MaxInt64).Draw(t, "size")
		step := rapid.Int64Range(max(size/20, 1), size).Draw(t, "step")
		at := rapid.Int64Range(math.MinInt64, math.MaxInt64-1).Draw(t, "at")
		grid := window.Grid{Size: time.Duration(size), Step: time.Duration(step)}
		grid.Covering(window.Shift(at, time.Duration(rapid.Int64Range(-step, step).Draw(t, "last")))) // must not show
		spans := grid.Covering(at)
		if extra := int64(len(spans)) - size/step; extra < 0 || extra > min(size%step, 1) {
			t.Fatalf("there are %d windows", len(spans))
		}
		for _, span := range spans {
			if at < span.Start || at >= span.End || (span.Start != math.MinInt64 && span.Start%step != 0) {
				t.Fatalf("%v is not a window of %d", span, at)
			}
		}
	})
}

func TestAgendaKeepsTimersInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var agenda window.Agenda[int]
		var timers [8]window.Timer[int]
		want := map[int]int64{}
		for range 50 {
			i, at := rapid.IntRange(0, len(timers)-1).Draw(t, "timer"), rapid.Int64Range(-3, 9).Draw(t, "at")
			if timers[i].Owner = i; at < 0 {
				agenda.Cancel(&timers[i])
				delete(want, i)
			} else {
				agenda.Set(&timers[i], at)
				want[i] = at
			}
		}
		var last int64
		for at, ok := agenda.Next(); ok; at, ok = agenda.Next() {
			i := agenda.First()
			if wantAt, set := want[i]; !set || at != wantAt || at < last {
				t.Fatalf("timer %d came at %d, after one at %d; want %v", i, at, last, want)
			}
			agenda.Cancel(&timers[i])
			delete(want, i)
			last = at
		}
		if len(want) > 0 {
			t.Fatalf("%v never came", want)
		}
	})
}

func TestSessionAtItsLimitRefusesOnlyTheEvent(t *testing.T) {
	sessions := window.Sessions[string, string]{Gap: 10}
	add := func(at int64, value string) bool {
		return sessions.Add("key", window.Event[string]{At: at, Value: value}, 3)
	}
	if !add(1, "b") || !add(0, "a") || !add(16, "far") || add(8, "would join four") || !add(1, "c") || add(2, "fourth") {
		t.Fatal("the wrong events were refused")
	}
	_, span, events := sessions.Pop()
	want := []window.Event[string]{{0, "a"}, {1, "b"}, {1, "c"}}
	if span != (window.Span{Start: 0, End: 11}) || !slices.Equal(events, want) || sessions.Len() != 1 {
		t.Errorf("got %v in %v, with %d left", events, span, sessions.Len())
	}
}

func TestPanesMatchAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var panes window.Panes[int, int]
		for end := range int64(3) { // later windows reuse the memory of earlier ones
			span, want := window.Span{Start: end - 1, End: end}, map[int]int{}
			for _, key := range rapid.SliceOfN(rapid.IntRange(0, 150), 0, 300).Draw(t, "keys") {
				if want[key]++; panes.Find(span, key) == nil {
					panes.Add(span, key, 0)
				}
				*panes.Find(span, key)++
			}
			got := map[int]int{}
			for panes.Len() > 0 {
				_, pane := panes.Pop()
				got[pane.Key] = pane.Value
			}
			if !maps.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
