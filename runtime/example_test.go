package runtime_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// An urgent flow and a bulk flow share the cores. Each says what lateness costs.
func ExampleRun() {
	celsius := []float64{71, 93, 68, 97}

	alerts := flow.New("alerts", qos.Deadline(20*time.Millisecond, 100))
	hot := flow.Filter(flow.FromSlice(alerts, "readings", celsius), "hot", func(c float64) bool { return c > 90 })
	flow.Sink(hot, "page", func(_ context.Context, c float64) error {
		fmt.Println("too hot:", c)
		return nil
	})

	archive := flow.New("archive", qos.Linear(0.01))
	flow.Sink(flow.FromSlice(archive, "readings", celsius), "store", func(context.Context, float64) error { return nil })

	report, err := runtime.Run(context.Background(), []*flow.Flow{alerts, archive})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Flows {
		fmt.Println(f.Name, "delivered", f.Delivered, "of", f.Emitted)
	}
	// Output:
	// too hot: 93
	// too hot: 97
	// alerts delivered 2 of 4
	// archive delivered 4 of 4
}

// A long-lived node takes jobs, and lets them go, while others run.
func ExampleStart() {
	ctx, orders := context.Background(), make(chan string)
	f := flow.New("orders", qos.Linear(1))
	flow.Sink(flow.FromChan(f, "placed", orders), "save", func(_ context.Context, order string) error {
		fmt.Println("saved", order)
		return nil
	}, flow.Server("database"), flow.Parallel(1))

	node, err := runtime.Start(ctx, runtime.WithServer("database", 8))
	if err != nil {
		log.Fatal(err)
	}
	job, err := node.Deploy(ctx, f)
	if err != nil {
		log.Fatal(err)
	}
	orders <- "tea"
	orders <- "cups"
	fmt.Println(job.Drain(ctx), node.Shutdown(ctx))
	// Output:
	// saved tea
	// saved cups
	// <nil> <nil>
}

// A wrong graph is refused before anything starts.
func ExampleRun_wrongGraph() {
	f := flow.New("alerts", qos.Linear(1))
	flow.Filter(flow.FromSlice(f, "readings", []int{1}), "hot", func(c int) bool { return c > 90 })
	_, err := runtime.Run(context.Background(), []*flow.Flow{f})
	fmt.Println(err)
	// Output:
	// flow "alerts": stage "hot" has no sink below it; add flow.Sink, or remove the stage
}
