package tabular

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	compactClock = regexp.MustCompile(`^(\d\d)(\d\d)(\d\d(?:\.\d+)?)$`)
	yearAndPart  = regexp.MustCompile(`(?i)^(\d{4})(?:[-/ ]?(q)([1-4])|[-/ m](\d\d?|[a-z]{3,9}))$`)
	partAndYear  = regexp.MustCompile(`(?i)^(?:(q)([1-4])|(\d\d?|[a-z]{3,9}))[-/ ](\d{4})$`)
)

// joinDate returns a time of day with its date, and any other time as it is.
func joinDate(day, clock string, order DateOrder) (string, error) {
	if m := compactClock.FindStringSubmatch(clock); m != nil {
		clock = m[1] + ":" + m[2] + ":" + m[3]
	} else if !timeOfDay.MatchString(clock) {
		return clock, nil
	}
	switch {
	case !allDigits(day):
	case len(day) == 8:
		day = day[:4] + "-" + day[4:6] + "-" + day[6:]
	case len(day) == 6 && order == yearFirst:
		day = "20" + day[:2] + "-" + day[2:4] + "-" + day[4:]
	case len(day) == 6 && order == unknownOrder:
		return "", fmt.Errorf("%s, unless it is year first (ymd), %w", quote(day), ErrAmbiguousDate)
	case len(day) == 6:
		day = day[:2] + "/" + day[2:4] + "/" + day[4:]
	}
	return day + " " + clock, nil
}

// parseMonth returns the start of a month or a quarter, such as 2024-03, Mar 2024 or 2024Q1.
func parseMonth(text string) (time.Time, error) {
	m := yearAndPart.FindStringSubmatch(text)
	if reversed := partAndYear.FindStringSubmatch(text); reversed != nil {
		m = []string{text, reversed[4], reversed[1], reversed[2], reversed[3]}
	}
	if m == nil {
		return time.Time{}, errNotTime
	}
	d := date{year: atoi(m[1]), month: monthNumber(m[4]), day: 1}
	if strings.EqualFold(m[2], "q") {
		d.month = 3*atoi(m[3]) - 2
	}
	return d.at()
}
