package grid

import (
	"cmp"
	"slices"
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

// Jam is a run of neighbouring congested cells with one direction.
type Jam struct {
	Position            // the centre of its slowest cell
	Direction Direction `json:"direction"`
	KMH       float64   `json:"speed_kmh"`
	Cells     int       `json:"cells"`
}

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
		slowest := slices.MinFunc(members, func(a, b Speed) int { return cmp.Compare(a.KMH, b.KMH) })
		jam := Jam{Position: slowest.Centre(), Direction: cell.Direction, Cells: len(members)}
		for _, member := range members {
			jam.KMH += member.KMH / float64(len(members))
		}
		jams = append(jams, jam)
	}
	slices.SortStableFunc(jams, func(a, b Jam) int { return cmp.Or(b.Cells-a.Cells, cmp.Compare(a.KMH, b.KMH)) })
	return jams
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
			open = append(open, Cell{cell.Row + i/3 - 1, cell.Col + i%3 - 1, cell.Direction})
		}
	}
	return members
}
