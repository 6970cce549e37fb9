package chart

import (
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/actord/actord/internal/display/table"
)

// Bars is a chart of horizontal bars, from the top down, each with its value.
type Bars struct {
	Title, Label string
	Bars         []Bar
}

// A Bar is one named value.
type Bar struct {
	Name  string
	Value float64
}

func (c Bars) draw(canvas draw.Canvas) error {
	p, grid := newPlot(c.Title, c.Label, "")
	grid.Horizontal.Color = nil
	n := len(c.Bars)
	names, values := make([]string, n), make(plotter.Values, n)
	var ends plotter.XYLabels
	for i, bar := range c.Bars {
		row := n - 1 - i
		names[row], values[row] = plain(bar.Name)+" ", bar.Value
		ends.XYs = append(ends.XYs, plotter.XY{X: max(bar.Value, 0), Y: float64(row)})
		ends.Labels = append(ends.Labels, " "+table.Number(bar.Value))
	}
	bars, err := plotter.NewBarChart(values, min(0.5*canvas.Size().Y/vg.Length(max(n, 1)), 28))
	if err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, palette[0], 0
	labels, err := plotter.NewLabels(ends)
	if err != nil {
		return err
	}
	labels.Offset.X = 4
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font, labels.TextStyle[i].YAlign = sans(9), draw.YCenter
	}
	p.Add(bars, labels)
	p.NominalY(names...)
	p.Draw(canvas)
	return nil
}
