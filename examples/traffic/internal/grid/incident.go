package grid

import (
	"slices"
	"time"
)

// Slowdown is one vehicle losing most of its speed at once.
type Slowdown struct {
	Vehicle  string
	Time     time.Time
	Position Position
	Cell     Cell
}

// Incident is a place where vehicle after vehicle slowed down suddenly.
type Incident struct {
	Position            // of the first slowdown
	Direction Direction `json:"direction"`
	Vehicle   string    `json:"first_vehicle"`
	Start     time.Time `json:"start"`
	Confirmed time.Time `json:"confirmed"`
	Latest    time.Time `json:"latest"`
}

// incidentQuiet is how long an incident stays open with no slowdown near it.
const incidentQuiet = 15 * time.Minute

// IncidentLog tells new incidents from the queues behind known ones, whose
// tails move upstream and slow vehicles in cell after cell.
type IncidentLog struct {
	incidents []Incident
	open      []openIncident
}

type openIncident struct {
	index int
	cells []Cell
}

// Add records a run of slowdowns in one cell by its first and its latest. It
// returns the incident they belong to, and whether that is new.
func (l *IncidentLog) Add(first, latest Slowdown) (Incident, bool) {
	l.open = slices.DeleteFunc(l.open, func(o openIncident) bool {
		return first.Time.Sub(l.incidents[o.index].Latest) > incidentQuiet
	})
	for i, o := range l.open {
		if !slices.ContainsFunc(o.cells, first.Cell.Touches) {
			continue
		}
		if !slices.Contains(o.cells, first.Cell) {
			l.open[i].cells = append(o.cells, first.Cell)
		}
		l.incidents[o.index].Latest = latest.Time
		return l.incidents[o.index], false
	}
	incident := Incident{
		Position: first.Position, Direction: first.Cell.Direction, Vehicle: first.Vehicle,
		Start: first.Time, Confirmed: latest.Time, Latest: latest.Time,
	}
	l.open = append(l.open, openIncident{len(l.incidents), []Cell{first.Cell}})
	l.incidents = append(l.incidents, incident)
	return incident, true
}

// Incidents returns a copy of all so far, in the order they were confirmed.
func (l *IncidentLog) Incidents() []Incident { return slices.Clone(l.incidents) }
