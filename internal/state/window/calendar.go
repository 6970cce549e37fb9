package window

import (
	"sort"
	"time"
)

// Calendar is days, weeks or months by the clocks of a zone.
type Calendar struct {
	Zone         *time.Location
	Months, Days int // the length of a window; one of them is 0
	FirstDay     time.Weekday
}

// span returns the window that contains at, when each begins so long after midnight by the zone's clocks.
func (c Calendar) span(at int64, offset time.Duration) Span {
	year, month, day := time.Unix(0, at).In(c.Zone).Date()
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if c.Months > 0 {
		date = date.AddDate(0, 0, 1-day)
	} else if c.Days > 1 {
		date = date.AddDate(0, 0, -int(date.Weekday()-c.FirstDay+7)%7)
	}
	start := func(n int) int64 {
		instant, _ := Instant(firstShowing(date.AddDate(0, n*c.Months, n*c.Days).Add(offset), c.Zone))
		return instant
	}
	n := 0
	for start(n) > at {
		n--
	}
	for start(n+1) <= at {
		n++
	}
	return Span{start(n), start(n + 1)}
}

// firstShowing returns the first instant at which a zone's clocks show a time, which is given in UTC, or have jumped past it.
// time.Date promises no choice where a time comes twice, or never.
func firstShowing(wall time.Time, zone *time.Location) time.Time {
	const reach = 26 * time.Hour // no zone is further from UTC
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-reach)), offsetAt(wall.Add(reach))
	for _, offset := range []time.Duration{before, after} {
		if t := wall.Add(-offset); offsetAt(t) == offset {
			return t
		}
	}
	from := wall.Add(-after).Truncate(time.Second)
	jump := sort.Search(int((after-before)/time.Second)+1, func(s int) bool { return offsetAt(from.Add(time.Duration(s)*time.Second)) != before })
	return from.Add(time.Duration(jump) * time.Second)
}
