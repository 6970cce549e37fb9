package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/state/window"
)

// maxOverlap is the most sliding windows that a value may fall in.
const maxOverlap = 100_000

// Windows is a way to cut time into windows: [Tumbling], [Sliding], [Session], [Daily], [Weekly] or [Monthly].
type Windows struct {
	size, step, gap time.Duration
	offset          time.Duration
	calendar        window.Calendar
	problem         string
}

// Tumbling returns windows that follow one another, each of the given size. They
// are counted from the start of 1970 in UTC.
func Tumbling(size time.Duration) Windows {
	if size <= 0 {
		return Windows{problem: fmt.Sprintf("Tumbling(%v): the size must be above 0", size)}
	}
	return Windows{size: size, step: size}
}

// Sliding returns windows of the given size, one beginning at each multiple of
// step. A value is folded into each that it falls in, so it costs size/step
// calls, unless the stage has [Combine]; the limit is 100,000.
func Sliding(size, step time.Duration) Windows {
	switch {
	case step <= 0 || step > size:
		return Windows{problem: fmt.Sprintf("Sliding(%v, %v): the step must be above 0, and no more than the size", size, step)}
	case (size-1)/step >= maxOverlap:
		return Windows{problem: fmt.Sprintf("Sliding(%v, %v): a value would fall in more than %d windows", size, step, maxOverlap)}
	}
	return Windows{size: size, step: step}
}

// Session returns windows that, for each key, last from a value until gap has
// passed with no other. A session keeps its values, and folds them in time order
// when it closes. One more than 1,048,576 in a session is a failure.
func Session(gap time.Duration) Windows {
	if gap <= 0 {
		return Windows{problem: fmt.Sprintf("Session(%v): the gap must be above 0", gap)}
	}
	return Windows{gap: gap}
}

// Daily returns the days of a time zone, which summer time makes 23 or 25 hours long. Each begins at the first
// instant of its date, so where the clocks skip midnight, when they do.
func Daily(zone *time.Location) Windows { return inCalendar(window.Calendar{Zone: zone, Days: 1}) }

// Weekly returns the weeks of a time zone that begin on a day, as [Daily] has that.
func Weekly(zone *time.Location, first time.Weekday) Windows {
	if first < time.Sunday || first > time.Saturday {
		return Windows{problem: fmt.Sprintf("Weekly: there is no weekday %d", first)}
	}
	return inCalendar(window.Calendar{Zone: zone, Days: 7, FirstDay: first})
}

// Monthly returns the months of a time zone.
func Monthly(zone *time.Location) Windows { return inCalendar(window.Calendar{Zone: zone, Months: 1}) }

func inCalendar(c window.Calendar) Windows {
	if c.Zone == nil {
		return Windows{problem: "the time zone is nil; use time.UTC, or one from time.LoadLocation"}
	}
	return Windows{calendar: c}
}

// Offset returns windows that begin and end d later. For those of a calendar that is by the zone's clocks, so
// Daily(zone).Offset(6*time.Hour) is from 06:00 to 06:00 all year, and it may be up to 366 days either way.
func (w Windows) Offset(d time.Duration) Windows {
	const year = 366 * 24 * time.Hour
	if w.offset = d; w.problem == "" && (w.gap > 0 || w.calendar.Zone != nil && d.Abs() > year) {
		w.problem = fmt.Sprintf("Offset(%v): a session can have none, and a calendar one of up to 366 days", d)
	}
	return w
}

func (w Windows) grid() window.Grid {
	return window.Grid{Size: w.size, Step: w.step, Offset: w.offset, Calendar: w.calendar}
}

// describe is stored with checkpoints, whose panes are of no use to other windows.
func (w Windows) describe() (text string) {
	switch c := w.calendar; {
	case c.Months > 0:
		text = fmt.Sprintf("Monthly(%v)", c.Zone)
	case c.Days > 1:
		text = fmt.Sprintf("Weekly(%v, %v)", c.Zone, c.FirstDay)
	case c.Days > 0:
		text = fmt.Sprintf("Daily(%v)", c.Zone)
	case w.size == w.step:
		text = fmt.Sprintf("Tumbling(%v)", w.size)
	default:
		text = fmt.Sprintf("Sliding(%v, %v)", w.size, w.step)
	}
	if w.offset != 0 {
		text += fmt.Sprintf(".Offset(%v)", w.offset)
	}
	return text
}
