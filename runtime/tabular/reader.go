package tabular

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Options say what to read.
type Options struct {
	Columns []Column
	// DateOrder says how to read 01/02/2024. Left zero, the file must show it.
	DateOrder DateOrder
	// Live keeps the reader from waiting for later lines: a row is one line,
	// and an ambiguous value must have been settled by the rows before it.
	Live bool
}

// Reader reads the rows of one table.
type Reader struct {
	opts      Options
	lines     *lineReader
	header    header
	units     []string // the row below the header, if it holds units
	order     DateOrder
	marks     []byte // the decimal mark last seen in each column, or 0
	ahead     []Row
	aheadSize int
	err       error // what follows the rows read ahead
}

// NewReader reads src as far as its first row.
func NewReader(src io.Reader, opts Options) (*Reader, error) {
	text, err := Decode(src)
	if err != nil {
		return nil, err
	}
	r := &Reader{opts: opts, lines: newLineReader(text), order: opts.DateOrder, marks: make([]byte, len(opts.Columns))}
	if r.order == yearFirst {
		r.order = unknownOrder
	}
	if r.header, err = findHeader(r.lines, opts.Columns, opts.Live); err != nil {
		return nil, err
	}
	if r.readAhead() && r.holdsUnits(r.ahead[0]) {
		r.units = r.pop().cells
	}
	return r, nil
}

// Heading returns the column's name as the file spells it, followed by its
// entry in a row of units, if there is one. It is empty only for an absent column.
func (r *Reader) Heading(column int) string {
	if r.header.places[column] == absent {
		return ""
	}
	heading := r.header.headings[r.header.places[column]]
	if r.units != nil && r.units[column] != "" {
		heading += " " + r.units[column]
	}
	return heading
}

// Headings returns the names of all the file's columns, wanted or not.
func (r *Reader) Headings() []string { return slices.Clone(r.header.headings) }

// Next returns the next row that is not blank, or io.EOF after the last.
func (r *Reader) Next() (Row, error) {
	if len(r.ahead) == 0 && !r.readAhead() {
		return Row{}, r.err
	}
	for c := range r.opts.Columns {
		if err := r.settle(r.ahead[0], c); err != nil {
			r.ahead, r.err = nil, err
			return Row{}, err
		}
	}
	return r.pop(), nil
}

// settle reads ahead until the row's value in the column has one reading.
func (r *Reader) settle(row Row, column int) error {
	text := row.cells[column]
	switch r.opts.Columns[column].Kind {
	case Time:
		if r.order == unknownOrder && isAmbiguousDate(text) && !r.readUntil(func() bool { return r.order != unknownOrder }) {
			return r.unsettled(fmt.Errorf("line %d: %s %w", row.Line, quote(text), ErrAmbiguousDate))
		}
	case Number:
		mark, sure := decimalMark(text)
		// Programs that write decimal commas separate fields with semicolons.
		if sure || mark == 0 || mark == '.' && r.header.separator != ';' {
			return nil
		}
		if !r.readUntil(func() bool { return r.mark(column) != 0 }) && r.header.separator != ',' {
			return r.unsettled(fmt.Errorf("line %d: in %s, %q could mark decimals or thousands, and no other number shows which; "+
				"save the file with commas between fields and no thousands separators", row.Line, quote(text), mark))
		}
	}
	return nil
}

// unsettled prefers a failure that cut the search short to the ambiguity.
func (r *Reader) unsettled(ambiguity error) error {
	if r.err != nil && !errors.Is(r.err, io.EOF) {
		return r.err
	}
	return ambiguity
}

func (r *Reader) readUntil(settled func() bool) bool {
	for !settled() {
		if r.opts.Live || r.aheadSize > maxLookaheadBytes || !r.readAhead() {
			return false
		}
	}
	return true
}

// mark returns the column's decimal mark, or failing that another column's.
func (r *Reader) mark(column int) byte {
	if r.marks[column] != 0 {
		return r.marks[column]
	}
	return slices.Max(r.marks)
}

