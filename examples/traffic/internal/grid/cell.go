package grid

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// Direction is the compass point nearest to a vehicle's course.
type Direction string

// The directions. The zero value is none.
const (
	North Direction = "N"
	South Direction = "S"
	East  Direction = "E"
	West  Direction = "W"
)

// DirectionOf returns the direction of a move. A tie goes to North or South,
// and no move has no direction.
func DirectionOf(north, east float64) Direction {
	switch {
	case north == 0 && east == 0:
		return ""
	case north >= math.Abs(east):
		return North
	case -north >= math.Abs(east):
		return South
	case east > 0:
		return East
	}
	return West
}

// Bound returns the direction as a road sign has it, such as "northbound".
func (d Direction) Bound() string {
	return map[Direction]string{North: "north", South: "south", East: "east", West: "west"}[d] + "bound"
}

// CellsPerDegree makes a cell about 1.1 km from south to north.
const CellsPerDegree = 100

// Cell is one direction of travel in one square of the grid.
type Cell struct {
	Row       int       `json:"row"`
	Col       int       `json:"col"`
	Direction Direction `json:"direction"`
}

// CellAt returns the cell of a position.
func CellAt(lat, lon float64, d Direction) Cell {
	return Cell{int(math.Floor(lat * CellsPerDegree)), int(math.Floor(lon * CellsPerDegree)), d}
}

// Centre returns the middle of the cell.
func (c Cell) Centre() Position {
	return Position{(float64(c.Row) + 0.5) / CellsPerDegree, (float64(c.Col) + 0.5) / CellsPerDegree}
}

// Compare orders cells by row, column and direction.
func (c Cell) Compare(other Cell) int {
	return cmp.Or(cmp.Compare(c.Row, other.Row), cmp.Compare(c.Col, other.Col), cmp.Compare(c.Direction, other.Direction))
}

// Touches reports whether traffic runs the same way in two cells that are
// neighbours, or the same.
func (c Cell) Touches(other Cell) bool {
	return c.Direction == other.Direction && max(c.Row-other.Row, other.Row-c.Row, c.Col-other.Col, other.Col-c.Col) <= 1
}

// Position is a point on the earth, in degrees.
type Position struct {
	Lat float64 `json:"latitude"`
	Lon float64 `json:"longitude"`
}

func (p Position) String() string { return fmt.Sprintf("%.3f, %.3f", p.Lat, p.Lon) }

// Speed is the mean speed of the latest fixes in a cell.
type Speed struct {
	Cell
	KMH     float64 `json:"speed_kmh"`
	Samples int     `json:"samples"`
	// Latest is the time of the newest fix. The cbor tag lets it go to other nodes.
	Latest time.Time `json:"-" cbor:"latest"`
}
