package draw

import (
	"math"
	"slices"

	"github.com/actord/actord/examples/traffic/internal/grid"
)

// view projects positions onto a rectangle of the picture, north up.
type view struct {
	left, top, width, height float64
	centre                   grid.Position
	perLat, perLon           float64 // pixels a degree
}

// newView fits the cells into a rectangle of at most the given size.
func newView(cells []grid.Speed, left, top, width, height float64) view {
	const margin, minSide = 1.2 / grid.CellsPerDegree, 520
	var lats, lons []float64
	for _, cell := range cells {
		lats, lons = append(lats, cell.Centre().Lat), append(lons, cell.Centre().Lon)
	}
	south, north := extent(lats)
	west, east := extent(lons)
	v := view{left: left, top: top, centre: grid.Position{Lat: (south + north) / 2, Lon: (west + east) / 2}}
	squeeze := max(math.Cos(v.centre.Lat*math.Pi/180), 0.05)
	tall, wide := (north-south)*1.06+2*margin, ((east-west)*1.14+2*margin)*squeeze
	v.perLat = min(height/tall, width/wide)
	v.perLon = v.perLat * squeeze
	v.width, v.height = math.Round(max(wide*v.perLat, minSide)), math.Round(max(tall*v.perLat, minSide))
	return v
}

// extent returns the range of values, less those far from all the rest: one
// stray fix on another continent should not shrink a city to a dot.
func extent(values []float64) (low, high float64) {
	if len(values) == 0 {
		return 0, 0
	}
	slices.Sort(values)
	tail := len(values) / 20
	low, high = values[tail], values[len(values)-1-tail]
	reach := max(high-low, 0.1)
	near := slices.DeleteFunc(values, func(v float64) bool { return v < low-reach || v > high+reach })
	return near[0], near[len(near)-1]
}

func (v view) place(p grid.Position) (x, y float64) {
	return v.left + v.width/2 + (p.Lon-v.centre.Lon)*v.perLon, v.top + v.height/2 - (p.Lat-v.centre.Lat)*v.perLat
}

func (v view) at(p grid.Position) vector {
	x, y := v.place(p)
	return vector{x, y}
}

func (v view) shows(p grid.Position) bool {
	x, y := v.place(p)
	return x >= v.left && x <= v.left+v.width && y >= v.top && y <= v.top+v.height
}

// roundStep returns the largest of 1, 2, 5, 10, 20 … or their tenths, hundredths … up to limit.
func roundStep(limit float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(limit)))
	for _, step := range []float64{5, 2} {
		if step*power <= limit {
			return step * power
		}
	}
	return power
}