func (r *Reader) pop() Row {
	row := r.ahead[0]
	r.ahead[0] = Row{}
	r.ahead = r.ahead[1:]
	r.aheadSize -= row.size
	return row
}

// readAhead queues one more row, and learns from it how the file is spelled.
func (r *Reader) readAhead() bool {
	if r.err != nil {
		return false
	}
	row, err := r.readRow()
	if err != nil {
		r.err = err
		return false
	}
	for c, text := range row.cells {
		switch kind := r.opts.Columns[c].Kind; {
		case kind == Time && r.order == unknownOrder:
			r.order = orderShownBy(text)
		case kind == Number:
			if mark, sure := decimalMark(text); sure && mark != r.marks[c] {
				if _, ok := parseNumber(text, mark); ok {
					r.marks[c] = mark
				}
			}
		}
	}
	r.ahead = append(r.ahead, row)
	r.aheadSize += row.size
	return true
}

func (r *Reader) readRow() (Row, error) {
	const rowOverhead = 200 // bytes, roughly, beside the text
	for {
		l, err := r.lines.next()
		if err != nil {
			return Row{}, err
		}
		row := Row{Line: l.number, reader: r, cells: make([]string, len(r.opts.Columns)), size: len(l.text) + rowOverhead + 16*len(r.header.headings)}
		fields, state := splitFields(l.text, r.header.separator)
		if state == openQuote {
			if fields = r.continueRow(l.text); fields == nil {
				row.err = errors.New("a quote is never closed")
				return row, nil
			}
		}
		if blank(fields) || strings.HasPrefix(l.text, "```") || slices.Equal(fields, r.header.headings) {
			continue
		}
		if width := len(r.header.headings); len(fields) > width && !blank(fields[width:]) {
			row.err = fmt.Errorf("%d fields under a header of %d; a value that contains %q needs quotes", len(fields), width, r.header.separator)
			return row, nil
		}
		row.fields = fields
		return row, r.pickCells(row)
	}
}

func (r *Reader) pickCells(row Row) (err error) {
	for c, place := range r.header.places {
		text := field(row.fields, place)
		if column := &r.opts.Columns[c]; column.Labelled {
			text, _ = splitLabel(text)
		} else if column.Kind == Time && r.header.datePlace != absent && r.header.datePlace != place {
			if text, err = joinDate(field(row.fields, r.header.datePlace), text, r.opts.DateOrder); err != nil {
				return fmt.Errorf("line %d: %w", row.Line, err)
			}
		}
		row.cells[c] = text
	}
	return nil
}

// continueRow joins lines until an open quote closes. If it does not close
// cleanly, the lines go back to be read as rows and the result is nil.
func (r *Reader) continueRow(text string) []string {
	var taken []line
	for !r.opts.Live && len(taken) < maxRowLines-1 && len(text) <= maxLineBytes {
		l, err := r.lines.next()
		if err != nil {
			break // it comes again after the lines put back
		}
		taken = append(taken, l)
		text += "\n" + l.text
		if !strings.Contains(l.text, `"`) {
			continue
		}
		fields, state := splitFields(text, r.header.separator)
		if state == wellQuoted {
			return fields
		} else if state == strayQuote {
			break
		}
	}
	r.lines.unread(taken)
	return nil
}

// holdsUnits reports whether a row has no digit where numbers and times belong.
func (r *Reader) holdsUnits(row Row) bool {
	typed := false
	for c, column := range r.opts.Columns {
		if column.Kind == Number || column.Kind == Time {
			typed = true
			if strings.ContainsFunc(row.cells[c], isDigit) {
				return false
			}
		}
	}
	return typed && row.err == nil
}

func field(fields []string, place int) string {
	if place == absent || place >= len(fields) {
		return ""
	}
	return strings.TrimRight(fields[place], "\x00") // with which some loggers pad
}

func blank(fields []string) bool {
	return !slices.ContainsFunc(fields, func(f string) bool { return f != "" })
}
