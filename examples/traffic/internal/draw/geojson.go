package draw

import (
	"io"
	"math"

	"github.com/actord/actord/examples/traffic/internal/grid"
)

type feature struct {
	Type       string   `json:"type"`
	Geometry   geometry `json:"geometry"`
	Properties any      `json:"properties"`
}

type geometry struct {
	Type        string `json:"type"`
	Coordinates any    `json:"coordinates"`
}

// stroke and stroke-width are simplestyle properties, which web viewers draw.
type cellProperties struct {
	Kind string `json:"kind"`
	grid.Speed
	Congested   bool   `json:"congested"`
	Stroke      string `json:"stroke"`
	StrokeWidth int    `json:"stroke-width"`
}

type incidentProperties struct {
	Kind string `json:"kind"`
	grid.Incident
}

// GeoJSON writes a FeatureCollection: for each cell a line across it in the
// direction of travel, and for each incident a point.
func GeoJSON(w io.Writer, m grid.Map) error {
	features := []feature{}
	for _, cell := range m.Cells {
		from, to := lane(cell.Cell)
		properties := cellProperties{"cell", cell, m.Congested(cell), colour(m, cell), 4}
		properties.KMH = math.Round(cell.KMH*1000) / 1000
		features = append(features, feature{"Feature", geometry{"LineString", [][2]float64{lonLat(from), lonLat(to)}}, properties})
	}
	for _, incident := range m.Incidents {
		features = append(features, feature{"Feature", geometry{"Point", lonLat(incident.Position)}, incidentProperties{"incident", incident}})
	}
	return JSON(w, struct {
		Type     string    `json:"type"`
		Features []feature `json:"features"`
	}{"FeatureCollection", features})
}

func lonLat(p grid.Position) [2]float64 {
	return [2]float64{math.Round(min(max(p.Lon, -180), 180)*1e6) / 1e6, math.Round(min(max(p.Lat, -90), 90)*1e6) / 1e6}
}

// lane returns the ends of a line across a cell. It keeps to the right of the
// centre, so that opposite directions do not hide each other.
func lane(c grid.Cell) (from, to grid.Position) {
	const reach, aside = 0.46 / grid.CellsPerDegree, 0.17 / grid.CellsPerDegree
	north := map[grid.Direction]float64{grid.North: 1, grid.South: -1}[c.Direction]
	east := map[grid.Direction]float64{grid.East: 1, grid.West: -1}[c.Direction]
	lat, lon := c.Centre().Lat-east*aside, c.Centre().Lon+north*aside
	return grid.Position{Lat: lat - north*reach, Lon: lon - east*reach}, grid.Position{Lat: lat + north*reach, Lon: lon + east*reach}
}
