package window

import "time"

// Grid is the windows of one size that begin at each multiple of a step, which
// is no larger than the size.
type Grid struct {
	Size, Step time.Duration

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
	into := time.Duration(at) % g.Step
	if into < 0 {
		into += g.Step
	}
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
