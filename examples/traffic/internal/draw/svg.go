package draw

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
)

// Picture is a map and what goes around it.
type Picture struct {
	Map             grid.Map
	Title, Subtitle string
	// Fixes, if any, are drawn faintly as the roads, and the cells' arrows lie along them.
	Fixes     []gps.Fix
	Landmarks map[string]grid.Position
}

const (
	ink, faint, paper = "#1d2733", "#66727f", "#f6f7f9"
	thinOpacity       = 0.35 // of a cell with too few fixes to judge
	pad, panelWidth   = 28, 250
	// staleAfter is how far behind the newest fix a cell may be, and still be drawn as current.
	staleAfter = 30 * time.Minute
)

// darkStyle goes by the colours that it replaces, so that a viewer which ignores it still has those.
const darkStyle = `<style>@media (prefers-color-scheme: dark) { svg { fill: #e3e8ef } rect[fill="#fff"] { fill: #181e27 } [stroke="#fff"] { stroke: #181e27 }
[fill="` + paper + `"] { fill: #11161d } [fill="` + faint + `"] { fill: #94a0b0 } [stroke="` + ink + `"] { stroke: #e3e8ef } circle[r="10"] { fill: #4a586b }
[stroke="#e1e5ea"] { stroke: #232b37 } [stroke="#c5ccd4"] { stroke: #364150 } }</style>`

// bands run from red to blue, which colour-blind readers can tell apart. Each
// holds speeds below its share of the free speed.
var bands = []struct {
	below  float64
	colour string
}{{grid.CongestedShare, "#c81e2b"}, {0.6, "#f28c38"}, {0.8, "#e6c545"}, {math.Inf(1), "#3f8fc0"}}

func colour(m grid.Map, cell grid.Speed) string {
	for _, band := range bands {
		if cell.KMH < band.below*m.FreeSpeed {
			return band.colour
		}
	}
	return bands[0].colour // nothing moves at all
}

// SVG writes the picture.
func SVG(w io.Writer, p Picture) error {
	c := canvas{bufio.NewWriter(w), newView(p.Map.Cells, pad, 84, 860, 920)}
	width, height := c.left+c.width+pad+panelWidth+pad, c.top+max(c.height, panelHeight(p.Map))+pad
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="%s">`, width, height, ink)
	c.printf(`<title>%s</title>%s<rect width="100%%" height="100%%" fill="#fff"/>`, xmlText(p.Title), darkStyle)
	c.text(pad, 42, `font-size="22" font-weight="bold"`, shorten(Plain(p.Title), int(width/14)))
	c.text(pad, 65, `font-size="14" fill="`+faint+`"`, p.Subtitle)
	c.printf(`<rect x="%g" y="%g" width="%g" height="%g" rx="6" fill="%s"/>`, c.left, c.top, c.width, c.height, paper)
	if len(p.Map.Cells) == 0 {
		c.text(c.left+c.width/2, c.top+c.height/2, `text-anchor="middle"`, "No vehicle has moved yet")
	} else {
		c.graticule()
		c.roads(p.Fixes)
		traces := c.traces(p.Fixes)
		c.cells(p.Map, traces)
		c.landmarks(p.Landmarks)
		c.markers(p.Map, traces)
		c.scaleBar()
		c.panel(p.Map)
	}
	c.printf(`</svg>`)
	return c.out.Flush()
}

type canvas struct {
	out *bufio.Writer // keeps its first error for Flush
	view
}

func (c canvas) printf(format string, args ...any) { fmt.Fprintf(c.out, format+"\n", args...) }

func (c canvas) text(x, y float64, attributes, text string) {
	c.printf(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, xmlText(text))
}

func (c canvas) graticule() {
	const line, label = `<path d="M%.1f %.1f%s%g" stroke="#e1e5ea"/>`, `font-size="12" fill="` + faint + `"`
	step := max(roundStep(200/c.perLat), 1.0/grid.CellsPerDegree)
	for lat := math.Ceil(max(c.centre.Lat-c.height/2/c.perLat, -90)/step) * step; ; lat += step {
		_, y := c.place(grid.Position{Lat: lat})
		if y < c.top+30 || lat > 90 {
			break
		}
		c.printf(line, c.left, y, "h", c.width)
		c.text(c.left+5, y-4, label, fmt.Sprintf("%.2f°", lat))
	}
	for lon := math.Ceil((c.centre.Lon-(c.width/2-10)/c.perLon)/step) * step; ; lon += step {
		x, _ := c.place(grid.Position{Lon: lon})
		if x > c.left+c.width-50 {
			break
		}
		c.printf(line, x, c.top, "v", c.height)
		c.text(x+4, c.top+15, label, fmt.Sprintf("%.2f°", lon))
	}
}

// roads draws at most one dot for each two pixels, however many the fixes.
func (c canvas) roads(fixes []gps.Fix) {
	drawn := map[[2]int]bool{}
	fmt.Fprint(c.out, `<path stroke="#c5ccd4" stroke-width="2.4" stroke-linecap="round" d="`)
	for _, fix := range fixes {
		at := grid.Position{Lat: fix.Lat, Lon: fix.Lon}
		x, y := c.place(at)
		if dot := [2]int{int(x / 2), int(y / 2)}; c.shows(at) && !drawn[dot] {
			drawn[dot] = true
			fmt.Fprintf(c.out, "M%.1f %.1fh.1", x, y)
		}
	}
	c.printf(`"/>`)
}

