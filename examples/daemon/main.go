// Daemon is a long-running program of your own: one flow and two flags, with
// the rest from package daemon.
//
//	go run ./examples/daemon --limit 95    # the dashboard is at http://127.0.0.1:7780
//	go run ./examples/daemon status
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

func main() {
	flags := new(flag.FlagSet)
	limit := flags.Float64("limit", 90, "Raise an alert above this many `degrees` Celsius.")
	sensors := flags.Int("sensors", 20, "Read `N` generated sensors.")

	setup := func(ctx context.Context, node *runtime.Node) error {
		return daemon.Deploy(ctx, node, alerts(*sensors, *limit))
	}
	os.Exit(daemon.Run(context.Background(), os.Args[1:], setup, daemon.WithFlags(flags)))
}

type reading struct {
	Sensor  int
	Celsius float64
}

func alerts(sensors int, limit float64) *flow.Flow {
	f := flow.New("alerts", qos.Deadline(20*time.Millisecond, 100))
	readings := flow.Source(f, "readings", func(ctx context.Context, out *flow.Emitter[reading]) error {
		for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for sensor := range sensors {
				if err := out.Emit(ctx, reading{sensor, 60 + 10*rand.NormFloat64()}); err != nil {
					return err // the node is draining
				}
			}
		}
		return nil
	})
	hot := flow.Filter(readings, "hot", func(r reading) bool { return r.Celsius > limit })
	flow.Sink(hot, "page", func(_ context.Context, r reading) error {
		_, err := fmt.Printf("sensor %d is at %.1f °C\n", r.Sensor, r.Celsius)
		return err
	})
	return f
}
