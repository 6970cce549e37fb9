package main

import (
	"context"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const (
	routeDeadline = 200 * time.Millisecond

	// The routing service takes this many calls at once, and each this long.
	router            = "router"
	routerConnections = 22
	routerLatency     = 10 * time.Millisecond

	// burstSlot is about five minutes of the generated day.
	burstSlot = 50 * time.Millisecond
)

// routeFlow advises each driver who joins the road. A driver can do without
// advice, and has no use for it late, so the flow is sheddable: when a crowd
// asks at once, burst control turns some away to serve the rest in time.
func routeFlow(source source[gps.Fix]) *flow.Flow {
	f := flow.New("routes", qos.Deadline(routeDeadline, 0.1), flow.Sheddable())
	flow.Sink(flow.Source(f, "drivers", source), "route", askRouter, flow.Server(router))
	return f
}

// routeOptions gives a node what routeFlow needs.
func routeOptions() []runtime.Option {
	return []runtime.Option{
		runtime.WithServer(router, routerConnections),
		runtime.WithBurstControl(burst.Config{Slot: burstSlot, Horizon: 10 * burstSlot}),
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
