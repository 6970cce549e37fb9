package flow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

type itemCount = flow.Change[string, int]

func changed(item string, before, after int) itemCount {
	return itemCount{Key: item, Old: before, New: after}
}

func countSale(n int, s Sale) int { return n + s.Count }

func TestAnOldValueDoesNotRestartAForgottenTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow(flow.Durable())
		sales := flowtest.NewInput(f, "sales", Sale.At)
		totals := flow.Aggregate(flow.KeyBy(sales.Stream, Sale.What), "totals", countSale, flow.EventTTL(time.Hour))
		out, late := flowtest.NewOutput(totals, "out"), flowtest.NewOutput(flow.Late[Sale](totals), "late")
		job := flowtest.Start(t, f)
		sales.Send(Sale{"tea", 0, 3})
		sales.Watermark(minute(70))
		job.Checkpoint()
		job.Crash()
		// The first is an hour old. The second is not, but would have been part of the total.
		sales.Send(Sale{"jam", 10, 1}, Sale{"tea", 59, 1}, Sale{"jam", 11, 1}, Sale{"tea", 60, 5})
		job.Checkpoint()
		takes(t, out, changed("tea", 0, 3), changed("jam", 0, 1), changed("tea", 0, 5))
		takes(t, late, Sale{"jam", 10, 1}, Sale{"tea", 59, 1})

		before := job.Report().Checkpoint.Records
		sales.Watermark(minute(180))
		job.Checkpoint()
		if gone := before - job.Report().Checkpoint.Records; gone != 2 {
			t.Errorf("%d keys have gone, two hours after their last values", gone)
		}
	})
}

func TestAResultIsRetractedOnceWhenItsKeyExpires(t *testing.T) {
	for name, ttl := range map[string]flow.Option{"EventTTL": flow.EventTTL(time.Hour), "StateTTL": flow.StateTTL(time.Hour)} {
		inVirtualTime(t, name, func(t *testing.T) {
			f := timeFlow(flow.Durable())
			sales := flowtest.NewInput(f, "sales", Sale.At)
			totals := flow.Aggregate(flow.KeyBy(sales.Stream, Sale.What), "totals", countSale, ttl, flow.OnExpiry(flow.RetractResult), flow.Queryable())
			popular := flow.Aggregate(flow.KeyBy(totals, func(itemCount) string { return "popular" }), "popular", func(items int, c itemCount) int {
				return items - min(c.Old/5, 1) + min(c.New/5, 1)
			})
			changes, out := flowtest.NewOutput(totals, "changes"), flowtest.NewOutput(popular, "out")
			job := flowtest.Start(t, f)
			sales.Send(Sale{"tea", 0, 5})
			time.Sleep(90 * time.Minute)
			sales.Send(Sale{"tea", 90, 6}) // the watermark has not moved
			time.Sleep(70 * time.Minute)
			sales.Watermark(minute(160))
			job.Checkpoint()
			job.Crash()
			sales.Send(Sale{"tea", 170, 7})
			job.Checkpoint()
			takes(t, changes, changed("tea", 0, 5), changed("tea", 5, 0), changed("tea", 0, 6), changed("tea", 6, 0), changed("tea", 0, 7))
			up, down := changed("popular", 0, 1), changed("popular", 1, 0)
			takes(t, out, up, down, up, down, up)
		})
	}
}

func TestARetractionIsNotLateForAWindowBelow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := byEventTime(flow.FromSlice(f, "in", []event{{"a", 1, 0}, {"a", 2, 0}, {"b", 35, 0}}), 0)
		best := flow.Top(in, "best", 1, func(a, b event) int { return b.Second - a.Second }, flow.EventTTL(10*time.Second), flow.OnExpiry(flow.RetractResult))
		type change = flow.Change[string, []event]
		out := recordAs(flow.Window(flow.KeyBy(best, func(change) string { return "all" }), "net", flow.Tumbling(10*time.Second), func(net []int, c change) []int {
			return append(net, len(c.New)-len(c.Old))
		}), "out", describePane)
		runToEnd(t, f)
		out.expect(t, "all 0..10 [1 0]", "all 10..20 [-1]", "all 30..40 [1]")
	})
}

func TestATTLAboveAKeyedStageNeedsAChoice(t *testing.T) {
	run := func(t *testing.T, opts ...flow.Option) (*record, error) {
		f := timeFlow()
		in := byEventTime(flow.FromSlice(f, "in", eventsAt("a", 0, 100, 200)), 0)
		counts := flow.Aggregate(in, "counts", func(n int, _ event) int { return n + 1 }, opts...)
		all := flow.KeyBy(flow.Filter(counts, "between", func(itemCount) bool { return true }), func(itemCount) string { return "all" })
		out := recordAs(flow.Aggregate(all, "grand total", func(n int, c itemCount) int { return n + c.New - c.Old }), "out",
			func(c itemCount) string { return fmt.Sprint(c.New) })
		_, err := runtime.Run(t.Context(), []*flow.Flow{f})
		return out, err
	}
	synctest.Test(t, func(t *testing.T) {
		for _, ttl := range []flow.Option{flow.EventTTL(time.Minute), flow.StateTTL(time.Minute)} {
			if _, err := run(t, ttl); err == nil || !strings.Contains(err.Error(), `"grand total" below it`) || !strings.Contains(err.Error(), "flow.OnExpiry") {
				t.Errorf("error = %v", err)
			}
			out, err := run(t, ttl, flow.OnExpiry(flow.KeepResult))
			if err != nil {
				t.Fatal(err)
			}
			out.expect(t, "1", "2", "3")
		}
	})
}

func TestAValueThatBacksOffDoesNotBecomeLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, failed := timeFlow(), false
		in := byEventTime(flow.FromSlice(f, "in", eventsAt("a", 0, 5, 100)), 0)
		out := recordValues(flow.Process(in, "count", func(_ context.Context, _ string, n *int, _ event, emit func(int)) error {
			if !failed {
				failed = true
				return errBankIsDown
			}
			*n++
			emit(*n)
			return nil
		}, flow.EventTTL(time.Minute), flow.Retry(1, time.Second), flow.Unordered()))
		runToEnd(t, f)
		out.expect(t, "1", "2", "1")
	})
}

func TestAValueFromTheFutureExpiresNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, now := timeFlow(), int(time.Now().Unix())
		events := []event{{"a", now - 900, 0}, {"a", now + 1e8, 0}, {"a", now - 890, 0}, {"a", now - 100, 0}}
		in := byEventTime(flow.FromSlice(f, "in", events), 0, flow.MaxAhead(time.Hour))
		out := recordAs(flow.Aggregate(in, "counts", func(n int, _ event) int { return n + 1 }, flow.EventTTL(time.Minute)), "out",
			func(c itemCount) string { return fmt.Sprint(c.New) })
		runToEnd(t, f)
		out.expect(t, "1", "2", "3", "1")
	})
}
