package gps

import (
	"slices"

	"github.com/actord/actord/runtime/tabular"
)

const (
	timeColumn = iota
	latColumn
	lonColumn
	speedColumn
	vehicleColumn
	northColumn
	eastColumn
	idColumn // one that may be the vehicle's, or only the row's
)

// Roles are what a user may name a column for, in the order of those above.
var Roles = []string{"time", "latitude", "longitude", "speed", "vehicle", "ns", "ew"}

const noColumn = "none"

var speedNames = []string{"speed", "velocity", "gps speed", "vehicle speed", "ground speed", "spd", "sog", "speed over ground"}

func columns(named map[string]string) []tabular.Column {
	speeds := slices.Clone(speedNames)
	for _, name := range speedNames {
		for _, unit := range []Unit{KilometresPerHour, MilesPerHour, MetresPerSecond, Knots} {
			for _, spelling := range unitNames[unit] {
				speeds = append(speeds, name+spelling, name+"in"+spelling)
			}
		}
	}
	all := []tabular.Column{
		timeColumn: {Kind: tabular.Time, OrPrefixed: true, Names: []string{
			"time", "timestamp", "datetime", "unix time", "timestamp utc", "time utc", "datetime utc", "timestamp ms", "time ms",
			"gps time", "fix time", "recorded at", "recorded at time", "base datetime", "epoch", "utc", "ts", "t", "date"}},
		latColumn: {Kind: tabular.Number, OrPrefixed: true, Labelled: true, Names: []string{
			"latitude", "lat", "latitude deg", "lat deg", "gps latitude", "gps lat", "position latitude", "location lat", "latitude n/s", "y"}},
		lonColumn: {Kind: tabular.Number, OrPrefixed: true, Labelled: true, Names: []string{
			"longitude", "lon", "lng", "long", "longitude deg", "lon deg", "gps longitude", "gps lon", "position longitude", "location long", "longitude e/w", "x"}},
		speedColumn: {Kind: tabular.Number, OrPrefixed: true, Labelled: true, Optional: true, Names: speeds},
		vehicleColumn: {Optional: true, OrPrefixed: true, Names: []string{
			"vehicle id", "vehicle", "veh id", "vehicle ref", "vehicle no", "vehicle number", "vehicle name", "vehicle label", "vid",
			"car id", "car", "bus id", "bus", "taxi id", "taxi", "truck id", "device id", "device", "unit id", "driver id", "plate", "mmsi"}},
		northColumn: {Optional: true, Names: []string{"n/s", "north/south", "latitude n/s", "lat ns", "lat dir", "latitude direction", "lat hemisphere", "latitude hemisphere", "latitude ref", "gps latitude ref"}},
		eastColumn:  {Optional: true, Names: []string{"e/w", "east/west", "longitude e/w", "lon ew", "lon dir", "longitude direction", "lon hemisphere", "longitude hemisphere", "longitude ref", "gps longitude ref"}},
		idColumn:    {Optional: true, Names: []string{"track id", "trajectory id", "trip id", "id", "uid", "user id", "user", "ship id", "icao24"}},
	}
	for c, role := range Roles {
		if heading := named[role]; heading == noColumn {
			all[c].Names = nil
		} else if heading != "" {
			all[c].Names, all[c].Optional, all[c].OrPrefixed = []string{heading}, false, false
		}
	}
	if named["vehicle"] != "" {
		all[idColumn].Names = nil
	}
	return all
}
