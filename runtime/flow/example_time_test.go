package flow_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Click is something that a user did, some minutes after noon.
type Click struct {
	User   string
	Minute int
}

func (c Click) Who() string   { return c.User }
func (c Click) At() time.Time { return time.Date(2026, 1, 1, 12, c.Minute, 0, 0, time.UTC) }

func printAndRun[T any](f *flow.Flow, results flow.Stream[T]) {
	flow.Sink(results, "print", func(_ context.Context, v T) error {
		_, err := fmt.Println(v)
		return err
	})
	if _, err := runtime.Run(context.Background(), []*flow.Flow{f}); err != nil {
		log.Fatal(err)
	}
}

func describeCount(_ context.Context, p flow.Pane[string, int]) (string, error) {
	return fmt.Sprintf("%s-%s %s: %d", p.Start.Format("15:04"), p.End.Format("15:04"), p.Key, p.Value), nil
}

func ExampleWindow() {
	f := flow.New("clicks", qos.Linear(1))
	clicks := flow.FromSlice(f, "log", []Click{{"a", 1}, {"b", 4}, {"a", 6}, {"a", 4}})
	byUser := flow.KeyBy(flow.EventTime(clicks, Click.At, 2*time.Minute), Click.Who)
	counts := flow.Window(byUser, "count", flow.Tumbling(5*time.Minute), func(n int, _ Click) int { return n + 1 })
	printAndRun(f, flow.Map(counts, "describe", describeCount))
	// Output:
	// 12:00-12:05 a: 2
	// 12:00-12:05 b: 1
	// 12:05-12:10 a: 1
}

func ExampleSession() {
	f := flow.New("visits", qos.Linear(1))
	clicks := flow.FromSlice(f, "log", []Click{{"a", 0}, {"a", 8}, {"a", 40}})
	byUser := flow.KeyBy(flow.EventTime(clicks, Click.At, 0), Click.Who)
	visits := flow.Window(byUser, "count", flow.Session(10*time.Minute), func(n int, _ Click) int { return n + 1 })
	printAndRun(f, flow.Map(visits, "describe", describeCount))
	// Output:
	// 12:00-12:18 a: 2
	// 12:40-12:50 a: 1
}

func ExampleJoin() {
	f := flow.New("conversions", qos.Linear(1))
	read := func(name string, clicks ...Click) flow.Keyed[string, Click] {
		return flow.KeyBy(flow.EventTime(flow.FromSlice(f, name, clicks), Click.At, 0), Click.Who)
	}
	views, orders := read("views", Click{"a", 0}, Click{"b", 1}), read("orders", Click{"a", 3}, Click{"b", 30})
	printAndRun(f, flow.Join(views, orders, "match", 5*time.Minute, func(view, order Click) string {
		return fmt.Sprint(view.User, " ordered after ", order.At().Sub(view.At()))
	}))
	// Output: a ordered after 3m0s
}

func ExampleLeftJoin() {
	f := flow.New("conversions", qos.Linear(1))
	read := func(name string, clicks ...Click) flow.Keyed[string, Click] {
		return flow.KeyBy(flow.EventTime(flow.FromSlice(f, name, clicks), Click.At, 0), Click.Who)
	}
	views, orders := read("views", Click{"a", 0}, Click{"b", 1}), read("orders", Click{"a", 3}, Click{"a", 4})
	printAndRun(f, flow.LeftJoin(views, orders, "match", 0, 5*time.Minute, func(view Click, orders []Click) string {
		return fmt.Sprint(view.User, " made ", len(orders), " orders")
	}))
	// Output:
	// a made 2 orders
	// b made 0 orders
}

func ExampleBatch() {
	f := flow.New("inserts", qos.Linear(1))
	printAndRun(f, flow.Batch(flow.FromSlice(f, "rows", []int{1, 2, 3, 4, 5}), "batch", 2, time.Minute))
	// Output:
	// [1 2]
	// [3 4]
	// [5]
}

func ExampleProcessTimed() {
	f := flow.New("absences", qos.Linear(1))
	clicks := flow.FromSlice(f, "log", []Click{{"a", 0}, {"b", 1}, {"b", 9}, {"b", 17}})
	printAndRun(f, flow.ProcessTimed(flow.KeyBy(flow.EventTime(clicks, Click.At, 0), Click.Who), "watch",
		func(_ context.Context, slot *flow.Slot[string, Click], c Click, _ func(string)) error {
			slot.State = c
			slot.WakeAt(slot.Now().Add(10 * time.Minute))
			return nil
		},
		func(_ context.Context, slot *flow.Slot[string, Click], emit func(string)) error {
			if !slot.Final() { // the log has only ended
				emit(slot.Key + " has been away since " + slot.State.At().Format("15:04"))
			}
			slot.Delete()
			return nil
		}))
	// Output: a has been away since 12:00
}

func ExampleTryMap() {
	f := flow.New("numbers", qos.Linear(1))
	numbers, failures := flow.TryMap(flow.FromSlice(f, "lines", []string{"1", "two", "3"}), "parse",
		func(_ context.Context, line string) (int, error) { return strconv.Atoi(line) })
	sum := 0
	flow.Sink(numbers, "add", func(_ context.Context, n int) error { sum += n; return nil })
	printAndRun(f, failures)
	fmt.Println(sum)
	// Output:
	// {two parse strconv.Atoi: parsing "two": invalid syntax}
	// 4
}

func ExampleNewService() {
	ctx := context.Background()
	f := flow.New("squares", qos.Deadline(10*time.Millisecond, 100), flow.Defaults(flow.OnError(flow.Skip)))
	service := flow.NewService(f, "requests", func(requests flow.Stream[int]) flow.Stream[int] {
		positive := flow.Filter(requests, "check", func(n int) bool { return n > 0 })
		return flow.Map(positive, "square", func(_ context.Context, n int) (int, error) { return n * n, nil })
	})
	node, err := runtime.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := node.Deploy(ctx, f); err != nil {
		log.Fatal(err)
	}

	fmt.Println(service.Call(ctx, 7))
	fmt.Println(service.Call(ctx, -1))
	if err := node.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 49 <nil>
	// 0 the request got no answer
}
