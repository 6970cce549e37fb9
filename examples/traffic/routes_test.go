package main

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/examples/traffic/internal/freeway"
	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestOneBurstIsRiddenOutAndOneContained(t *testing.T) {
	drivers := firstFixes(freeway.Generate(1, 1))
	for _, speedup := range []time.Duration{freeway.Length / generatedRun, 1500, 500} {
		t.Run(fmt.Sprint(int(speedup)), func(t *testing.T) { checkBursts(t, drivers, speedup) })
	}
}

func checkBursts(t *testing.T, drivers []gps.Fix, speedup time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		routes := routeFlow(everyFix(replay(drivers, float64(speedup), time.Time{})))
		report, err := runtime.Run(t.Context(), []*flow.Flow{routes}, routeOptions(float64(speedup))...)
		if err != nil {
			t.Fatal(err)
		}
		decided := func(action burst.Action, hour int) bool {
			return slices.ContainsFunc(report.Burst.Decisions, func(d burst.Decision) bool {
				return d.Action == action && drivers[0].Time.Add(d.At.Sub(start)*speedup).Hour() == hour
			})
		}
		if !decided(burst.RideOut, 12) || !decided(burst.Limit, 14) || !decided(burst.Lift, 15) || report.Burst.Counts[burst.Limit] != 1 {
			t.Errorf("the decisions are %+v", report.Burst.Decisions)
		}
		if f := report.Flows[0]; f.Dropped == 0 || f.OnTime != f.Delivered {
			t.Errorf("want some turned away, and the rest on time:\n%s", report)
		}
	})
}
