package draw

import (
	"math"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
)

// vector is a place or a move in the picture, in pixels.
type vector struct{ x, y float64 }

func (v vector) plus(w vector) vector   { return vector{v.x + w.x, v.y + w.y} }
func (v vector) minus(w vector) vector  { return vector{v.x - w.x, v.y - w.y} }
func (v vector) times(k float64) vector { return vector{v.x * k, v.y * k} }
func (v vector) dot(w vector) float64   { return v.x*w.x + v.y*w.y }
func (v vector) length() float64        { return math.Hypot(v.x, v.y) }
func (v vector) unit() vector           { return v.times(1 / v.length()) }
func (v vector) right() vector          { return vector{-v.y, v.x} }

// trace is where a cell's traffic runs within it. It lets the cell's arrow lie
// along the road, where arrows at the cells' centres would make a staircase.
type trace struct {
	places  []vector
	heading vector // the sum of the unit vectors of the moves
}

func (v view) traces(fixes []gps.Fix) map[grid.Cell]*trace {
	traces := map[grid.Cell]*trace{}
	latest := map[string]gps.Fix{}
	for _, fix := range fixes {
		last := latest[fix.Vehicle]
		latest[fix.Vehicle] = fix
		north, east := fix.Offset(last)
		cell := grid.CellAt(fix.Lat, fix.Lon, grid.DirectionOf(north, east))
		if cell.Direction == "" || fix.Time.Sub(last.Time) > 10*time.Minute {
			continue
		}
		t := traces[cell]
		if t == nil {
			t = &trace{}
			traces[cell] = t
		}
		t.places = append(t.places, v.at(grid.Position{Lat: fix.Lat, Lon: fix.Lon}))
		t.heading = t.heading.plus(vector{east, -north}.unit())
	}
	return traces
}

// span returns the middle, the direction and the length of the traffic.
func (t *trace) span() (middle, along vector, length float64) {
	share := 1 / float64(len(t.places))
	for _, place := range t.places {
		middle = middle.plus(place.times(share))
	}
	along = t.heading.unit()
	variance := 0.0
	for _, place := range t.places {
		d := place.minus(middle).dot(along)
		variance += d * d * share
	}
	return middle, along, math.Sqrt(12 * variance) // exact for evenly spread fixes
}

func (v view) thickness() float64 { return min(max(0.25*v.perLat/grid.CellsPerDegree-0.5, 2.5), 10) }

// arrowOf places a cell's arrow. Traffic keeps right, so that opposite
// directions do not hide each other.
func (v view) arrowOf(cell grid.Cell, traces map[grid.Cell]*trace) (middle, along vector, length float64) {
	t := traces[cell]
	if t == nil {
		from, to := lane(cell)
		t = &trace{[]vector{v.at(cell.Centre())}, v.at(to).minus(v.at(from))}
	}
	middle, along, length = t.span()
	return middle.plus(along.right().times(0.62 * v.thickness())), along, length
}
