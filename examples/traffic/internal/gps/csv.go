package gps

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/actord/actord/runtime/tabular"
)

// sampleRows is how many rows of a file decide which column has its vehicles.
const sampleRows = 20_000

// geoLifeTop is the six lines above the rows of an OziExplorer track, as GeoLife has them.
var geoLifeTop = regexp.MustCompile(`^(?:[^\r\n]*\r?\n)WGS 84 *\r?\n(?:[^\r\n]*\r?\n){4}`)

var columbusHeader = regexp.MustCompile(`(?i)\bindex\W+tag\W+date\W+time\b`)

type csvReader struct {
	*table
	rows      *tabular.Reader
	opts      Options
	sample    []tabular.Row
	afterward error // what ended the sample
	vehicleOf func(tabular.Row) string
	// hemispheres gives the letters that other columns have for the latitude and the longitude.
	hemispheres func(tabular.Row) (north, east string)
}

func (t *table) openCSV(in *bufio.Reader, start []byte, live bool, opts Options) (err error) {
	var src io.Reader = in
	if top := geoLifeTop.Find(start); top != nil {
		_, _ = in.Discard(len(top)) // it has been peeked at
		src = io.MultiReader(strings.NewReader("\n\n\n\n\nlatitude,longitude,break,feet,days,date,time\n"), in)
	} else if columbusHeader.Match(start) && opts.DateOrder == 0 {
		_ = opts.DateOrder.UnmarshalText([]byte("ymd")) // which it knows
		t.notes = append(t.notes, "dates are year first, since the header is that of a Columbus logger; --date-order overrides")
	}
	c := &csvReader{table: t, opts: opts}
	if c.rows, err = tabular.NewReader(src, tabular.Options{Columns: columns(opts.Columns), DateOrder: opts.DateOrder, Live: live}); err != nil {
		if strings.Contains(err.Error(), " column") {
			err = fmt.Errorf("%w; or say which is which, as in --column time=HEADING", err)
		}
		return err
	}
	for len(c.sample) < sampleRows && (!live || len(c.sample) == 0) {
		row, err := c.rows.Next()
		if c.afterward = err; err != nil {
			break
		}
		c.sample = append(c.sample, row)
	}
	c.noteColumns()
	c.findHemispheres()
	c.findUnit()
	c.findVehicles()
	t.read = c.next
	return nil
}

