package grid

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// A cell is congested below CongestedShare of the free speed, on the word of
// at least MinSamples fixes.
const (
	CongestedShare = 0.4
	MinSamples     = 10
)

// Map is the state of the roads at one time.
type Map struct {
	Cells []Speed // by row, column and direction
	// FreeSpeed is what traffic does here when it flows: the 85th percentile
	// of the cells. City buses and freeway cars have no threshold in common.
	FreeSpeed float64
	Jams      []Jam // the largest first
	Incidents []Incident
}

// Jam is a group of neighbouring congested cells. It may have several
// directions, as a road that runs north-west has cells of both N and W.
type Jam struct {
	Position               // the centre of Middle
	Middle     Cell        `json:"-"` // the cell nearest to all the others
	Directions []Direction `json:"directions"`
	KMH        float64     `json:"speed_kmh"`
	Cells      int         `json:"cells"`
	Latest     time.Time   `json:"latest"` // of its fixes
}

// Heading returns the jam's directions in words.
func (j Jam) Heading() string {
	switch len(j.Directions) {
	case 1:
		return j.Directions[0].Bound()
	case len(directions):
		return "all ways"
	}
	names := make([]string, len(j.Directions))
	for i, d := range j.Directions {
		names[i] = string(d)
	}
	return "going " + strings.Join(names, "/")
}

var directions = []Direction{North, South, East, West}

// NewMap finds the jams among cells, which it sorts and keeps.
func NewMap(cells []Speed, incidents []Incident) Map {
	slices.SortFunc(cells, func(a, b Speed) int { return a.Compare(b.Cell) })
	m := Map{Cells: cells, FreeSpeed: freeSpeed(cells), Incidents: incidents}
	m.Jams = m.findJams()
	return m
}

// Congested reports whether a cell of the map is part of a jam.
func (m Map) Congested(s Speed) bool {
	return s.Samples >= MinSamples && s.KMH < CongestedShare*m.FreeSpeed
}

func freeSpeed(cells []Speed) float64 {
	for _, enough := range []int{MinSamples, 1} {
		var speeds []float64
		for _, cell := range cells {
			if cell.Samples >= enough {
				speeds = append(speeds, cell.KMH)
			}
		}
		if len(speeds) > 0 {
			slices.Sort(speeds)
			return speeds[len(speeds)*85/100]
		}
	}
	return 0
}

func (m Map) findJams() []Jam {
	unclaimed := map[Cell]Speed{}
	for _, cell := range m.Cells {
		if m.Congested(cell) {
			unclaimed[cell.Cell] = cell
		}
	}
	var jams []Jam
	for _, cell := range m.Cells {
		members := claim(unclaimed, cell.Cell)
		if len(members) == 0 {
			continue
		}
		jams = append(jams, jamOf(members))
	}
	slices.SortStableFunc(jams, func(a, b Jam) int { return cmp.Or(b.Cells-a.Cells, cmp.Compare(a.KMH, b.KMH)) })
	return jams
}

func jamOf(cells []Speed) Jam {
	newest := slices.MaxFunc(cells, func(a, b Speed) int { return a.Latest.Compare(b.Latest) })
	middle := middleOf(cells)
	jam := Jam{Position: middle.Centre(), Middle: middle, Cells: len(cells), Latest: newest.Latest}
	for _, cell := range cells {
		jam.KMH += cell.KMH / float64(len(cells))
	}
	for _, d := range directions {
		if slices.ContainsFunc(cells, func(s Speed) bool { return s.Direction == d }) {
			jam.Directions = append(jam.Directions, d)
		}
	}
	return jam
}

func middleOf(cells []Speed) Cell {
	var rows, cols int
	for _, cell := range cells {
		rows, cols = rows+cell.Row, cols+cell.Col
	}
	distance := func(s Speed) float64 {
		return math.Hypot(float64(s.Row*len(cells)-rows), float64(s.Col*len(cells)-cols))
	}
	return slices.MinFunc(cells, func(a, b Speed) int { return cmp.Compare(distance(a), distance(b)) }).Cell
}

// claim removes from cells, and returns, all that are connected to start.
func claim(cells map[Cell]Speed, start Cell) []Speed {
	var members []Speed
	for open := []Cell{start}; len(open) > 0; open = open[1:] {
		cell, ok := cells[open[0]]
		if !ok {
			continue
		}
		delete(cells, cell.Cell)
		members = append(members, cell)
		for i := range 9 {
			for _, d := range directions {
				open = append(open, Cell{cell.Row + i/3 - 1, cell.Col + i%3 - 1, d})
			}
		}
	}
	return members
}
