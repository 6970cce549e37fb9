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

type order struct{ Tier, Customer string }

func ExampleClasses() {
	charge := func(_ context.Context, o order) (string, error) { return "charged " + o.Customer, nil }

	f := flow.New("checkout", qos.Deadline(time.Second, 1), flow.CallerContext(), flow.DropExpired())
	checkout := flow.NewService(f, "orders", func(orders flow.Stream[order]) flow.Stream[string] {
		orders = flow.Classes(orders, func(o order) string { return o.Tier }, map[string]qos.Func{
			"gold": qos.SLO(0.99, 50*time.Millisecond),
		})
		orders = flow.FairBy(orders, func(o order) string { return o.Customer })
		return flow.Map(orders, "charge", charge, flow.Server("bank"), flow.Unordered())
	})

	ctx := context.Background()
	node, err := runtime.Start(ctx, runtime.WithServer("bank", 8), runtime.WithServerRate("bank", 100))
	if err == nil {
		defer func() { _ = node.Shutdown(ctx) }()
		_, err = node.Deploy(ctx, f)
	}
	if err != nil {
		log.Fatal(err) //nolint:gocritic // nothing has begun
	}
	fmt.Println(checkout.Call(ctx, order{"gold", "acme"}))
	// Output: charged acme <nil>
}

// Two jobs share the parsing of one stream. It is urgent for as long as the alarms subscribe.
func ExamplePublish() {
	parses := 0
	ingest := flow.New("ingest", qos.Linear(0.01))
	readings := flow.Publish(flow.Map(flow.FromSlice(ingest, "lines", []string{"71", "104", "69"}), "parse",
		func(_ context.Context, line string) (int, error) { parses++; return strconv.Atoi(line) }), "readings")

	alarms := flow.New("alarms", qos.SLO(0.99, 20*time.Millisecond))
	hot := flow.Filter(flow.Subscribe(alarms, "readings", readings), "hot", func(degrees int) bool { return degrees > 100 })
	flow.Sink(hot, "ring", func(_ context.Context, degrees int) error { fmt.Println("alarm:", degrees); return nil })

	drawn := 0
	chart := flow.New("chart", qos.Linear(0.1))
	latest := flow.Subscribe(chart, "readings", readings, flow.OnFull(flow.DropOldest)) // so that it holds nobody back
	flow.Sink(latest, "draw", func(context.Context, int) error { drawn++; return nil })

	_, err := runtime.Run(context.Background(), []*flow.Flow{ingest, alarms, chart})
	fmt.Println(parses, "parsed,", drawn, "drawn,", err)
	// Output:
	// alarm: 104
	// 3 parsed, 3 drawn, <nil>
}