func (c *csvReader) notef(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// noteColumns tells of those that were found by the ends of their headings.
func (c *csvReader) noteColumns() {
	for i, column := range columns(c.opts.Columns)[:vehicleColumn] {
		heading := c.rows.Heading(i)
		if heading != "" && !slices.ContainsFunc(column.Names, func(name string) bool {
			return len(name) > 2 && strings.HasPrefix(letters(heading), letters(name)) || letters(heading) == name
		}) {
			c.notef("the %s is taken from %.60q; --column %[1]s=HEADING overrides", Roles[i], heading)
		}
	}
}

func (c *csvReader) findUnit() {
	heading := c.rows.Heading(speedColumn)
	if c.hasSpeed = heading != ""; !c.hasSpeed {
		c.notef("there is no speed column, so speeds are derived from each vehicle's last fix")
	}
	for _, row := range c.sample {
		c.unit = cmp.Or(c.unit, unitNamed(row.Label(speedColumn)))
	}
	c.unit = cmp.Or(c.unit, unitInHeading(heading))
	switch header := letters(strings.Join(c.rows.Headings(), "")); {
	case header == "unixtimelatitudelongitudespeed" || header == "unixtimelatitudelongitudepostmilespeed":
		c.likely, c.because = MilesPerHour, "the header is that of a Mobile Century log"
	case strings.HasSuffix(letters(heading), "sog") || letters(heading) == "speedoverground":
		c.likely, c.because = Knots, "ships give their speed over ground in those"
	}
}

// findHemispheres goes by the headings, or else by a row with N or S after its latitude, and E or W after its longitude.
func (c *csvReader) findHemispheres() {
	headings := [2]string{c.rows.Heading(northColumn), c.rows.Heading(eastColumn)}
	c.hemispheres = func(row tabular.Row) (string, string) { return row.Text(northColumn), row.Text(eastColumn) }
	if all := c.rows.Headings(); headings == [2]string{} && len(c.sample) > 0 && c.opts.Columns["ns"]+c.opts.Columns["ew"] == "" {
		north, east := slices.Index(all, c.rows.Heading(latColumn))+1, slices.Index(all, c.rows.Heading(lonColumn))+1
		if row := c.sample[0]; min(north, east) > 0 && signOf(row.Field(north), "north", "south") != 0 && signOf(row.Field(east), "east", "west") != 0 {
			headings = [2]string{all[north], all[east]}
			c.hemispheres = func(row tabular.Row) (string, string) { return row.Field(north), row.Field(east) }
		}
	}
	if headings != [2]string{} {
		c.notef("hemispheres are taken from %.60q and %.60q; --column ns=none --column ew=none overrides", headings[0], headings[1])
	}
}

func signOf(letter, positive, negative string) float64 {
	switch strings.ToLower(letter) {
	case positive, positive[:1]:
		return 1
	case negative, negative[:1]:
		return -1
	}
	return 0
}

func inHemisphere(degrees float64, letter, positive, negative string) (float64, error) {
	switch sign := signOf(letter, positive, negative); {
	case letter == "":
		return degrees, nil
	case sign == 0:
		return 0, fmt.Errorf("%.20q is neither %s nor %s", letter, positive, negative)
	case degrees < 0 && sign > 0:
		return 0, fmt.Errorf("%v is negative, and yet %s", degrees, positive)
	default:
		return math.Copysign(degrees, sign), nil
	}
}

func (c *csvReader) next() (reading, error) {
	if len(c.sample) > 0 {
		row := c.sample[0]
		c.sample[0], c.sample = tabular.Row{}, c.sample[1:]
		return c.parse(row), nil
	} else if c.afterward != nil {
		return reading{}, c.afterward
	}
	row, err := c.rows.Next()
	if err != nil {
		return reading{}, err
	}
	return c.parse(row), nil
}

func (c *csvReader) parse(row tabular.Row) (r reading) {
	var problems [7]error
	north, east := c.hemispheres(row)
	r.Time, problems[0] = row.Time(timeColumn)
	r.Lat, problems[1] = row.Number(latColumn)
	r.Lat, problems[2] = inHemisphere(r.Lat, cmp.Or(row.Label(latColumn), north), "north", "south")
	r.Lon, problems[3] = row.Number(lonColumn)
	r.Lon, problems[4] = inHemisphere(r.Lon, cmp.Or(row.Label(lonColumn), east), "east", "west")
	r.Speed, problems[5] = c.speed(row)
	if c.vehicleOf != nil {
		if r.Vehicle = c.vehicleOf(row); r.Vehicle == "" {
			problems[6] = errors.New("the vehicle is empty")
		}
	}
	r.line, r.problem = row.Line, cmp.Or(problems[:]...)
	return r
}

// speed is in the table's unit.
func (c *csvReader) speed(row tabular.Row) (float64, error) {
	if text := row.Text(speedColumn); len(text) <= 4 && slices.Contains([]string{"", "na", "n/a", "nan", "null", "none"}, strings.ToLower(text)) {
		return math.NaN(), nil
	}
	speed, err := row.Number(speedColumn)
	if label := row.Label(speedColumn); label != "" && c.opts.Unit == 0 {
		if unitNamed(label) == 0 || c.unit == 0 {
			return 0, fmt.Errorf("the speed is in %.20q; pass --speed-unit", label)
		}
		speed *= float64(unitNamed(label) / c.unit)
	}
	return speed, err
}
