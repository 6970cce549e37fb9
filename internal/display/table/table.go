package table

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// A Table is rows of text under a header.
type Table struct {
	rows   [][]string
	labels int
}

// New returns a table whose first column is aligned left, and the rest right.
func New(header ...string) *Table {
	t := &Table{labels: 1}
	t.Add(header...)
	return t
}

// Labels aligns the first n columns left.
func (t *Table) Labels(n int) *Table {
	t.labels = n
	return t
}

// Add appends a row. Control characters are escaped, so a cell stays text.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cell
		if strings.ContainsFunc(cell, unicode.IsControl) {
			row[i] = strconv.Quote(cell)
		}
	}
	t.rows = append(t.rows, row)
}

// String returns the table, with a newline after each row.
func (t *Table) String() string {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var out strings.Builder
	for _, row := range t.rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if i < t.labels {
				padded[i] = cell + padding
			} else {
				padded[i] = padding + cell
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(padded, "  "), " "))
		out.WriteByte('\n')
	}
	return out.String()
}
