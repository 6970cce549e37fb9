package flow_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/flowtest"
)

func minute(m int) time.Time { return time.Unix(int64(60*m), 0) }

func priced(s Sale, p Price, _ bool) string { return fmt.Sprint(s, p.Cents) }

func takes[T comparable](t *testing.T, out *flowtest.Output[T], want ...T) {
	t.Helper()
	if got := out.Take(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALookupIsTheSameUnderAnyInterleaving(outer *testing.T) {
	rapid.Check(outer, func(r *rapid.T) {
		const disorder = 3
		item, broadcast := rapid.SampledFrom([]string{"tea", "jam", "egg"}), rapid.Bool().Draw(r, "broadcast")
		var sales []Sale
		var prices []Price
		for i := range rapid.IntRange(0, 30).Draw(r, "n") {
			sales = append(sales, Sale{item.Draw(r, "sold"), i - rapid.IntRange(0, disorder).Draw(r, "behind"), i})
			prices = append(prices, Price{item.Draw(r, "priced"), i - rapid.IntRange(0, disorder).Draw(r, "behind"), rapid.IntRange(0, 3).Draw(r, "cents")})
		}
		var want, got []string
		for _, s := range sales {
			latest := Price{Minute: -100}
			for _, p := range prices {
				if (broadcast || p.Item == s.Item) && p.Minute <= s.Minute && p.Minute >= latest.Minute {
					latest = p
				}
			}
			want = append(want, priced(s, latest, true))
		}
		steps, replicas := rapid.SliceOfN(rapid.IntRange(0, 11), 80, 80).Draw(r, "steps"), flow.Parallel(rapid.IntRange(1, 3).Draw(r, "replicas"))
		synctest.Test(outer, func(t *testing.T) {
			f := flow.New("shop", qos.Linear(1), flow.Durable())
			left, right := flowtest.NewInput[Sale](f, "sales", nil), flowtest.NewInput[Price](f, "prices", nil)
			values := flow.KeyBy(flow.EventTime(left.Stream, Sale.At, disorder*time.Minute), Sale.What)
			rows := flow.EventTime(right.Stream, Price.At, disorder*time.Minute)
			var out *flowtest.Output[string]
			if broadcast {
				out = flowtest.NewOutput(flow.Broadcast(values, rows, "price", func(s Sale, p Price) string { return priced(s, p, true) }, replicas), "out")
			} else {
				out = flowtest.NewOutput(flow.Lookup(values, flow.KeyBy(rows, Price.What), "price", Price.Withdrawn, priced, replicas), "out")
			}
			job := flowtest.Start(t, f)
			for _, step := range steps {
				switch {
				case step < 5 && len(sales) > 0:
					left.Send(sales[0])
					sales = sales[1:]
				case step >= 5 && step < 10 && len(prices) > 0:
					right.Send(prices[0])
					prices = prices[1:]
				case step == 10 && len(sales)%4 == 1:
					job.Checkpoint()
				case step == 11 && len(sales)%4 == 2:
					job.Crash()
				}
			}
			left.Send(sales...)
			left.End()
			right.Send(prices...)
			right.End()
			job.Checkpoint()
			got = out.Take()
		})
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestValuesWaitUntilATableWithNoTimesHasLoaded(t *testing.T) {
	for _, at := range []func(Sale) time.Time{nil, Sale.At} {
		synctest.Test(t, func(t *testing.T) {
			f, prices := flow.New("shop", qos.Linear(1)), make(chan Price)
			sales := flowtest.NewInput(f, "sales", at)
			rows := flow.KeyBy(flow.FromChan(f, "prices", prices, flow.IdleAfter(time.Minute)), Price.What)
			out := flowtest.NewOutput(flow.Lookup(flow.KeyBy(sales.Stream, Sale.What), rows, "price", Price.Withdrawn,
				func(_ Sale, p Price, _ bool) int { return p.Cents }), "out")
			flowtest.Start(t, f)
			sales.Send(Sale{Item: "tea"})
			for cents := range 5 {
				prices <- Price{Item: "tea", Cents: cents}
				time.Sleep(20 * time.Second)
			}
			takes(t, out)
			if at != nil {
				sales.Watermark(minute(1))
			}
			time.Sleep(time.Minute)
			takes(t, out, 4)
			for _, cents := range []int{7, 0} {
				prices <- Price{Item: "tea", Cents: cents}
				synctest.Wait()
				sales.Send(Sale{Item: "tea", Minute: 1})
				takes(t, out, cents)
			}
		})
	}
}

func TestSettingsThatHaveNeverSpokenHaveNotLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("shop", qos.Linear(1))
		settings := make(chan int)
		sales, limits := flowtest.NewInput[Sale](f, "sales", nil), flow.FromChan(f, "limits", settings, flow.IdleAfter(time.Minute))
		out := flowtest.NewOutput(flow.Broadcast(flow.KeyBy(sales.Stream, Sale.What), limits, "check", func(_ Sale, limit int) int { return limit }), "out")
		flowtest.Start(t, f)
		sales.Send(Sale{})
		time.Sleep(2 * time.Minute)
		takes(t, out)
		settings <- 7
		synctest.Wait()
		takes(t, out, 7)
	})
}

func TestASettingReachesEveryReplicaAndOutlivesACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, limits := flow.New("shop", qos.Linear(1), flow.Durable()), make(chan int)
		sales := flowtest.NewInput[int](f, "sales", nil)
		out := flowtest.NewOutput(flow.Broadcast(flow.KeyBy(sales.Stream, func(v int) int { return v }), flow.FromChan(f, "limits", limits, flow.AllowRestartLoss()), "check",
			func(_, limit int) int { return limit }, flow.Parallel(5)), "out")
		job := flowtest.Start(t, f)
		many := make([]int, 100)
		for i := range many {
			many[i] = i
		}
		sales.Send(many...)
		job.Checkpoint()
		takes(t, out)
		for limit := 1; limit <= 3; limit++ {
			limits <- limit
			job.Checkpoint()
			if job.Crash(); limit == 1 {
				takes(t, out, slices.Repeat([]int{1}, 100)...)
			}
			sales.Send(many...)
			job.Checkpoint()
			takes(t, out, slices.Repeat([]int{limit}, 100)...)
		}
		if records := job.Report().Checkpoint.Records; records > 6 {
			t.Errorf("the checkpoint has %d records", records)
		}
	})
}

