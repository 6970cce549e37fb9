package ratefile

import (
	"math"
	"slices"
	"time"
)

// The lengths that stand for the calendar's.
const (
	Year  = 365 * 24 * time.Hour
	Month = Year / 12
)

func monthOf(t time.Time) int { return 12*t.Year() + int(t.Month()) }

func endsMonth(t time.Time) bool { return t.AddDate(0, 0, 1).Day() == 1 }

func addMonths(t time.Time, months int, toEnd bool) time.Time {
	if toEnd {
		return t.AddDate(0, 0, 1).AddDate(0, months, -1)
	}
	return t.AddDate(0, months, 0)
}

// byMonth makes a series of sorted rows that each have a month to themselves, and are all on its same day, or its last.
func byMonth(rows []row) (s Series, ok bool) {
	s = Series{Start: rows[0].at, Months: 12, monthEnds: !slices.ContainsFunc(rows, func(r row) bool { return !endsMonth(r.at) })}
	for i, r := range rows[1:] {
		step := monthOf(r.at) - monthOf(rows[i].at)
		if step <= 0 || !s.monthEnds && (r.at.Day() != s.Start.Day() || r.at.Day() > 28) {
			return s, false
		}
		for step != 0 {
			s.Months, step = step, s.Months%step
		}
	}
	s.Slot = time.Duration(s.Months) * Month
	for _, r := range rows {
		for len(s.Rates) < (monthOf(r.at)-monthOf(s.Start))/s.Months {
			s.Rates = append(s.Rates, math.NaN())
		}
		s.Rates = append(s.Rates, r.rate)
	}
	return s, true
}
