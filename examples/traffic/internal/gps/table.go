package gps

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/actord/actord/runtime/tabular"
)

// The limits of what is read.
const (
	// MaxFixes is the most that Load holds in memory.
	MaxFixes = 20_000_000
	// MaxSpeed is the highest speed of a fix, in km/h.
	MaxSpeed = 1000
	// MaxVehicleBytes is the longest name of a vehicle.
	MaxVehicleBytes = 256
)

// namedSkips is how many skipped rows are named before they are only counted.
const namedSkips = 5

// DateOrder says whether the day or the month comes first in a date.
type DateOrder = tabular.DateOrder

// Options say how to read fixes.
type Options struct {
	// Unit overrides the unit of the speed column.
	Unit Unit
	// DateOrder says how to read 01/02/2024.
	DateOrder DateOrder
	// Note, if set, is told what was assumed and which rows were skipped.
	Note func(string)
}

func (o Options) notef(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

const (
	timeColumn = iota
	latColumn
	lonColumn
	speedColumn
	vehicleColumn
)

var speedNames = []string{"speed", "velocity", "gps speed", "vehicle speed", "ground speed", "spd", "sog"}

func columns() []tabular.Column {
	speeds := slices.Clone(speedNames)
	for _, name := range speedNames {
		for _, unit := range []Unit{KilometresPerHour, MilesPerHour, MetresPerSecond, Knots} {
			for _, spelling := range unitNames[unit] {
				speeds = append(speeds, name+spelling, name+"in"+spelling)
			}
		}
	}
	return []tabular.Column{
		timeColumn: {Kind: tabular.Time, Names: []string{
			"time", "timestamp", "datetime", "unix time", "timestamp utc", "time utc", "datetime utc", "timestamp ms", "time ms",
			"gps time", "fix time", "recorded at", "recorded at time", "base datetime", "epoch", "utc", "ts", "t", "date"}},
		latColumn: {Kind: tabular.Number, Names: []string{
			"latitude", "lat", "latitude deg", "lat deg", "gps latitude", "gps lat", "position latitude", "location lat", "y"}},
		lonColumn: {Kind: tabular.Number, Names: []string{
			"longitude", "lon", "lng", "long", "longitude deg", "lon deg", "gps longitude", "gps lon", "position longitude", "location long", "x"}},
		speedColumn: {Kind: tabular.Number, Optional: true, Names: speeds},
		vehicleColumn: {Optional: true, Names: []string{
			"vehicle id", "vehicle", "veh id", "vehicle ref", "vehicle no", "vehicle number", "vehicle name", "vehicle label", "vid",
			"car id", "car", "bus id", "bus", "taxi id", "taxi", "truck id", "device id", "device", "unit id", "driver id", "plate", "mmsi",
			"track id", "trajectory id", "trip id", "id"}},
	}
}

// table reads the fixes of one file, with speeds as the file has them.
type table struct {
	rows    *tabular.Reader
	name    string // for messages
	vehicle string // of every fix, where there is no column for it
	index   int    // among the files of the input
	unit    Unit
	skips   *skips
	usable  int
	refusal error // of the first row skipped

	hasSpeed, hasVehicle bool
}

func openTable(src io.Reader, name string, live bool, opts Options, skipped *skips) (*table, error) {
	rows, err := tabular.NewReader(src, tabular.Options{Columns: columns(), DateOrder: opts.DateOrder, Live: live})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t := &table{rows: rows, name: name, vehicle: vehicleNamedBy(name), unit: opts.Unit, skips: skipped}
	t.hasSpeed, t.hasVehicle = rows.Heading(speedColumn) != "", rows.Heading(vehicleColumn) != ""
	if t.unit == 0 {
		t.unit = unitInHeading(rows.Heading(speedColumn))
	}
	return t, nil
}

// isMobileCentury reports whether the header is one of that data set's two.
func (t *table) isMobileCentury() bool {
	header := letters(strings.Join(t.rows.Headings(), ""))
	return header == "unixtimelatitudelongitudespeed" || header == "unixtimelatitudelongitudepostmilespeed"
}

// next returns the next usable row, or io.EOF.
func (t *table) next() (Fix, error) {
	for {
		row, err := t.rows.Next()
		switch {
		case errors.Is(err, io.EOF) && t.usable > 0:
			return Fix{}, io.EOF
		case errors.Is(err, io.EOF) && t.refusal == nil:
			return Fix{}, fmt.Errorf("%s has a header and no rows", t.name)
		case errors.Is(err, io.EOF):
			return Fix{}, fmt.Errorf("%s has no usable row: %w", t.name, t.refusal)
		case errors.Is(err, tabular.ErrAmbiguousDate):
			return Fix{}, fmt.Errorf("%s: %w; pass --date-order dmy or --date-order mdy", t.name, err)
		case err != nil:
			return Fix{}, fmt.Errorf("%s: %w", t.name, err)
		}
		fix, err := t.parse(row)
		if err == nil {
			t.usable++
			return fix, nil
		}
		if t.refusal == nil {
			t.refusal = fmt.Errorf("line %d: %w", row.Line, err)
		}
		t.skips.add(t.name, row.Line, err)
	}
}

// A Seq holds the index of the file above the number of the line.
const lineBits = 40

func fileOf(fix Fix) int { return int(fix.Seq >> lineBits) }
func lineOf(fix Fix) int { return int(fix.Seq & (1<<lineBits - 1)) }

func (t *table) parse(row tabular.Row) (fix Fix, err error) {
	fix = Fix{Vehicle: t.vehicle, Seq: int64(t.index)<<lineBits | int64(row.Line)}
	if fix.Time, err = row.Time(timeColumn); err != nil {
		return fix, err
	}
	if year := fix.Time.Year(); year < 1970 || year > 2200 {
		return fix, fmt.Errorf("the year %d is outside 1970 to 2200", year)
	}
	if fix.Lat, err = coordinate(row, latColumn, "latitude", 90); err != nil {
		return fix, err
	}
	if fix.Lon, err = coordinate(row, lonColumn, "longitude", 180); err != nil {
		return fix, err
	}
	if t.hasSpeed {
		if fix.Speed, err = row.Number(speedColumn); err != nil {
			return fix, err
		}
		if fix.Speed < 0 || fix.Speed > MaxSpeed {
			return fix, fmt.Errorf("speed %v is outside 0 to %d km/h", fix.Speed, MaxSpeed)
		}
	}
	if t.hasVehicle {
		name := row.Text(vehicleColumn)
		if name == "" {
			return fix, errors.New("the vehicle is empty")
		} else if len(name) > MaxVehicleBytes {
			return fix, fmt.Errorf("the vehicle's name is longer than %d bytes", MaxVehicleBytes)
		}
		fix.Vehicle = unique.Make(name).Value() // a copy, so as not to keep the whole line
	}
	return fix, nil
}

func coordinate(row tabular.Row, column int, name string, limit float64) (float64, error) {
	degrees, err := row.Number(column)
	switch {
	case err != nil:
		return 0, err
	case degrees == 0:
		return 0, fmt.Errorf("%s is exactly 0, as from a receiver with no position", name)
	case math.Abs(degrees) > limit:
		return 0, fmt.Errorf("%s %v is outside ±%v", name, degrees, limit)
	}
	return degrees, nil
}

// inKilometresPerHour converts the fix's speed, or derives it if the file has
// none, and reports whether the result is believable. The unit must be known.
func (t *table) inKilometresPerHour(fix Fix, last *lastFixes) (Fix, bool) {
	how := "reported"
	if t.hasSpeed {
		fix.Speed *= float64(t.unit)
	} else if before, ok := last.advance(fix); ok {
		fix.Speed, how = fix.speedSince(before), "since the vehicle's last fix"
	}
	if fix.Speed > MaxSpeed {
		t.skips.add(t.name, lineOf(fix), fmt.Errorf("the speed %s, %.0f km/h, is over %d", how, fix.Speed, MaxSpeed))
	}
	return fix, fix.Speed <= MaxSpeed
}
