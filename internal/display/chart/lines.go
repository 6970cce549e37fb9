package chart

import (
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A series with more points than this is drawn without markers.
const maxMarkers = 24

// Lines is a line chart, with its legend on the right.
type Lines struct {
	Title, XLabel, YLabel string
	LogY                  bool
	// XTime, if set, is a layout for time.Format; X is then Unix seconds, shown in UTC.
	XTime  string
	Series []Series
}

// A Series is one line. Points that are not finite, or not above zero on a
// logarithmic axis, are left out.
type Series struct {
	Name   string
	X, Y   []float64
	Dashed bool
}

func (c Lines) draw(canvas draw.Canvas) error {
	p, _ := newPlot(c.Title, c.XLabel, c.YLabel)
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.TextStyle.Font, legend.Padding, legend.YOffs = true, true, sans(9), 4, -24
	var legendWidth vg.Length
	markers := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.SquareGlyph{}, draw.TriangleGlyph{}, draw.CrossGlyph{}, draw.RingGlyph{}}
	for i, series := range c.Series {
		points := c.points(series)
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Width = palette[i%len(palette)], 1
		if series.Dashed {
			line.Dashes = []vg.Length{4, 3}
		}
		p.Add(line)
		key := []plot.Thumbnailer{line}
		if len(points) <= maxMarkers {
			line.Width = 1.4
			dots.Color, dots.Shape, dots.Radius = line.Color, markers[i%len(markers)], 2.5
			p.Add(dots)
			key = append(key, dots)
		}
		if name := plain(series.Name); name != "" {
			legend.Add(name, key...)
			legendWidth = max(legendWidth, legend.TextStyle.Width(name)+legend.ThumbnailWidth+14)
		}
	}
	if c.XTime != "" {
		p.X.Tick.Marker = timeTicks(c.XTime)
	}
	switch {
	case p.Y.Min > p.Y.Max: // no points
	case c.LogY:
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
		p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Min))), p.Y.Max*1.1
	default:
		p.Y.Min, p.Y.Max = min(p.Y.Min, 0), p.Y.Max+0.03*math.Abs(p.Y.Max)
	}
	width := canvas.Size().X
	legendWidth = min(legendWidth, width/2)
	p.Draw(draw.Crop(canvas, 0, -legendWidth, 0, 0))
	legend.Draw(draw.Crop(canvas, width-legendWidth+10, 0, 0, 0))
	return nil
}

func (c Lines) points(s Series) plotter.XYs {
	var points plotter.XYs
	for i := range min(len(s.X), len(s.Y)) {
		if plotter.CheckFloats(s.X[i], s.Y[i]) == nil && (!c.LogY || s.Y[i] > 0) {
			points = append(points, plotter.XY{X: s.X[i], Y: s.Y[i]})
		}
	}
	return points
}
