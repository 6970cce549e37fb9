package grid

import (
	"reflect"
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

func TestJamsAreConnectedSlowCells(t *testing.T) {
	var cells []Speed
	add := func(cell Cell, kmh float64, samples int) {
		cells = append(cells, Speed{cell, kmh, samples, time.Unix(int64(cell.Row), 0)})
	}
	add(Cell{0, 0, West}, 30, 50)
	add(Cell{1, 1, North}, 12, 50)
	add(Cell{2, 1, North}, 18, 50)
	add(Cell{3, 1, North}, 5, 9)   // too few fixes
	add(Cell{3, 1, South}, 40, 50) // not slow enough
	add(Cell{4, 1, South}, 39, 10)
	for row := range 10 {
		add(Cell{row, 9, North}, 100, 50)
	}
	want := []Jam{
		{Position{0.015, 0.015}, Cell{1, 1, North}, []Direction{North, West}, 20, 3, time.Unix(2, 0)},
		{Position{0.045, 0.015}, Cell{4, 1, South}, []Direction{South}, 39, 1, time.Unix(4, 0)},
	}
	if got := NewMap(cells, nil).Jams; !reflect.DeepEqual(got, want) {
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
