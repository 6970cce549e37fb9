package flow_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

func TestCombineChangesNoResultAndFoldsEachValueOnce(outer *testing.T) {
	rapid.Check(outer, func(r *rapid.T) {
		step := rapid.IntRange(1, 6).Draw(r, "step")
		w := flow.Sliding(time.Duration(step+rapid.IntRange(1, 9).Draw(r, "more"))*time.Minute, time.Duration(step)*time.Minute).
			Offset(time.Duration(rapid.IntRange(-9, 9).Draw(r, "offset")) * time.Minute)
		var sales []Sale
		behind := rapid.SampledFrom([]int{0, 12}).Draw(r, "most behind")
		for i := range rapid.IntRange(0, 60).Draw(r, "n") {
			sales = append(sales, Sale{fmt.Sprint(i % 3), i/2 - rapid.IntRange(0, behind).Draw(r, "behind"), 1 << i})
		}
		var got [2][]string
		folds := 0
		synctest.Test(outer, func(t *testing.T) {
			f, keyed := shop(sales...)
			plain := flowtest.NewOutput(flow.Window(keyed, "plain", w, addCount), "plain.out")
			sliced := flowtest.NewOutput(flow.Window(keyed, "sliced", w, func(n int, s Sale) int { folds++; return n + s.Count },
				flow.Combine(func(a, b int) int { return a + b })), "sliced.out")
			flowtest.Start(t, f)
			for i, panes := range [][]flow.Pane[string, int]{plain.Take(), sliced.Take()} {
				for _, p := range panes {
					got[i] = append(got[i], fmt.Sprint(p))
				}
				slices.Sort(got[i])
			}
		})
		if !slices.Equal(got[0], got[1]) || behind == 0 && folds != len(sales) {
			r.Fatalf("%d folds gave\n%q, want\n%q", folds, got[1], got[0])
		}
	})
}

func TestEarlyResultsAreCopiesAndAreToldFromFinalOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("shop", qos.Linear(1))
		sales := flowtest.NewInput(f, "sales", Sale.At)
		out := flowtest.NewOutput(flow.EarlyWindow(flow.KeyBy(sales.Stream, Sale.What), "seen", flow.Tumbling(time.Hour), time.Second,
			func(seen map[int]bool, s Sale) map[int]bool {
				if seen == nil {
					seen = map[int]bool{}
				}
				seen[s.Minute] = true
				return seen
			}), "out")
		job := flowtest.Start(t, f)
		sales.Send(Sale{"tea", 1, 1}, Sale{"tea", 2, 1})
		time.Sleep(time.Minute)
		sales.Send(Sale{"tea", 3, 1}, Sale{"tea", 61, 1})
		sales.Watermark(minute(60))
		time.Sleep(time.Minute)
		if err := job.Drain(t.Context()); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, u := range out.Take() {
			got = append(got, fmt.Sprint(slices.Sorted(maps.Keys(u.Value)), u.Early, u.Flushed))
		}
		if want := []string{"[1 2] true false", "[1 2 3] false false", "[61] true false", "[61] false true"}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
