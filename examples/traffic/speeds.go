package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const (
	maxGap       = 10 * time.Minute // between two fixes that give a direction
	fixesPerCell = 50
	// forgetVehicles keeps a live feed's state from growing with every vehicle ever seen.
	forgetVehicles = time.Hour
)

// mapFlow keeps the current speed of each cell. A stale map is a nuisance in
// proportion to its age, so the cost is linear.
func mapFlow(source source[gps.Fix], show func(context.Context, grid.Speed) error, data dataDir) *flow.Flow {
	f := flow.New("map", qos.Linear(10), data.options(flow.Spread())...)
	fixes := source.addTo(f, "fixes")
	selected := flow.Process(flow.KeyBy(fixes, vehicleOf), "select", selectCell, data.forgetting(flow.Parallel(2))...)
	projected := flow.Process(flow.KeyBy(selected, func(s sample) grid.Cell { return s.Cell }), "project", project, flow.Parallel(2))
	averaged := flow.Map(projected, "average", average)
	flow.Sink(averaged, "map", show)
	keep(data, averaged, speedsDir, encodeSpeed)
	return f
}

func vehicleOf(fix gps.Fix) string { return fix.Vehicle }

// course is what is known of where a vehicle is going. Like every value, key
// and state here it has exported fields, so that it can be sent to another node.
type course struct {
	Last      gps.Fix
	Direction grid.Direction
}

// follow takes the vehicle's next fix, and returns its cell if it has a direction.
func (c *course) follow(fix gps.Fix) (grid.Cell, bool) {
	gap := fix.Time.Sub(c.Last.Time)
	switch {
	case gap <= 0:
		return grid.Cell{}, false
	case gap > maxGap: // as is the first, whose last fix has the zero time
		c.Direction = ""
	default: // a vehicle that has not moved keeps its direction
		c.Direction = cmp.Or(grid.DirectionOf(fix.Offset(c.Last)), c.Direction)
	}
	c.Last = fix
	return grid.CellAt(fix.Lat, fix.Lon, c.Direction), c.Direction != ""
}

// sample is what one fix says of one cell.
type sample struct {
	Cell    grid.Cell
	Reading reading
}

type reading struct {
	Time time.Time
	Seq  int64
	KMH  float64
}

func selectCell(_ context.Context, _ string, c *course, fix gps.Fix, emit func(sample)) error {
	if cell, ok := c.follow(fix); ok {
		emit(sample{cell, reading{fix.Time, fix.Seq, fix.Speed}})
	}
	return nil
}

// projection is the speeds of a cell's latest fixes.
type projection struct {
	Cell   grid.Cell
	KMH    []float64
	Latest time.Time
}

// project orders readings by time and then by place in the input, not by
// arrival, so that the map is the same however the replicas above interleave.
func project(_ context.Context, cell grid.Cell, latest *[]reading, s sample, emit func(projection)) error {
	place, _ := slices.BinarySearchFunc(*latest, s.Reading, func(a, b reading) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq))
	})
	*latest = slices.Insert(*latest, place, s.Reading)
	if len(*latest) > fixesPerCell {
		*latest = slices.Delete(*latest, 0, 1)
	}
	speeds := make([]float64, len(*latest)) // a copy: what is emitted must not change
	for i, r := range *latest {
		speeds[i] = r.KMH
	}
	emit(projection{cell, speeds, (*latest)[len(*latest)-1].Time})
	return nil
}

func average(_ context.Context, p projection) (grid.Speed, error) {
	sum := 0.0
	for _, kmh := range p.KMH {
		sum += kmh
	}
	return grid.Speed{Cell: p.Cell, KMH: sum / float64(len(p.KMH)), Samples: len(p.KMH), Latest: p.Latest}, nil
}
