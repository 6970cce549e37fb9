package grid

import (
	"slices"
	"testing"
	"time"
)

func TestDirectionOf(t *testing.T) {
	for move, want := range map[[2]float64]Direction{
		{0, 0}: "", {1, 1}: North, {1, -1}: North, {-1, 1}: South, {1, 2}: East, {-1, -2}: West,
	} {
		if got := DirectionOf(move[0], move[1]); got != want {
			t.Errorf("%v: got %q, want %q", move, got, want)
		}
	}
}

func TestJamsAreConnectedSlowCellsOfOneDirection(t *testing.T) {
	cells := []Speed{
		{Cell{0, 0, North}, 30, 50}, {Cell{1, 1, North}, 10, 50}, {Cell{2, 1, North}, 20, 50},
		{Cell{1, 1, South}, 39, 10},
		{Cell{3, 1, North}, 5, 9},   // too few fixes
		{Cell{2, 1, South}, 40, 50}, // not slow enough
	}
	for row := range 10 {
		cells = append(cells, Speed{Cell{row, 9, North}, 100, 50})
	}
	centre := Cell{1, 1, North}.Centre()
	if got, want := NewMap(cells, nil).Jams, []Jam{{centre, North, 20, 3}, {centre, South, 39, 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAGrowingQueueIsOneIncident(t *testing.T) {
	var log IncidentLog
	for _, c := range []struct {
		minute int64
		cell   Cell
		isNew  bool
	}{
		{0, Cell{9, 0, North}, true},
		{10, Cell{8, 0, North}, false},
		{11, Cell{8, 0, South}, true},
		{20, Cell{7, 0, North}, false},
		{21, Cell{2, 0, North}, true},
		{36, Cell{7, 0, North}, true},
	} {
		s := Slowdown{Time: time.Unix(c.minute*60, 0), Cell: c.cell}
		if _, isNew := log.Add(s, s); isNew != c.isNew {
			t.Errorf("%+v: new is %v", c, isNew)
		}
	}
}
