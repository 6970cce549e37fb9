package window

import "time"

// Grid is the windows of one size that begin at each multiple of a step, which
// is no larger than the size, or else those of a calendar. All are moved by an offset.
type Grid struct {
	Size, Step, Offset time.Duration
	Calendar           Calendar

	covering []Span // the last answer
	holds    Span   // the times for which it is right
}

// Covering returns each window that contains at, the latest first. The result
// is valid until the next call.
func (g *Grid) Covering(at int64) []Span {
	if at < g.holds.Start || at >= g.holds.End {
		g.cover(at)
	}
	return g.covering
}

func (g *Grid) cover(at int64) {
	if g.Calendar.Zone != nil {
		g.holds = g.Calendar.span(at, g.Offset)
		g.covering = append(g.covering[:0], g.holds)
		return
	}
	remainder := func(d time.Duration) time.Duration {
		if d %= g.Step; d < 0 {
			d += g.Step
		}
		return d
	}
	into := remainder(remainder(time.Duration(at)) - remainder(g.Offset))
	g.covering, g.holds = g.covering[:0], Span{Shift(at, -into), Shift(at, g.Step-into)}
	for ; ; into += g.Step {
		end := Shift(at, g.Size-into)
		g.covering = append(g.covering, Span{Shift(at, -into), end})
		if g.Size-into <= g.Step {
			// The next window back ended at or before at, and perhaps within this step.
			g.holds = Span{max(g.holds.Start, Shift(at, g.Size-into-g.Step)), min(g.holds.End, end)}
			return
		}
	}
}
