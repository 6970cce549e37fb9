package tabular

import (
	"fmt"
	"time"
)

// Row is one row of a table. Its errors name the column and the value, and
// leave the line to the caller.
type Row struct {
	// Line is where the row starts in the file, counting from 1.
	Line int

	reader *Reader
	cells  []string
	fields []string
	size   int
	err    error // the row could not be cut into fields
}

// Text returns the column's value, trimmed. It is empty if there is none.
func (row Row) Text(column int) string { return row.cells[column] }

// Field returns the value under one of [Reader.Headings], by its place among them.
func (row Row) Field(place int) string { return field(row.fields, place) }

// Label returns the letters beside the number in a Labelled column, if any.
func (row Row) Label(column int) string {
	_, label := splitLabel(row.Field(row.reader.header.places[column]))
	return label
}

// Number returns the value of a Number column, which is finite.
func (row Row) Number(column int) (float64, error) {
	if err := row.missing(column); err != nil {
		return 0, err
	}
	text := row.cells[column]
	mark, sure := decimalMark(text)
	if !sure {
		mark = row.reader.mark(column)
	}
	value, ok := parseNumber(text, mark)
	if !ok {
		return 0, fmt.Errorf("%s %s is not a number", row.name(column), quote(text))
	}
	return value, nil
}

// Time returns the value of a Time column, at the offset written, else in UTC.
func (row Row) Time(column int) (time.Time, error) {
	if err := row.missing(column); err != nil {
		return time.Time{}, err
	}
	t, err := parseTime(row.cells[column], row.reader.order)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %s %w", row.name(column), quote(row.cells[column]), err)
	}
	return t, nil
}

func (row Row) missing(column int) error {
	if row.err == nil && row.cells[column] == "" {
		return fmt.Errorf("%s is empty", row.name(column))
	}
	return row.err
}

func (row Row) name(column int) string { return row.reader.opts.Columns[column].Names[0] }
