package freeway

import (
	"math"
	"sort"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
)

// bends trace the road from south to north.
var bends = []gps.Fix{
	{Lat: 37.502, Lon: -121.972}, {Lat: 37.533, Lon: -122.002}, {Lat: 37.549, Lon: -122.019},
	{Lat: 37.566, Lon: -122.036}, {Lat: 37.597, Lon: -122.063}, {Lat: 37.608, Lon: -122.068},
	{Lat: 37.633, Lon: -122.084}, {Lat: 37.646, Lon: -122.094}, {Lat: 37.666, Lon: -122.107},
	{Lat: 37.688, Lon: -122.131}, {Lat: 37.711, Lon: -122.157}, {Lat: 37.731, Lon: -122.179},
	{Lat: 37.752, Lon: -122.202}, {Lat: 37.770, Lon: -122.220}, {Lat: 37.781, Lon: -122.243},
	{Lat: 37.796, Lon: -122.274}, {Lat: 37.803, Lon: -122.296},
}

// Places on the road, in kilometres from its southern end.
var (
	bendKM     = measure(bends)
	fremontKM  = bendKM[1]
	haywardKM  = bendKM[7]
	leandroKM  = bendKM[10]
	coliseumKM = bendKM[12]
	lengthKM   = bendKM[len(bends)-1]
)

func measure(points []gps.Fix) []float64 {
	km := make([]float64, len(points))
	for i := 1; i < len(points); i++ {
		km[i] = km[i-1] + math.Hypot(points[i].Offset(points[i-1]))/1000
	}
	return km
}

func positionAt(km float64) grid.Position {
	i := min(max(sort.SearchFloat64s(bendKM, km), 1), len(bends)-1)
	from, to := bends[i-1], bends[i]
	part := (km - bendKM[i-1]) / (bendKM[i] - bendKM[i-1])
	return grid.Position{Lat: from.Lat + part*(to.Lat-from.Lat), Lon: from.Lon + part*(to.Lon-from.Lon)}
}

// Landmarks returns names to put on a map of the road.
func Landmarks() map[string]grid.Position {
	return map[string]grid.Position{
		"Fremont":     positionAt(fremontKM),
		"Union City":  positionAt(bendKM[4]),
		"Hayward":     positionAt(bendKM[8]),
		"San Leandro": positionAt(leandroKM),
		"Coliseum":    positionAt(coliseumKM),
		"Oakland":     positionAt(bendKM[15]),
	}
}
