package tabular

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// DateOrder says which comes first in a date such as 01/02/2024. It is the
// user's to give, as text; the zero value leaves it to the file.
type DateOrder int

const (
	unknownOrder DateOrder = iota
	dayFirst
	monthFirst
	yearFirst
)

// UnmarshalText reads "dmy", "mdy" or "auto", for use as a flag, or "ymd" for a date such as 240201.
func (o *DateOrder) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "auto":
		*o = unknownOrder
	case "dmy":
		*o = dayFirst
	case "mdy":
		*o = monthFirst
	case "ymd":
		*o = yearFirst
	default:
		return fmt.Errorf("%q is not a date order; use dmy, mdy, ymd or auto", text)
	}
	return nil
}

// ErrAmbiguousDate is wrapped by the error for a file whose dates read both
// ways. The caller should add how its user can give a [DateOrder].
var ErrAmbiguousDate = errors.New("could be day first or month first, and no other date shows which")

var (
	errNotTime = errors.New("is not a time such as 2006-01-02 15:04:05, RFC 3339 or Unix seconds")
	errNoDate  = errors.New("is not on the calendar")
)

const clockPattern = `(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s*(?:([ap])\.?m\.?)?\s*` +
	`(?:z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?(?: [a-z]{3,5})?)?`

var (
	timeOfDay = regexp.MustCompile(`(?i)^` + clockPattern + `$`)
	// An optional weekday, three parts of a date, and the rest.
	dateParts = regexp.MustCompile(`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?` +
		`(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(\d{1,4})(?:(?:t|,?\s+(?:at )?)(.+))?$`)
	compactLayouts = []string{"20060102", "200601021504", "20060102150405", "20060102T150405", "20060102T150405Z0700"}
)

func parseTime(text string, order DateOrder) (time.Time, error) {
	if t, err := time.ParseInLocation(time.RFC3339, text, time.UTC); err == nil {
		return t, nil
	}
	if t, err := time.Parse(time.DateTime, text); err == nil {
		return t, nil
	}
	// Unix seconds have 9 or 10 digits and milliseconds 13, so none is taken for these.
	if strings.HasPrefix(text, "19") || strings.HasPrefix(text, "20") {
		for _, layout := range compactLayouts {
			if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
				return t, nil
			}
		}
	}
	if value, ok := parsePlain(strings.Replace(text, ",", ".", 1)); ok {
		return unixTime(text, value)
	}
	d, ok := splitDate(text)
	if !ok {
		return parseMonth(text)
	}
	if d.eitherOrder && order == monthFirst {
		d.day, d.month = d.month, d.day
	}
	return d.at()
}

// unixTime tells seconds, milli-, micro- and nanoseconds apart by their size.
func unixTime(text string, value float64) (time.Time, error) {
	const earliest, latest = 1e8, 1e10 // seconds: the years 1973 and 2286
	if e := strings.IndexAny(text, "eE"); e >= 0 && e <= len("1.23456") {
		return time.Time{}, errors.New("has been rounded, as by a spreadsheet; save it with all its digits")
	}
	if 25_569 <= value && value < 73_051 { // days from 1900 to 1970, and to 2100
		return time.Time{}, errors.New("looks like a spreadsheet's count of days; format the column as yyyy-mm-dd hh:mm:ss and save again")
	}
	for perSecond := int64(1); perSecond <= 1e9; perSecond *= 1000 {
		seconds := value / float64(perSecond)
		if seconds < earliest || seconds >= latest {
			continue
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).UTC(), nil
		}
		return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC(), nil
	}
	return time.Time{}, errNotTime
}

type date struct {
	year, month, day int
	eitherOrder      bool // day and month are as if the day came first
	clock            string
}

func splitDate(text string) (date, bool) {
	m := dateParts.FindStringSubmatch(strings.ReplaceAll(text, "\u202f", " "))
	if m == nil {
		return date{}, false
	}
	first, separator, second, third := m[1], m[2], m[3], m[4]
	d := date{clock: m[5]}
	switch {
	case len(first) == 4 && allDigits(first):
		d.year, d.month, d.day = atoi(first), monthNumber(second), atoi(third)
		return d, true
	case !allDigits(first):
		d.month, d.day = monthNumber(first), atoi(second)
	case separator == "-" && len(third) == 2 && allDigits(second):
		return date{}, false // in 16-12-17 even the year is in doubt
	default:
		d.day, d.month = atoi(first), monthNumber(second)
		d.eitherOrder = allDigits(second) && separator != "." // dotted dates start with the day
	}
	d.year = atoi(third)
	if len(third) == 2 { // as in package time, 69 to 99 are of the last century
		d.year = 1969 + (d.year+31)%100
	}
	return d, len(third) == 2 || len(third) == 4
}

func (d date) at() (time.Time, error) {
	var hour, minute, second, nanos int
	zone := time.UTC
	if d.clock != "" {
		m := timeOfDay.FindStringSubmatch(d.clock)
		if m == nil {
			return time.Time{}, errNotTime
		}
		hour, minute, second, nanos = atoi(m[1]), atoi(m[2]), atoi(m[3]), atoi((m[4] + "000000000")[:9])
		if hour > 23 || minute > 59 || second > 60 || m[5] != "" && hour > 12 || atoi(m[7]) > 23 || atoi(m[8]) > 59 {
			return time.Time{}, errNotTime
		}
		switch strings.ToLower(m[5]) {
		case "a":
			hour %= 12
		case "p":
			hour = hour%12 + 12
		}
		if m[6] != "" {
			zone = time.FixedZone("", atoi(m[6]+"1")*(atoi(m[7])*3600+atoi(m[8])*60))
		}
	}
	if day := time.Date(d.year, time.Month(d.month), d.day, 0, 0, 0, 0, time.UTC); day.Day() != d.day || int(day.Month()) != d.month {
		return time.Time{}, errNoDate
	}
	return time.Date(d.year, time.Month(d.month), d.day, hour, minute, second, nanos, zone), nil
}

// yearLastDate returns a date whose day and month depend on the order.
func yearLastDate(text string) (date, bool) {
	if len(text) >= 4 && allDigits(text[:4]) { // the common case, kept clear of the regexp
		return date{}, false
	}
	d, ok := splitDate(text)
	return d, ok && d.eitherOrder
}

func isAmbiguousDate(text string) bool {
	d, ok := yearLastDate(text)
	return ok && d.day != d.month && min(d.day, d.month) >= 1 && max(d.day, d.month) <= 12
}

// orderShownBy returns the only order in which text is a date, if there is one.
func orderShownBy(text string) DateOrder {
	if _, ok := yearLastDate(text); !ok {
		return unknownOrder
	}
	_, dayErr := parseTime(text, dayFirst)
	_, monthErr := parseTime(text, monthFirst)
	switch {
	case dayErr == nil && monthErr != nil:
		return dayFirst
	case monthErr == nil && dayErr != nil:
		return monthFirst
	}
	return unknownOrder
}

// monthNumber reads digits or an English name, and returns 0 for anything else.
func monthNumber(text string) int {
	if allDigits(text) {
		return atoi(text)
	}
	for m := time.January; m <= time.December; m++ {
		if strings.HasPrefix(strings.ToLower(m.String()), strings.ToLower(text)) {
			return int(m)
		}
	}
	return 0
}

// atoi returns 0 for a part that is absent or is not a number.
func atoi(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
