package window

import (
	"testing"
	"time"
	_ "time/tzdata"
)

// The boundaries are found by walking the zone's clocks: a window begins when they first show its date, or a later one.
func TestCalendarsFollowTheClocks(t *testing.T) {
	for name, year := range map[string]int{
		"Europe/Berlin": 2026, "Asia/Kolkata": 2024, "Asia/Kathmandu": 1985, "Australia/Lord_Howe": 2025,
		"America/Sao_Paulo": 2018, "America/Havana": 2025, "America/Santiago": 2040, "America/St_Johns": 2006, // midnight is skipped, or comes twice
		"Pacific/Apia": 2011, // 30 December is skipped
	} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []Calendar{{zone, 0, 1, 0}, {zone, 0, 7, time.Monday}, {zone, 0, 7, time.Sunday}, {zone, 1, 0, 0}} {
			for _, offset := range []time.Duration{0, 150 * time.Minute, -time.Hour} {
				checkCalendar(t, Grid{Calendar: c, Offset: offset}, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
			}
		}
	}
}

func checkCalendar(t *testing.T, g Grid, from time.Time) {
	const step = 15 * time.Minute
	c, reached, before := g.Calendar, int64(0), Span{}
	for at := from; at.Before(from.AddDate(1, 1, 0)); at = at.Add(step) {
		_, seconds := at.In(c.Zone).Zone()
		wall := at.Add(time.Duration(seconds)*time.Second - g.Offset)
		number := int64(wall.Year()*12 + int(wall.Month()))
		if c.Days > 0 {
			number = (wall.Unix()/86400 + int64(time.Thursday-c.FirstDay)) / int64(c.Days)
		}
		span := g.Covering(at.UnixNano())[0]
		if begins := number > reached; reached > 0 && (begins != (span != before) || begins && (span.Start != at.UnixNano() || before.End != span.Start)) {
			t.Fatalf("%+v, offset by %v: at %v it is from %v to %v", c, g.Offset, at.In(c.Zone), time.Unix(0, span.Start).In(c.Zone), time.Unix(0, span.End).In(c.Zone))
		}
		if at.Hour() == 7 && c.span(at.UnixNano(), g.Offset) != span {
			t.Fatalf("%+v: the window of %v depends on the one before", c, at)
		}
		reached, before = max(reached, number), span
	}
}
