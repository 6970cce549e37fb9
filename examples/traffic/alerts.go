package main

import (
	"context"
	"slices"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const (
	alertDeadline = 20 * time.Millisecond

	// A slowdown is a fall from cruising to crawling within suddenly.
	cruisingKMH, crawlingKMH = 80, 30
	suddenly                 = 30 * time.Second

	// An incident is that many vehicles slowing down in one cell within that time.
	incidentVehicles = 4
	incidentWithin   = 3 * time.Minute
)

// alertFlow warns of each sudden slowdown. A late warning is worthless, and
// an early one no better than one just in time, so the cost is a deadline. With an objective, the runtime finds its penalty.
func alertFlow(source source[gps.Fix], objective float64, warn func(context.Context, alert) error, data dataDir) *flow.Flow {
	cost := qos.Deadline(alertDeadline, 100)
	if objective > 0 {
		cost = qos.SLO(objective, alertDeadline)
	}
	f := flow.New("alerts", cost, data.options()...)
	fixes := source.addTo(f, "fixes")
	slowdowns := flow.Process(flow.KeyBy(fixes, vehicleOf), "detect", detect, data.forgetting()...)
	alerts := flow.Process(flow.KeyBy(slowdowns, func(s grid.Slowdown) grid.Cell { return s.Cell }), "confirm", confirm)
	flow.Sink(alerts, "warn", warn)
	keep(data, alerts, alertsDir, encodeAlert)
	return f
}

type driver struct {
	Course   course
	Cruising time.Time // when last seen cruising
}

func detect(_ context.Context, vehicle string, d *driver, fix gps.Fix, emit func(grid.Slowdown)) error {
	cell, ok := d.Course.follow(fix)
	switch {
	case fix.Speed >= cruisingKMH:
		d.Cruising = fix.Time
	case ok && fix.Speed <= crawlingKMH && fix.Time.Sub(d.Cruising) <= suddenly:
		d.Cruising = time.Time{}
		emit(grid.Slowdown{Vehicle: vehicle, Time: fix.Time, Position: grid.Position{Lat: fix.Lat, Lon: fix.Lon}, Cell: cell})
	}
	return nil
}

// alert is a slowdown, with the earliest of those that bear it out.
type alert struct {
	Latest, First grid.Slowdown
	Vehicles      int
}

func confirm(_ context.Context, _ grid.Cell, recent *[]grid.Slowdown, s grid.Slowdown, emit func(alert)) error {
	*recent = append(slices.DeleteFunc(*recent, func(old grid.Slowdown) bool {
		return old.Vehicle == s.Vehicle || s.Time.Sub(old.Time).Abs() > incidentWithin
	}), s)
	if len(*recent) > incidentVehicles {
		*recent = slices.Delete(*recent, 0, 1)
	}
	emit(alert{Latest: s, First: (*recent)[0], Vehicles: len(*recent)})
	return nil
}
