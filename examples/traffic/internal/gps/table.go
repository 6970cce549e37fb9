package gps

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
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
	// maxPieceBytes is the longest line of NMEA, and tag or text of GPX.
	maxPieceBytes = 1 << 20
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
	// Columns has the heading for some of the [Roles], or "none".
	Columns map[string]string
	// Note, if set, is told what was assumed and which rows were skipped.
	Note func(string)
}

func (o Options) notef(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// A reading is a fix with its speed as the input has it, or NaN. Or it is why a line cannot be a fix.
type reading struct {
	Fix
	line    int
	problem error
}

// table reads the fixes of one file or feed, in any format.
type table struct {
	read    func() (reading, error) // it ends with io.EOF
	name    string                  // for messages
	vehicle string                  // of every fix, where the input names none
	index   int                     // among the files of the input
	unit    Unit
	likely  Unit   // by the header, which is weaker evidence than the distances
	because string // why that is likely
	notes   []string
	skips   *skips
	usable  int
	refusal error // of the first row skipped

	hasSpeed, hasVehicle bool
	// isSnapshot is true of a feed, which may be empty, or repeat fixes of the one before.
	isSnapshot bool
}

var nmeaSentence = regexp.MustCompile(`\$[A-Z]{2}(RMC|GGA|GLL|ZDA|VTG|GSV|GSA|TXT),`)

// openTable tells the format by how the input begins.
func openTable(src io.Reader, name string, live bool, opts Options, skipped *skips) (*table, error) {
	t := &table{name: name, vehicle: vehicleNamedBy(name), unit: opts.Unit, skips: skipped}
	text, err := tabular.Decode(src)
	if err == nil {
		in := bufio.NewReader(text)
		switch start := beginning(in); {
		case isFeed(start):
			err = t.openFeed(in)
		case bytes.HasPrefix(bytes.TrimSpace(start), []byte("<")):
			t.openGPX(in)
		case nmeaSentence.Match(start) && !bytes.Contains(bytes.ToLower(start), []byte("lat")):
			t.openNMEA(in)
		default:
			err = t.openCSV(in, start, live, opts)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// beginning waits for no more than a line, since the input may be live.
func beginning(in *bufio.Reader) []byte {
	for n := 8; ; n = in.Buffered() + 1 {
		_, err := in.Peek(n)
		start, _ := in.Peek(in.Buffered())
		if err != nil || bytes.ContainsAny(bytes.TrimLeft(start, "\r\n"), "\r\n") {
			return start
		}
	}
}

// A Seq holds the index of the file above the number of the line.
const lineBits = 40

func fileOf(fix Fix) int { return int(fix.Seq >> lineBits) }
func lineOf(fix Fix) int { return int(fix.Seq & (1<<lineBits - 1)) }

// next returns the next usable fix, or io.EOF.
func (t *table) next() (Fix, error) {
	for {
		r, err := t.read()
		switch {
		case errors.Is(err, io.EOF) && (t.usable > 0 || t.isSnapshot):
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
		if err = cmp.Or(r.problem, r.check()); err == nil {
			t.usable++
			r.Seq = int64(t.index)<<lineBits | int64(r.line)
			r.Vehicle = unique.Make(cmp.Or(r.Vehicle, t.vehicle)).Value() // a copy, so as not to keep the whole line
			return r.Fix, nil
		}
		if t.refusal == nil {
			t.refusal = fmt.Errorf("line %d: %w", r.line, err)
		}
		t.skips.add(t.name, r.line, err)
	}
}

func (f Fix) check() error {
	switch year := f.Time.Year(); {
	case year < 1970 || year > 2200:
		return fmt.Errorf("the year %d is outside 1970 to 2200", year)
	case f.Speed < 0 || f.Speed > MaxSpeed:
		return fmt.Errorf("speed %v is outside 0 to %d km/h", f.Speed, MaxSpeed)
	case len(f.Vehicle) > MaxVehicleBytes:
		return fmt.Errorf("the vehicle's name is longer than %d bytes", MaxVehicleBytes)
	}
	return cmp.Or(checkCoordinate(f.Lat, "latitude", 90), checkCoordinate(f.Lon, "longitude", 180))
}

func checkCoordinate(degrees float64, name string, limit float64) error {
	if degrees == 0 {
		return fmt.Errorf("%s is exactly 0, as from a receiver with no position", name)
	} else if !(math.Abs(degrees) <= limit) {
		return fmt.Errorf("%s %v is outside ±%v", name, degrees, limit)
	}
	return nil
}

// inKilometresPerHour converts the fix's speed, or derives it if the fix has
// none, and reports whether the result is believable. The unit must be known.
func (t *table) inKilometresPerHour(fix Fix, last *lastFixes) (Fix, bool) {
	how := "reported"
	if before, ok := last.advance(fix); !math.IsNaN(fix.Speed) {
		fix.Speed *= float64(t.unit)
	} else if fix.Speed = 0; ok {
		fix.Speed, how = fix.speedSince(before), "since the vehicle's last fix"
	}
	if fix.Speed > MaxSpeed {
		t.skips.add(t.name, lineOf(fix), fmt.Errorf("the speed %s, %.0f km/h, is over %d", how, fix.Speed, MaxSpeed))
	}
	return fix, fix.Speed <= MaxSpeed
}
