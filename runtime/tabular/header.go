package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// Kind says what a column holds. The zero value is text.
type Kind int

// The kinds of column that are parsed.
const (
	Number Kind = iota + 1
	Time
)

// Column describes a column to find. Its place in [Options.Columns] is its
// index in the methods of [Reader] and [Row].
type Column struct {
	// Names are its spellings, best first; messages use the first. Case,
	// punctuation and a unit in brackets do not count: "vehicle id" matches
	// VehicleID, and "speed" matches "Speed (km/h)".
	Names []string
	Kind  Kind
	// Optional lets the file lack it.
	Optional bool
	// OrRemaining accepts any name, if just one column of the file is left
	// when the others have been found.
	OrRemaining bool
	// OrPrefixed accepts a name with words before it, as in "vehicle_position_latitude", if the file has no
	// header without them. An optional column must then begin with the same word as a required one.
	OrPrefixed bool
	// Labelled lets a number have letters before or after it, as in "36 km/h". [Row.Label] returns them.
	Labelled bool
}

const absent = -1

// header is a line of the file read as the names of its columns.
type header struct {
	separator byte
	headings  []string
	places    []int // of each wanted column among the headings, or absent
	datePlace int   // of a date that completes a time of day, or absent
	found     int
	problem   error // why this line will not do
}

// findHeader reads up to the first line that names every required column.
func findHeader(lines *lineReader, columns []Column, live bool) (header, error) {
	var best header
	var bestLine line
	var prefixed *header
	var below []line // that one
	for range maxTitleLines + 1 {
		l, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return header{}, err
		}
		if prefixed != nil {
			below = append(below, l)
		} else if strings.ContainsRune(l.text, 0) {
			return header{}, errors.New("this is binary data, not CSV or TSV")
		}
		if strings.TrimSpace(l.text) == "" {
			continue
		}
		for _, separator := range []byte(",;\t|") {
			h := matchHeader(l.text, separator, columns, false)
			if h.problem == nil {
				return h, nil
			}
			if h = matchHeader(l.text, separator, columns, true); h.problem == nil && live {
				return h, nil
			} else if h.problem == nil {
				prefixed = cmp.Or(prefixed, &h)
				continue
			}
			if best.problem == nil || h.found > best.found {
				best, bestLine = h, l
			}
		}
	}
	switch {
	case prefixed != nil:
		lines.unread(below)
		return *prefixed, nil
	case best.problem == nil:
		return header{}, errors.New("the file is empty")
	case best.found == 0:
		return header{}, fmt.Errorf("no header within %d lines of the top: line %d, %s, has %w",
			maxTitleLines, bestLine.number, quote(bestLine.text), best.problem)
	}
	return header{}, fmt.Errorf("the header on line %d, %s, has %w", bestLine.number, quote(bestLine.text), best.problem)
}

func matchHeader(text string, separator byte, columns []Column, prefixed bool) header {
	h := header{separator: separator, places: make([]int, len(columns))}
	h.headings, _ = splitFields(text, separator)
	keys := make([]string, len(h.headings))
	for i, heading := range h.headings {
		keys[i] = nameKey(heading)
	}
	h.datePlace = slices.Index(keys, "date")
	for c, column := range columns {
		h.places[c] = absent
		for _, name := range column.Names {
			key := nameKey(name)
			place := slices.Index(keys, key)
			if place == absent {
				continue
			}
			keys[place] = ""
			if slices.Contains(keys, key) {
				h.problem = fmt.Errorf("two columns named %q; rename or remove one", name)
			}
			h.places[c] = place
			h.found++
			break
		}
	}
	if prefixed {
		h.matchPrefixed(columns, keys)
	}
	for c, column := range columns {
		if h.places[c] == absent && column.OrRemaining && h.found > 0 {
			h.places[c] = onlyName(keys, h.datePlace)
		}
		if h.places[c] == absent && !column.Optional && h.problem == nil {
			h.problem = fmt.Errorf("no %s column; name one %s", column.Names[0], alternatives(column.Names))
		}
	}
	return h
}

// onlyName returns the place of the one unclaimed heading. One that starts
// with a digit is a value, as in the title row "Date,2024-01-02".
func onlyName(keys []string, datePlace int) int {
	place := absent
	for i, key := range keys {
		if key == "" || i == datePlace {
			continue
		}
		if place != absent || isDigit(rune(key[0])) {
			return absent
		}
		place = i
	}
	return place
}

// nameKey reduces a heading to the letters and digits before any bracket.
func nameKey(heading string) string {
	if i := strings.IndexAny(heading, "(["); i > 0 {
		heading = heading[:i]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

func alternatives(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), 3)] {
		quoted = append(quoted, quote(name))
	}
	return strings.Join(quoted, " or ")
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
