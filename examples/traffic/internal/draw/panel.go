package draw

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/actord/actord/examples/traffic/internal/grid"
)

const (
	listedJams, listedIncidents = 5, 3
	entryHeight                 = 40
)

func panelHeight(m grid.Map) float64 {
	return float64(362 + entryHeight*(min(len(m.Jams), listedJams)+min(len(m.Incidents), listedIncidents)))
}

// panel is the column beside the map: the legend, the jams and the incidents.
type panel struct {
	canvas
	x, y float64
}

func (c canvas) panel(m grid.Map) {
	p := &panel{c, c.left + c.width + pad, c.top - 8}
	p.legend(m)

	p.heading("Jams", len(m.Jams), listedJams)
	for i, jam := range m.Jams[:min(len(m.Jams), listedJams)] {
		p.jamBadge(p.x+12, p.y+2, i+1)
		p.entry(fmt.Sprintf("%.0f km/h %s, %s", jam.KMH, jam.Heading(), Count(jam.Cells, "cell", "cells")), fmt.Sprintf("%v · at %s", jam.Position, jam.Latest.Format("15:04")))
	}

	p.heading("Latest incidents", len(m.Incidents), listedIncidents)
	for _, incident := range slices.Backward(m.Incidents[max(len(m.Incidents)-listedIncidents, 0):]) {
		p.incidentBadge(p.x+12, p.y+2)
		p.entry(fmt.Sprintf("%s from %s", incident.Direction.Bound(), incident.Start.Format("15:04")),
			fmt.Sprintf("%v · %s", incident.Position, shorten(Plain(incident.Vehicle), 14)))
	}

	hidden := 0
	for _, cell := range m.Cells {
		if !c.shows(cell.Centre()) {
			hidden++
		}
	}
	if hidden > 0 {
		p.text(p.x, p.y+14, `fill="`+faint+`"`, "Not shown: "+Count(hidden, "distant cell", "distant cells"))
	}
}

func (p *panel) legend(m grid.Map) {
	p.heading("Mean speed, by direction", 1, 1)
	swatch := func(painted, label string) {
		p.printf(`<path d="%s" %s/>`, arrow(vector{p.x + 13, p.y - 4}, vector{1, 0}, 26, 9), painted)
		p.text(p.x+34, p.y, "", label)
		p.y += 22
	}
	// Enough digits to tell the bands apart, however slow the first few vehicles are.
	digits := int(min(max(math.Ceil(1-math.Log10(m.FreeSpeed)), 0), 3))
	limit := func(band int) string { return strconv.FormatFloat(bands[band].below*m.FreeSpeed, 'f', digits, 64) }
	for i, band := range slices.Backward(bands) {
		switch painted := paint(band.colour, 1, false); {
		case m.FreeSpeed < 0.01 && i == 0:
			swatch(painted, "nothing is moving")
		case m.FreeSpeed < 0.01:
		case i == 0:
			swatch(painted, "under "+limit(i)+" km/h: congested")
		case i == len(bands)-1:
			swatch(painted, limit(i-1)+" km/h or more")
		default:
			swatch(painted, limit(i-1)+" to "+limit(i)+" km/h")
		}
	}
	swatch(paint(faint, thinOpacity, false), fmt.Sprintf("pale: fewer than %d fixes", grid.MinSamples))
	swatch(paint(faint, 1, true), fmt.Sprintf("hollow: over %.0f minutes old", staleAfter.Minutes()))
}

func (p *panel) heading(text string, count, listed int) {
	if count > listed {
		text = fmt.Sprintf("%s: %d of %d", text, listed, count)
	}
	p.text(p.x, p.y+22, `font-size="15" font-weight="bold"`, text)
	p.y += 48
	if count == 0 {
		p.text(p.x, p.y-2, `fill="`+faint+`"`, "none")
		p.y += 20
	}
}

func (p *panel) entry(what, where string) {
	p.text(p.x+34, p.y, "", what)
	p.text(p.x+34, p.y+16, `font-size="12" fill="`+faint+`"`, where)
	p.y += entryHeight
}
