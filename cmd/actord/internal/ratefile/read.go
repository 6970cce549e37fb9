package ratefile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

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
}

// Series is a rate for each slot, with NaN for a gap. It starts and ends with a rate.
type Series struct {
	Start time.Time
	Slot  time.Duration
	Rates []float64
	// Notes tell the user what was assumed.
	Notes []string
}

// Time returns the start of slot i, which may lie past the end.
func (s Series) Time(i int) time.Time { return s.Start.Add(time.Duration(i) * s.Slot) }

type row struct {
	line     int
	at       time.Time
	rate     float64
	zoneless bool
}

const (
	timeColumn = iota
	rateColumn
)

var columns = []tabular.Column{
	timeColumn: {Names: []string{"timestamp", "time", "datetime", "date", "ts", "ds"}, Kind: tabular.Time},
	rateColumn: {Names: []string{"value", "rate", "count"}, Kind: tabular.Number, OrRemaining: true},
}

// Read reads a whole file.
func Read(src io.Reader, opts Options) (Series, error) {
	rows, err := readRows(src, opts.DateOrder)
	if errors.Is(err, tabular.ErrAmbiguousDate) {
		err = fmt.Errorf("%w; pass --date-order dmy or mdy", err)
	}
	if err != nil {
		return Series{}, err
	}
	if opts.Zone != nil {
		if rows, err = inZone(rows, opts.Zone); err != nil {
			return Series{}, err
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return a.at.Compare(b.at) })
	if rows, err = withoutRepeats(rows); err != nil {
		return Series{}, err
	}
	return toSeries(rows, opts)
}

func readRows(src io.Reader, order tabular.DateOrder) ([]row, error) {
	table, err := tabular.NewReader(src, tabular.Options{Columns: columns, DateOrder: order})
	if err != nil {
		return nil, err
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
	return &row{cells.Line, at, rate, !hasZone(cells.Text(timeColumn))}, nil
}

func withoutRepeats(rows []row) ([]row, error) {
	rows = slices.CompactFunc(rows, func(a, b row) bool { return a.at.Equal(b.at) && a.rate == b.rate })
	for i := 1; i < len(rows); i++ {
		if a, b := rows[i-1], rows[i]; a.at.Equal(b.at) {
			fix := "remove one"
			if a.zoneless && clocksMayChange(a.at) {
				fix = "if this is the hour that repeats when summer time ends, " + passZone
			}
			return nil, fmt.Errorf("lines %d and %d both have the time %s, with rates %v and %v; %s",
				a.line, b.line, a.at.Format(time.DateTime), a.rate, b.rate, fix)
		}
	}
	return rows, nil
}
