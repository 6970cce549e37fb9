package gps

import (
	"math"
	"time"
)

// Fix is one report of where a vehicle was.
type Fix struct {
	Vehicle  string
	Time     time.Time
	Lat, Lon float64 // degrees
	Speed    float64 // km/h
	// Seq grows with the fix's place in the input. It orders fixes of equal time.
	Seq int64
}

// MetresPerDegree is the length of a degree of latitude.
const MetresPerDegree = 6_371_008.8 * math.Pi / 180

// Offset returns how many metres north and east of from the fix lies. It takes
// the earth to be flat, as it nearly is between two fixes.
func (f Fix) Offset(from Fix) (north, east float64) {
	return (f.Lat - from.Lat) * MetresPerDegree,
		math.Remainder(f.Lon-from.Lon, 360) * math.Cos(f.Lat*math.Pi/180) * MetresPerDegree
}

// speedSince returns the km/h of a straight line from an earlier fix.
func (f Fix) speedSince(last Fix) float64 {
	return math.Hypot(f.Offset(last)) / f.Time.Sub(last.Time).Seconds() * float64(MetresPerSecond)
}
