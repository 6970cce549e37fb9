package window_test

import (
	"cmp"
	"flag"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/engine/message"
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

func TestABufferKeepsEachKeysEventsInOrder(t *testing.T) {
	type event = window.Event[int]
	byTime := func(a, b event) int { return cmp.Compare(a.At, b.At) }
	rapid.Check(t, func(t *rapid.T) {
		buffer, model, serial := window.NewBuffer[int, int]("values", false), [2][]event{}, 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key := rapid.IntRange(0, 1).Draw(t, "key")
				for _, at := range rapid.SliceOfN(rapid.Int64Range(0, 20), 1, 10).Draw(t, "times") {
					serial++
					e := event{at, serial, [...]*message.Ticket{new(message.Ticket), nil, nil}[serial%3]}
					model[key] = append(model[key], e)
					buffer.Add(key, e)
				}
				slices.SortStableFunc(model[key], byTime)
			},
			"pop": func(t *rapid.T) {
				if at, ok := buffer.Next(); ok {
					key, got := buffer.Pop()
					if got != model[key][0] || at != slices.MinFunc(slices.Concat(model[:]...), byTime).At {
						t.Fatalf("popped %v of %v", got, model)
					}
					model[key] = model[key][1:]
				}
			},
			"": func(t *rapid.T) {
				var got []event
				buffer.Between(0, 5, 12, func(e event) { got = append(got, e) })
				if want := slices.DeleteFunc(slices.Clone(model[0]), func(e event) bool { return e.At < 5 || e.At > 12 }); !slices.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			},
		})
	})
}

func TestSessionAtItsLimitRefusesOnlyTheEvent(t *testing.T) {
	sessions := window.NewSessions[string, string](10, false)
	add := func(at int64, value string) bool {
		return sessions.Add("key", window.Event[string]{At: at, Value: value}, 3)
	}
	if !add(1, "b") || !add(0, "a") || !add(16, "far") || add(8, "would join four") || !add(1, "c") || add(2, "fourth") {
		t.Fatal("the wrong events were refused")
	}
	_, span, events := sessions.Pop()
	want := []window.Event[string]{{0, "a", nil}, {1, "b", nil}, {1, "c", nil}}
	if span != (window.Span{Start: 0, End: 11}) || !slices.Equal(events, want) || sessions.Len() != 1 {
		t.Errorf("got %v in %v, with %d left", events, span, sessions.Len())
	}
}

func TestPanesMatchAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		panes := window.NewPanes[int, int, bool](false, nil, nil)
		for end := range int64(3) { // later windows reuse the memory of earlier ones
			span, want := window.Span{Start: end - 1, End: end}, map[int]int{}
			for _, key := range rapid.SliceOfN(rapid.IntRange(0, 150), 0, 300).Draw(t, "keys") {
				if want[key]++; want[key] == 1 {
					panes.Add(span, key, 0)
				}
				_, count := panes.Window(span).Find(key)
				*count++
			}
			got := map[int]int{}
			for panes.Len() > 0 {
				pane := panes.Pop()
				got[pane.Key] = pane.Value
			}
			if !maps.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
