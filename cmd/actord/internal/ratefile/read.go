package ratefile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/actord/actord/runtime/tabular"
)

const (
	// MaxRows is the most rows in a file, and the most slots that they may span.
	MaxRows = 2_000_000
	// MaxRate is the largest rate.
	MaxRate = 1e30
)

// Options say how to read what a file leaves open.
type Options struct {
	// Slot is the spacing of the series, and the rows within a slot are
	// averaged. At 0 it is the spacing of the rows.
	Slot time.Duration
	// Zone is that of times with no offset. The default is UTC.
	Zone      *time.Location
	DateOrder tabular.DateOrder
	// Columns has the heading for some of the [Roles].
	Columns map[string]string
	// Series picks one of several, by its name or a part of that. The default is their sum.
	Series string
}

// Series is a rate for each slot, with NaN for a gap. It starts and ends with a rate.
type Series struct {
	Start time.Time
	Slot  time.Duration
	// Months, if not 0, is the calendar months in a slot. Slot then counts each as a [Month].
	Months int
	Rates  []float64
	// Notes tell the user what was assumed.
	Notes []string

	monthEnds bool
}

// Time returns the start of slot i, which may lie past the end.
func (s Series) Time(i int) time.Time {
	if s.Months > 0 {
		return addMonths(s.Start, i*s.Months, s.monthEnds)
	}
	return s.Start.Add(time.Duration(i) * s.Slot)
}

type row struct {
	line     int
	at       time.Time
	rate     float64
	zoneless bool
	series   string
}

const (
	timeColumn = iota
	rateColumn
	seriesColumn
)

// Roles are what a user may name a column for, in the order of those above.
var Roles = []string{"time", "value", "series"}

var plainRateNames = []string{"value", "rate", "count"}

func columns(named map[string]string) []tabular.Column {
	all := []tabular.Column{
		timeColumn:   {Names: []string{"timestamp", "time", "datetime", "date", "ts", "ds", "month", "quarter", "period", "day"}, Kind: tabular.Time, OrPrefixed: true},
		rateColumn:   {Names: append(slices.Clone(plainRateNames), "requests/s", "requests per second", "rps", "qps", "y"), Kind: tabular.Number, OrRemaining: true},
		seriesColumn: {Names: []string{"series", "metric", "unique id", "name", "label", "host", "instance"}, Optional: true},
	}
	for c, role := range Roles {
		if named[role] != "" {
			all[c] = tabular.Column{Names: []string{named[role]}, Kind: all[c].Kind}
		}
	}
	return all
}

// Read reads a whole file, whose format it tells by how it begins.
func Read(src io.Reader, opts Options) (Series, error) {
	text, err := tabular.Decode(src)
	if err != nil {
		return Series{}, err
	}
	in, read := bufio.NewReader(text), readTable
	if start, _ := in.Peek(in.Size()); isJSON(start) { // an error comes again
		read = readPrometheus
	} else if logLine.Match(start) {
		read, opts.Slot = readLog, cmp.Or(opts.Slot, time.Minute)
	}
	var notes []string
	notef := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	rows, err := read(in, opts, notef)
	if errors.Is(err, tabular.ErrAmbiguousDate) {
		err = fmt.Errorf("%w; pass --date-order dmy or mdy", err)
	}
	if err == nil {
		rows, err = oneSeries(rows, opts, notef)
	}
	if err != nil {
		return Series{}, err
	}
	s, err := toSeries(rows, opts)
	s.Notes = append(notes, s.Notes...)
	return s, err
}

// inOrder returns the rows of one series by time, each once.
func inOrder(rows []row, zone *time.Location) (_ []row, err error) {
	if zone != nil {
		if rows, err = inZone(rows, zone); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return a.at.Compare(b.at) })
	return withoutRepeats(rows)
}

type noter func(format string, args ...any)

func readTable(src io.Reader, opts Options, notef noter) ([]row, error) {
	wanted := columns(opts.Columns)
	table, err := tabular.NewReader(src, tabular.Options{Columns: wanted, DateOrder: opts.DateOrder})
	if err != nil && strings.Contains(err.Error(), " column") {
		return nil, fmt.Errorf("%w; or say which is which, as in --column value=HEADING", err)
	} else if err != nil {
		return nil, err
	}
	for c, plain := range [][]string{timeColumn: wanted[timeColumn].Names, rateColumn: plainRateNames} {
		heading := table.Heading(c)
		isPlain := slices.ContainsFunc(plain, func(name string) bool { return strings.HasPrefix(strings.ToLower(heading), name) })
		if len(table.Headings()) > 2 && !isPlain && opts.Columns[Roles[c]] == "" && slices.Contains(table.Headings(), heading) {
			notef("the %s is taken from %.60q; --column %[1]s=HEADING overrides", Roles[c], heading)
		}
	}
	var rows []row
	for count := 0; ; count++ {
		next, err := table.Next()
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return nil, err
		case count == MaxRows:
			return nil, fmt.Errorf("line %d: the limit is %d rows; use the latest part of the file", next.Line, MaxRows)
		}
		r, err := parseRow(next)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", next.Line, err)
		}
		if r != nil {
			rows = append(rows, *r)
		}
	}
}

var missing = []string{"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}

// parseRow returns nil for a row whose rate is missing, or a spreadsheet's total.
func parseRow(cells tabular.Row) (*row, error) {
	if strings.EqualFold(cells.Text(timeColumn), "total") {
		return nil, nil
	}
	at, err := cells.Time(timeColumn)
	if err != nil || slices.Contains(missing, strings.ToLower(cells.Text(rateColumn))) {
		return nil, err
	}
	rate, err := cells.Number(rateColumn)
	if err != nil {
		return nil, err
	}
	if rate < 0 || rate > MaxRate {
		return nil, fmt.Errorf("the rate %.60q is not from 0 to %g; leave it empty for a gap", cells.Text(rateColumn), MaxRate)
	}
	return &row{cells.Line, at, rate, !hasZone(cells.Text(timeColumn)), unique.Make(cells.Text(seriesColumn)).Value()}, nil
}

func withoutRepeats(rows []row) ([]row, error) {
	rows = slices.CompactFunc(rows, func(a, b row) bool { return a.at.Equal(b.at) && a.rate == b.rate })
	for i := 1; i < len(rows); i++ {
		if a, b := rows[i-1], rows[i]; a.at.Equal(b.at) {
			fix := "remove one or, if they are of two series, pass --column series=HEADING"
			if a.zoneless && clocksMayChange(a.at) {
				fix = "if this is the hour that repeats when summer time ends, " + passZone
			}
			return nil, fmt.Errorf("lines %d and %d both have the time %s, with rates %v and %v; %s",
				a.line, b.line, a.at.Format(time.DateTime), a.rate, b.rate, fix)
		}
	}
	return rows, nil
}
