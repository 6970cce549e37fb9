package ratefile

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

const passZone = "pass the file's time zone, as in --zone Europe/Paris"

// zoned matches a time that ends with a zone or an offset, or is a Unix time.
var zoned = regexp.MustCompile(`(?i)(?:z|utc|gmt|:\d\d(?:[.,]\d+)?\s*(?:[ap]m|utc|gmt)?\s*[+-]\d\d?(?::?\d\d)?(?: [a-z]+)?)$` +
	`|^(?:\d{9,10}|\d{13}|\d{16}|\d{19})(?:[.,]\d+)?$`)

func hasZone(text string) bool {
	if len(text) == len(time.DateTime) && text[4] == '-' && text[13] == ':' && text[16] == ':' {
		return false // the common case, kept clear of the regexp
	}
	return zoned.MatchString(text)
}

// clocksMayChange reports whether t is in the small hours of a Sunday in
// spring or autumn, when nearly all changes of summer time are made.
func clocksMayChange(t time.Time) bool {
	months := []time.Month{time.March, time.April, time.September, time.October, time.November}
	return t.Weekday() == time.Sunday && t.Hour() <= 3 && slices.Contains(months, t.Month())
}

// summerTimeNote warns of a missing hour that the clocks may have skipped.
func summerTimeNote(before, after row, slot time.Duration) (string, bool) {
	if !before.zoneless || slot > time.Hour || after.at.Sub(before.at).Round(slot) != time.Hour+slot || !clocksMayChange(after.at) {
		return "", false
	}
	return fmt.Sprintf("line %d: the hour before %s is missing, and is taken as a gap; if summer time began then, %s",
		after.line, after.at.Format(time.DateTime), passZone), true
}

// inZone reads the times that have no offset as the wall clock of zone. In the
// hour that repeats, the order of the rows says which rate came first.
func inZone(rows []row, zone *time.Location) ([]row, error) {
	if len(rows) > 0 && rows[0].at.After(rows[len(rows)-1].at) {
		slices.Reverse(rows)
	}
	type repeated struct {
		first   row
		later   time.Time
		differs bool
		count   int
	}
	twice := map[time.Time]*repeated{}
	for i := range rows {
		r := &rows[i]
		if !r.zoneless {
			continue
		}
		wall := r.at
		instants := instantsOf(wall, zone)
		if len(instants) == 0 {
			return nil, fmt.Errorf("line %d: there was no %s in %s, because summer time began; check --zone",
				r.line, wall.Format(time.DateTime), zone)
		}
		r.at, r.zoneless = instants[0], false
		if len(instants) == 1 {
			continue
		}
		if twice[wall] == nil {
			twice[wall] = &repeated{first: *r, later: instants[1]}
		}
		seen := twice[wall]
		seen.count++
		if r.rate != seen.first.rate {
			r.at, seen.differs = seen.later, true
		}
		if r.at.Equal(seen.later) && r.at.Sub(rows[i-1].at).Abs() > 2*time.Hour {
			return nil, fmt.Errorf("lines %d and %d: %s came twice as summer time ended, and the rows are out of order; sort them, or write offsets",
				seen.first.line, r.line, wall.Format(time.DateTime))
		}
	}
	for _, seen := range twice {
		if seen.count > 1 && !seen.differs {
			rows = append(rows, row{line: seen.first.line, at: seen.later, rate: seen.first.rate})
		}
	}
	return rows, nil
}

// instantsOf returns, in order, the instants at which zone's clocks showed wall.
func instantsOf(wall time.Time, zone *time.Location) []time.Time {
	var instants []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		instant := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := instant.Zone(); actual == offset && !slices.ContainsFunc(instants, instant.Equal) {
			instants = append(instants, instant)
		}
	}
	return instants
}