func TestLateValuesOfEachSideAndRowsThatExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("shop", qos.Linear(1))
		sales, prices := flowtest.NewInput(f, "sales", Sale.At), flowtest.NewInput(f, "prices", Price.At)
		left, right := flow.KeyBy(sales.Stream, Sale.What), flow.KeyBy(prices.Stream, Price.What)
		cents := flow.Lookup(left, right, "price", nil, func(_ Sale, p Price, _ bool) int { return p.Cents }, flow.EventTTL(time.Hour))
		pairs := flow.Join(left, right, "join", time.Minute, func(Sale, Price) int { return 0 })
		flowtest.NewOutput(pairs, "pairs")
		out, lateSales, latePrices := flowtest.NewOutput(cents, "out"), flowtest.NewOutput(flow.Late[Sale](cents), "late"), flowtest.NewOutput(flow.Late[Price](pairs), "too late")
		job := flowtest.Start(t, f)
		prices.Watermark(minute(10))
		sales.Watermark(minute(5))
		prices.Send(Price{"tea", 1, 30})
		sales.Send(Sale{"tea", 4, 1}, Sale{"tea", 9, 1}, Sale{"tea", 10, 1}, Sale{"tea", 69, 1}, Sale{"tea", 70, 1})
		sales.End()
		prices.End()
		takes(t, out, 0, 30, 30, 0)
		takes(t, lateSales, Sale{"tea", 4, 1})
		takes(t, latePrices, Price{"tea", 1, 30})
		if dropped := job.Report().Dropped; dropped != 0 {
			t.Errorf("%d were dropped", dropped)
		}
	})
}

func TestEventTTLFreesStateAndIgnoresTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := flow.New("shop", qos.Linear(1), flow.Durable())
		sales := flowtest.NewInput(f, "sales", Sale.At)
		out := flowtest.NewOutput(flow.Distinct(flow.KeyBy(sales.Stream, Sale.What), "once", flow.EventTTL(time.Hour), flow.Queryable()), "out")
		job := flowtest.Start(t, f)
		sales.Send(Sale{"tea", 0, 1}, Sale{"jam", 0, 1})
		time.Sleep(2 * time.Hour)
		sales.Send(Sale{"tea", 59, 1})
		job.Checkpoint()
		job.Crash()
		sales.Watermark(minute(60))
		for item, want := range map[string]bool{"tea": true, "jam": false} {
			if _, found, err := runtime.Query[bool](t.Context(), job.Node, "shop", "once", item); found != want || err != nil {
				t.Errorf("%s is kept: %v, %v", item, found, err)
			}
		}
		sales.Send(Sale{"tea", 118, 1}, Sale{"tea", 178, 1})
		job.Checkpoint()
		takes(t, out, Sale{"tea", 0, 1}, Sale{"jam", 0, 1}, Sale{"tea", 178, 1})
	})
}

func TestWrongTablesAndWindowsAreRefused(t *testing.T) {
	sum := flow.Combine(func(a, b int) int { return a + b })
	for want, build := range map[string]func(timed, untimed flow.Keyed[string, Sale]){
		"put flow.EventTime on the values": func(timed, untimed flow.Keyed[string, Sale]) {
			flow.Lookup(untimed, timed, "x", nil, func(Sale, Sale, bool) int { return 0 })
		},
		"needs flow.EventTime": func(_, untimed flow.Keyed[string, Sale]) { flow.Distinct(untimed, "x", flow.EventTTL(time.Hour)) },
		"no late values of type int": func(timed, _ flow.Keyed[string, Sale]) {
			flow.Late[int](flow.Window(timed, "x", flow.Tumbling(time.Hour), addCount))
		},
		"results are of type string": func(timed, _ flow.Keyed[string, Sale]) {
			flow.Window(timed, "x", flow.Sliding(time.Hour, time.Minute), func(string, Sale) string { return "" }, sum)
		},
		"time zone is nil":        func(timed, _ flow.Keyed[string, Sale]) { flow.Window(timed, "x", flow.Daily(nil), addCount) },
		"a session can have none": func(timed, _ flow.Keyed[string, Sale]) { flow.Window(timed, "x", flow.Session(1).Offset(1), addCount) },
		"results of sessions":     func(timed, _ flow.Keyed[string, Sale]) { flow.EarlyWindow(timed, "x", flow.Session(1), 1, addCount) },
		"from 1 to 10000":         func(timed, _ flow.Keyed[string, Sale]) { flow.Top(timed, "x", 0, func(_, _ Sale) int { return 0 }) },
		"an answer is a copy": func(timed, _ flow.Keyed[string, Sale]) {
			flow.Aggregate(timed, "x", func(c chan int, _ Sale) chan int { return c }, flow.Queryable())
		},
	} {
		f, timed := shop()
		build(timed, flow.KeyBy(flow.FromSlice(f, "other", []Sale{}), Sale.What))
		if _, err := runtime.Run(context.Background(), []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error should say %q, and is: %v", want, err)
		}
	}
}
