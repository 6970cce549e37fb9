package chart

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A Chart is a [Lines] or a [Bars].
type Chart interface {
	draw(draw.Canvas) error
}

// SVG draws the charts in rows of the given number of columns.
func SVG(columns int, charts ...Chart) ([]byte, error) {
	if len(charts) == 0 {
		return nil, errors.New("there is nothing to plot")
	}
	columns = min(max(columns, 1), len(charts))
	rows := (len(charts) + columns - 1) / columns
	width, height := vg.Points(620), vg.Points(320)
	if columns > 1 {
		width, height = 420, 260
	}
	canvas := vgsvg.New(width*vg.Length(columns), height*vg.Length(rows))
	page := draw.New(canvas)
	// An opaque page stays legible on a dark background.
	page.SetColor(color.White)
	page.Fill(page.Path())
	tiles := draw.Tiles{Cols: columns, Rows: rows, PadX: 20, PadY: 20, PadLeft: 10, PadRight: 14, PadTop: 10, PadBottom: 10}
	for i, chart := range charts {
		if err := chart.draw(tiles.At(page, i%columns, i/columns)); err != nil {
			return nil, fmt.Errorf("plotting: %w", err)
		}
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return nil, fmt.Errorf("plotting: %w", err)
	}
	// Arial has the same metrics, for viewers that lack the font.
	return bytes.ReplaceAll(svg.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), nil
}

// palette starts with Okabe and Ito's colours, which colour-blind readers can tell apart.
var palette = []color.RGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff},
	{0x88, 0x88, 0x88, 0xff}, {0x66, 0x33, 0x99, 0xff}, {0x00, 0x00, 0x00, 0xff},
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPlot(title, xLabel, yLabel string) (*plot.Plot, *plotter.Grid) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = plain(title), plain(xLabel), plain(yLabel)
	p.Title.TextStyle.Font, p.Title.Padding = sans(12), 8
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.Padding = sans(10), 4
		axis.Tick.Label.Font, axis.Tick.Length, axis.Tick.Marker = sans(9), 4, plot.TickerFunc(roundTicks)
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, color.Gray{0xdd}
	p.Add(grid)
	return p, grid
}

// plain replaces the characters that XML cannot hold.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
