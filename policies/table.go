package policies

import (
	"math"
	"slices"
	"time"

	"github.com/actord/actord/qos"
)

// A table's cells double in width after each 32 of them, as floating-point
// numbers do, so the bits of 1 + age/unit give an age's cell with no search.
const (
	cellBits     = 5
	fractionBits = 52 - cellBits
	bitsOfOne    = 1023 << 52

	// drift is the change in a mean delay at which a table is built anew.
	drift = 0.1
)

// A table holds E[cost′(age + X)] by age, in cost a second, where X is a sum of
// exponential delays. It is immutable.
type table struct {
	cost  qos.Func
	means []float64 // of the delays, in nanoseconds

	unit, perUnit float64
	points        []point
	endsFlat      bool // the slope is 0 past the last point

	peak, risesUntil time.Duration
}

type point struct {
	slope float64
	area  float64 // under slope, from age 0; in nanoseconds × slope
}

func newTable(cost qos.Func, means []float64) *table {
	t := &table{cost: cost, means: means, unit: slices.Max(means)}
	if knee, _ := cost.Knee(); knee > 0 {
		t.unit = float64(knee) / 3 // puts the knee on the edge of a cell
	}
	t.perUnit = 1 / t.unit
	cells := t.cellSlopes()
	for len(cells) > 1 && cells[len(cells)-1] == 0 && cells[len(cells)-2] == 0 {
		cells, t.endsFlat = cells[:len(cells)-1], true
	}
	slopes := t.smooth(cells)

	t.points = make([]point, len(slopes))
	t.points[0].slope = slopes[0]
	t.risesUntil = longest
	peak := 0
	for i := 1; i < len(slopes); i++ {
		t.points[i] = point{slopes[i], t.points[i-1].area + t.width(i-1)*(slopes[i-1]+slopes[i])/2}
		if slopes[i] > slopes[peak] {
			peak = i
		}
		if slopes[i] < slopes[i-1]*(1-1e-9) {
			t.risesUntil = min(t.risesUntil, t.edge(i-1))
		}
	}
	t.peak = t.edge(peak)
	return t
}

// cellSlopes returns the mean slope of each cell. Differences of cost see a
// step, which has no slope.
func (t *table) cellSlopes() []float64 {
	end := time.Duration(min(max(1024*t.unit, float64(time.Hour)), float64(longest)))
	slopes := make([]float64, 0, 1024)
	before := t.cost.Cost(0)
	for i := 0; t.edge(i) < end; i++ {
		// The extra nanosecond counts a deadline in the cell that it ends.
		after := t.cost.Cost(t.edge(i+1) + 1)
		slopes = append(slopes, min(max(after-before, 0)*1e9/t.width(i), 1e280))
		before = after
	}
	return slopes
}

// smooth averages the cells' slopes over each delay in turn, and returns the
// result at their edges. An exponential delay has no memory, so the average at
// one edge follows from that at the next, and a delay takes one backward pass.
func (t *table) smooth(cells []float64) []float64 {
	knee, hasKnee := t.cost.Knee()
	edges := make([]float64, len(cells)+1)
	edges[len(cells)] = cells[len(cells)-1]
	for pass, mean := range t.means {
		right := edges[len(cells)]
		for i := len(cells) - 1; i >= 0; i-- {
			left := edges[i]
			if pass == 0 {
				left, right = cells[i], cells[i]
			}
			reach := mean
			if hasKnee && t.edge(i) > knee {
				// A second, later deadline must be seen from proportionally as far.
				reach = max(mean, float64(t.edge(i))/float64(4*len(t.means)))
			}
			x := t.width(i) / reach
			within := -math.Expm1(-x) // the chance that the delay ends in this cell
			toRight := max(within/x-(1-within), 0)
			edges[i] = (within-toRight)*left + toRight*right + (1-within)*edges[i+1]
			right = left
		}
	}
	return edges
}

// fits reports whether t is near enough to the table for these arguments.
func (t *table) fits(cost qos.Func, means []float64) bool {
	near := func(built, now float64) bool { return math.Abs(now-built) <= drift*built }
	return t.cost == cost && slices.EqualFunc(t.means, means, near)
}

// edge returns the age at which a cell starts.
func (t *table) edge(cell int) time.Duration {
	x := math.Float64frombits(bitsOfOne + uint64(cell)<<fractionBits)
	return time.Duration(min(math.Round((x-1)*t.unit), float64(2*longest)))
}

func (t *table) width(cell int) float64 {
	return t.unit * float64(uint64(1)<<(cell>>cellBits)) / (1 << cellBits)
}

// locate returns an age's cell, and how far through the cell it is.
func (t *table) locate(age time.Duration) (int, float64) {
	bits := math.Float64bits(1+float64(max(age, 0))*t.perUnit) - bitsOfOne
	return int(bits >> fractionBits), float64(int64(bits&(1<<fractionBits-1))) / (1 << fractionBits)
}

func (t *table) slope(age time.Duration) float64 {
	i, part := t.locate(age)
	switch {
	case i < len(t.points)-1:
		return t.points[i].slope + part*(t.points[i+1].slope-t.points[i].slope)
	case t.endsFlat:
		return 0
	}
	return t.cost.Slope(age) // so old that the delay to come makes no difference
}

// meanSlope returns the average slope between two ages, given in either order.
func (t *table) meanSlope(from, to time.Duration) float64 {
	from, to = min(from, to), max(from, to)
	first, firstPart := t.locate(from)
	last, lastPart := t.locate(to)
	if first == last || last >= len(t.points)-1 && !t.endsFlat {
		return t.slope(from + (to-from)/2)
	}
	return max(t.area(last, lastPart)-t.area(first, firstPart), 0) / float64(to-from)
}

func (t *table) area(cell int, part float64) float64 {
	if cell >= len(t.points)-1 {
		return t.points[len(t.points)-1].area
	}
	left, right := t.points[cell], t.points[cell+1]
	return left.area + t.width(cell)*part*(left.slope+part*(right.slope-left.slope)/2)
}
