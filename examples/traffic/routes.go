package main

import (
	"context"
	"math"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const (
	routeDeadline = 200 * time.Millisecond

	router        = "router"
	routerLatency = 10 * time.Millisecond
	// routerCapacity is the drivers that it can serve in an hour of the generated day.
	routerCapacity = 1350
)

// routeFlow advises each driver who joins the road. A driver can do without
// advice, and has no use for it late, so the flow is sheddable: when a crowd
// asks at once, burst control turns some away to serve the rest in time.
func routeFlow(source source[gps.Fix]) *flow.Flow {
	f := flow.New("routes", qos.Deadline(routeDeadline, 0.1), flow.Sheddable())
	flow.Sink(source.addTo(f, "drivers"), "route", askRouter, flow.Server(router))
	return f
}

// routeOptions gives a node what routeFlow needs. The router grows with the
// replay's pace, so that the same crowd is too much for it.
func routeOptions(speedup float64) []runtime.Option {
	connections := min(math.Ceil(routerCapacity*routerLatency.Hours()*speedup), maxWorkers)
	// A slot needs enough drivers to show a burst, but a burst goes unchecked for one.
	slot := min(max(scaled(90*time.Second, speedup), routeDeadline/4), routeDeadline)
	return []runtime.Option{
		runtime.WithServer(router, int(connections)),
		runtime.WithBurstControl(burst.Config{Slot: slot, Horizon: 10 * slot}),
	}
}

// askRouter only waits, where a real monitor would call a routing service.
func askRouter(ctx context.Context, _ gps.Fix) error {
	sleepUntil(ctx, time.Now().Add(routerLatency))
	return ctx.Err()
}

// firstFixes returns the fix with which each vehicle joins the road.
func firstFixes(fixes []gps.Fix) (first []gps.Fix) {
	seen := map[string]bool{}
	for _, fix := range fixes {
		if !seen[fix.Vehicle] {
			seen[fix.Vehicle], first = true, append(first, fix)
		}
	}
	return first
}
