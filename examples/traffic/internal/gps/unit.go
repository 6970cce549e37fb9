package gps

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
)

// Unit is a unit of speed, as the km/h in one of it. Zero is unknown.
type Unit float64

// The units of speed.
const (
	KilometresPerHour Unit = 1
	MilesPerHour      Unit = 1.609344
	Knots             Unit = 1.852
	MetresPerSecond   Unit = 3.6
)

// unitNames lists each unit's spellings, the usual one first.
var unitNames = map[Unit][]string{
	KilometresPerHour: {"km/h", "kph", "kmph", "km/hr", "km per hour"},
	MilesPerHour:      {"mph", "mi/h", "miles per hour"},
	Knots:             {"knots", "kn", "kt", "kts"},
	MetresPerSecond:   {"m/s", "mps", "m/sec", "metres per second", "meters per second"},
}

func (u Unit) String() string {
	if names, ok := unitNames[u]; ok {
		return names[0]
	}
	return "unknown"
}

// UnmarshalText reads a unit's name, for use as a flag.
func (u *Unit) UnmarshalText(text []byte) error {
	if *u = unitNamed(string(text)); *u == 0 {
		return fmt.Errorf("%q is not a unit of speed; use km/h, mph, m/s or knots", text)
	}
	return nil
}

func unitNamed(name string) Unit {
	for unit, names := range unitNames {
		for _, known := range names {
			if letters(known) == letters(name) {
				return unit
			}
		}
	}
	return 0
}

// unitInHeading finds the unit in "speed_kmh" or "Speed (in mph)".
func unitInHeading(heading string) Unit {
	for _, name := range speedNames {
		if rest, ok := strings.CutPrefix(letters(heading), letters(name)); ok {
			if unit := unitNamed(strings.TrimPrefix(rest, "in")); unit != 0 {
				return unit
			}
		}
	}
	return 0
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// unitEvidence compares the speeds that vehicles report with the distances
// they cover.
type unitEvidence struct {
	last              lastFixes
	covered, reported float64 // sums of speeds: in km/h, and in the file's unit
	steps             int
}

func (e *unitEvidence) add(fix Fix) {
	last, ok := e.last.advance(fix)
	// Over a long gap a straight line says little of the road taken, and a
	// parked vehicle's jitter says nothing.
	if !ok || fix.Time.Sub(last.Time) > 5*time.Minute || !(fix.Speed+last.Speed > 0) {
		return
	}
	if speed := fix.speedSince(last); speed <= MaxSpeed {
		e.covered += speed
		e.reported += (fix.Speed + last.Speed) / 2
		e.steps++
	}
}

func (t *table) likelyNote() string {
	return fmt.Sprintf("speeds are in %v, since %s; --speed-unit overrides", t.likely, t.because)
}

// choose goes by the distances, or failing that by the table's header, and says which.
func (e *unitEvidence) choose(t *table, opts Options) (Unit, error) {
	unit, err := e.unit()
	if t.likely != 0 && err != nil || t.likely == Knots && unit == MilesPerHour || t.likely == MilesPerHour && unit == Knots {
		opts.notef("%s", t.likelyNote())
		return t.likely, nil
	} else if err == nil {
		opts.notef("speeds are in %v, judging by the distances covered; --speed-unit overrides", unit)
	}
	return unit, err
}

// unit returns the nearest of the common units. Knots are so near mph that they must fit closely.
func (e *unitEvidence) unit() (Unit, error) {
	const (
		advice    = "; pass --speed-unit km/h, mph, m/s or knots"
		tolerance = 1.5
	)
	if e.covered == 0 {
		return 0, errors.New("the speed column names no unit, and no vehicle moves between fixes less than 5 minutes apart, which would show it" + advice)
	}
	measured := e.covered / e.reported
	misfit := func(u Unit) float64 { return math.Abs(math.Log(measured / float64(u))) }
	if misfit(Knots) < 0.04 {
		return Knots, nil
	}
	best := KilometresPerHour
	for _, unit := range []Unit{MilesPerHour, MetresPerSecond} {
		if misfit(unit) < misfit(best) {
			best = unit
		}
	}
	if misfit(best) > math.Log(tolerance) {
		return 0, fmt.Errorf("the speed column names no unit, and none fits: by the distances covered, one of it is %.2g km/h"+advice, measured)
	}
	return best, nil
}

// lastFixes remembers the latest fix of each vehicle.
type lastFixes struct {
	byVehicle map[string]Fix
	added     int
}

// advance returns the fix before this one, if the vehicle has an earlier one.
func (l *lastFixes) advance(fix Fix) (Fix, bool) {
	if l.byVehicle == nil {
		l.byVehicle = map[string]Fix{}
	}
	last, known := l.byVehicle[fix.Vehicle]
	if known && !fix.Time.After(last.Time) {
		return Fix{}, false
	}
	l.byVehicle[fix.Vehicle] = fix
	if l.added++; l.added%1_000_000 == 0 { // an endless stream must not keep every vehicle
		for vehicle, old := range l.byVehicle {
			if fix.Time.Sub(old.Time) > time.Hour {
				delete(l.byVehicle, vehicle)
			}
		}
	}
	return last, known
}
