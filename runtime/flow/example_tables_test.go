package flow_test

import (
	"cmp"
	"context"
	"fmt"
	"time"
	_ "time/tzdata"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

type Sale struct {
	Item   string
	Minute int
	Count  int
}

func (s Sale) What() string  { return s.Item }
func (s Sale) At() time.Time { return time.Unix(int64(60*s.Minute), 0) }

// Price of 0 withdraws an item.
type Price struct {
	Item          string
	Minute, Cents int
}

func (p Price) What() string    { return p.Item }
func (p Price) At() time.Time   { return time.Unix(int64(60*p.Minute), 0) }
func (p Price) Withdrawn() bool { return p.Cents == 0 }

func shop(sales ...Sale) (*flow.Flow, flow.Keyed[string, Sale]) {
	f := flow.New("shop", qos.Linear(1))
	return f, flow.KeyBy(flow.EventTime(flow.FromSlice(f, "sales", sales), Sale.At, 0), Sale.What)
}

func addCount(total int, s Sale) int { return total + s.Count }

func ExampleLookup() {
	f, sales := shop(Sale{"tea", 1, 2}, Sale{"tea", 6, 2}, Sale{"tea", 9, 1})
	changes := flow.FromSlice(f, "prices", []Price{{"tea", 0, 300}, {"tea", 5, 350}, {"tea", 8, 0}})

	prices := flow.KeyBy(flow.EventTime(changes, Price.At, 0), Price.What)
	bills := flow.Lookup(sales, prices, "price", Price.Withdrawn, func(s Sale, p Price, found bool) string {
		if !found {
			return "no price for " + s.Item
		}
		return fmt.Sprint(s.Count*p.Cents, " cents for ", s.Item)
	})
	printAndRun(f, bills)
	// Output:
	// 600 cents for tea
	// 700 cents for tea
	// no price for tea
}

func ExampleBroadcast() {
	f, sales := shop(Sale{"tea", 1, 2}, Sale{"tea", 2, 50})
	limits := flow.FromSlice(f, "limits", []int{10})

	checked := flow.Broadcast(sales, limits, "check", func(s Sale, limit int) bool { return s.Count <= limit }, flow.Parallel(4))
	printAndRun(f, checked)
	// Output:
	// true
	// false
}

func ExampleJoinAll() {
	f, sales := shop(Sale{"tea", 1, 2})
	prices := flow.EventTime(flow.FromSlice(f, "prices", []Price{{"tea", 1_000_000, 300}}), Price.At, 0)
	printAndRun(f, flow.JoinAll(sales, flow.KeyBy(prices, Price.What), "match", func(s Sale, p Price) int { return s.Count * p.Cents }))
	// Output: 600
}

// The second stage counts the items that have sold at least 5, and so takes back what it counted before.
func ExampleAggregate() {
	f, sales := shop(Sale{"tea", 1, 6}, Sale{"jam", 2, 5}, Sale{"tea", 3, 1}, Sale{"jam", 4, -2})

	totals := flow.Aggregate(sales, "totals", addCount)
	all := flow.KeyBy(totals, func(flow.Change[string, int]) string { return "popular" })
	popular := flow.Aggregate(all, "popular", func(items int, c flow.Change[string, int]) int {
		return items - min(c.Old/5, 1) + min(c.New/5, 1)
	})
	printAndRun(f, popular)
	// Output:
	// {popular 0 1}
	// {popular 1 2}
	// {popular 2 1}
}

func ExampleTop() {
	f, sales := shop(Sale{"tea", 1, 2}, Sale{"tea", 2, 7}, Sale{"tea", 3, 1}, Sale{"tea", 4, 3})
	printAndRun(f, flow.Top(sales, "largest", 2, func(a, b Sale) int { return cmp.Compare(b.Count, a.Count) }))
	// Output:
	// {tea [] [{tea 1 2}]}
	// {tea [{tea 1 2}] [{tea 2 7} {tea 1 2}]}
	// {tea [{tea 2 7} {tea 1 2}] [{tea 2 7} {tea 4 3}]}
}

func ExampleEventTTL() {
	f, sales := shop(Sale{"tea", 1, 1}, Sale{"tea", 2, 1}, Sale{"tea", 62, 1})
	printAndRun(f, flow.Distinct(sales, "first in an hour", flow.EventTTL(time.Hour)))
	// Output:
	// {tea 1 1}
	// {tea 62 1}
}

func ExampleLate() {
	f, sales := shop(Sale{"tea", 7, 1}, Sale{"jam", 2, 1})
	totals := flow.Window(sales, "totals", flow.Tumbling(5*time.Minute), addCount)
	flow.Sink(totals, "ignore", func(context.Context, flow.Pane[string, int]) error { return nil })
	printAndRun(f, flow.Late[Sale](totals))
	// Output: {jam 2 1}
}

func ExampleEarlyWindow() {
	f, sales := shop(Sale{"tea", 1, 2}, Sale{"tea", 61, 3})
	updates := flow.EarlyWindow(sales, "totals", flow.Tumbling(time.Hour), time.Minute, addCount)
	printAndRun(f, flow.Map(updates, "describe", func(_ context.Context, u flow.Update[string, int]) (string, error) {
		return fmt.Sprint(u.Value, " early: ", u.Early, ", flushed: ", u.Flushed), nil
	}))
	// Output:
	// 2 early: false, flushed: false
	// 3 early: false, flushed: true
}

func ExampleCombine() {
	f, sales := shop(Sale{"tea", 1, 2}, Sale{"tea", 6, 3})
	totals := flow.Window(sales, "totals", flow.Sliding(10*time.Minute, 5*time.Minute), addCount, flow.Combine(func(a, b int) int { return a + b }))
	printAndRun(f, flow.Map(totals, "value", func(_ context.Context, p flow.Pane[string, int]) (int, error) { return p.Value, nil }))
	// Output:
	// 2
	// 5
	// 3
}

func ExampleDaily() {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	var hours []time.Time
	for h := range 73 {
		hours = append(hours, time.Date(2026, time.October, 24, 0, 0, 0, 0, berlin).Add(time.Duration(h)*time.Hour))
	}
	f := flow.New("hours", qos.Linear(1))
	timed := flow.EventTime(flow.FromSlice(f, "hours", hours), func(t time.Time) time.Time { return t }, 0)
	days := flow.Window(flow.KeyBy(timed, time.Time.Year), "count", flow.Daily(berlin), func(n int, _ time.Time) int { return n + 1 })
	printAndRun(f, flow.Map(days, "describe", func(_ context.Context, p flow.Pane[int, int]) (string, error) {
		return fmt.Sprint(p.Start.In(berlin).Format("2 January has "), p.Value), nil
	}))
	// Output:
	// 24 October has 24
	// 25 October has 25
	// 26 October has 24
}
