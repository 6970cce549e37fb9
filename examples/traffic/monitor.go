package main

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/runtime/flow"
)

// monitor is where the flows end. Its sinks are the only way that results
// reach the program, so the stages above them could run on any node.
type monitor struct {
	onIncident func(grid.Incident) // if set, hears of each as it is confirmed
	objective  float64             // for the alerts, or 0

	mu           sync.Mutex
	cells        map[grid.Cell]grid.Speed
	incidents    grid.IncidentLog
	archiveBytes int64
}

func newMonitor() *monitor { return &monitor{cells: map[grid.Cell]grid.Speed{}} }

// flows returns the same graphs on every node. Only the owner runs their sources and sinks.
func (m *monitor) flows(in feeds, data dataDir) []*flow.Flow {
	key := data.key
	if data.path == "" { // nothing is kept, so nothing need be opened again
		rand.Read(key[:])
	}
	flows := []*flow.Flow{
		alertFlow(everyFix(in.alerts), m.objective, m.warn, data),
		mapFlow(everyFix(in.speeds), m.show, data),
		archiveFlow(hourlyTracks(in.archive), key, m.store, data),
	}
	if in.drivers != nil {
		flows = append(flows, routeFlow(everyFix(in.drivers)))
	}
	return flows
}

func (m *monitor) show(_ context.Context, speed grid.Speed) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cells[speed.Cell] = speed
	return nil
}

func (m *monitor) warn(_ context.Context, a alert) error {
	if a.Vehicles < incidentVehicles {
		return nil
	}
	m.mu.Lock()
	incident, isNew := m.incidents.Add(a.First, a.Latest)
	m.mu.Unlock()
	if isNew && m.onIncident != nil {
		m.onIncident(incident)
	}
	return nil
}

// store only counts. With a data directory, the files are kept there.
func (m *monitor) store(_ context.Context, file []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.archiveBytes += int64(len(file))
	return nil
}

// state returns the map so far, and the size of the archive.
func (m *monitor) state() (grid.Map, int64) {
	m.mu.Lock()
	cells, incidents, size := slices.Collect(maps.Values(m.cells)), m.incidents.Incidents(), m.archiveBytes
	m.mu.Unlock()
	return grid.NewMap(cells, incidents), size
}

// latest returns the time of the newest fix on the map.
func (m *monitor) latest() (newest time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, speed := range m.cells {
		if speed.Latest.After(newest) {
			newest = speed.Latest
		}
	}
	return newest
}