func (c canvas) cells(m grid.Map, traces map[grid.Cell]*trace) {
	// The doubtful go beneath the sure, and the fast beneath the slow.
	cells := slices.SortedStableFunc(slices.Values(m.Cells), func(a, b grid.Speed) int {
		return cmp.Or(min(a.Samples, grid.MinSamples)-min(b.Samples, grid.MinSamples), cmp.Compare(b.KMH, a.KMH))
	})
	newest := slices.MaxFunc(cells, func(a, b grid.Speed) int { return a.Latest.Compare(b.Latest) }).Latest
	for _, cell := range cells {
		if !c.shows(cell.Centre()) {
			continue
		}
		middle, along, length := c.arrowOf(cell.Cell, traces)
		thickness, opacity := c.thickness(), 1.0
		if cell.Samples < grid.MinSamples { // so few fixes say little of the road's length, too
			thickness, length, opacity = 0.75*thickness, min(length, 4*thickness), thinOpacity
		}
		outline := arrow(middle, along, max(length, 2.6*thickness), thickness)
		c.printf(`<path d="%s" %s><title>%v %s: %.0f km/h from %s, the latest at %s</title></path>`,
			outline, paint(colour(m, cell), opacity, newest.Sub(cell.Latest) > staleAfter),
			cell.Centre(), cell.Direction.Bound(), cell.KMH, Count(cell.Samples, "fix", "fixes"), cell.Latest.Format("15:04 on 2 Jan"))
	}
}

// paint leaves a stale cell hollow.
func paint(colour string, opacity float64, stale bool) string {
	if stale {
		return fmt.Sprintf(`fill="none" opacity="%g" stroke="%s" stroke-width=".9"`, opacity, colour)
	}
	return fmt.Sprintf(`fill="%s" opacity="%g" stroke="#fff" stroke-width=".5"`, colour, opacity)
}

// arrow returns the outline of a bar with a point in front and a notch behind.
func arrow(middle, along vector, length, thickness float64) string {
	end, side, tip := length/2, thickness/2, thickness*0.7
	path := "M"
	for _, p := range []vector{{-end, -side}, {end - tip, -side}, {end, 0}, {end - tip, side}, {-end, side}, {tip*0.7 - end, 0}} {
		corner := middle.plus(along.times(p.x)).plus(along.right().times(p.y))
		path += fmt.Sprintf("%.1f %.1f ", corner.x, corner.y)
	}
	return path + "z"
}

func (c canvas) landmarks(places map[string]grid.Position) {
	for _, name := range slices.Sorted(maps.Keys(places)) {
		if x, y := c.place(places[name]); c.shows(places[name]) {
			c.text(x-14, y+26, `text-anchor="end" font-size="14" fill="`+faint+`"`, name)
		}
	}
}

// markers points at the jams and incidents that the panel lists.
func (c canvas) markers(m grid.Map, traces map[grid.Cell]*trace) {
	pin := func(at, reach vector, badge func(x, y float64)) {
		reach.x = min(reach.x, c.left+c.width-12-at.x)
		c.printf(`<path d="M%.1f %.1fl%.1f %g" stroke="%s"/><circle cx="%.1[1]f" cy="%.1[2]f" r="2"/>`, at.x, at.y, reach.x, reach.y, ink)
		badge(at.x+reach.x, at.y+reach.y)
	}
	for i, jam := range m.Jams[:min(len(m.Jams), listedJams)] {
		if at, _, _ := c.arrowOf(jam.Middle, traces); c.shows(jam.Position) {
			pin(at, vector{38, 10}, func(x, y float64) { c.jamBadge(x, y, i+1) })
		}
	}
	for _, incident := range m.Incidents {
		if c.shows(incident.Position) {
			pin(c.at(incident.Position), vector{34, -22}, c.incidentBadge)
		}
	}
}

func (c canvas) jamBadge(x, y float64, number int) {
	c.printf(`<circle cx="%.1f" cy="%.1f" r="10" stroke="#fff" stroke-width="1.5"/>`, x, y)
	c.text(x, y+4, `text-anchor="middle" font-size="12" font-weight="bold" fill="#fff"`, fmt.Sprint(number))
}

func (c canvas) incidentBadge(x, y float64) {
	c.printf(`<path d="M%.1f %.1fl12 21h-24z" fill="%s" stroke="#fff" stroke-width="1.5" stroke-linejoin="round"/>`, x, y-12, bands[0].colour)
	c.text(x, y+6, `text-anchor="middle" font-weight="bold" fill="#fff"`, "!")
}

func (c canvas) scaleBar() {
	perKM := c.perLat / gps.MetresPerDegree * 1000
	km := roundStep(140 / perKM)
	x, y := c.left+64, c.top+c.height-18
	c.printf(`<path d="M%g %gv5h%.1fv-5" fill="none" stroke="%s"/>`, x, y-5, km*perKM, ink)
	c.text(x+km*perKM/2, y-6, `text-anchor="middle" font-size="12"`, fmt.Sprintf("%g km", km))
}
