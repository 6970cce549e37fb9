package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/plot"
)

func TestNamesStayText(t *testing.T) {
	const name = "<script>&\x1b$x$"
	svg, err := SVG(2,
		Lines{Title: name, LogY: true, Series: []Series{{Name: name, X: []float64{1, 2, 3}, Y: []float64{0, 5, math.NaN()}}}},
		Lines{LogY: true, Series: []Series{{X: []float64{1}, Y: []float64{0}}}},
		Bars{Bars: []Bar{{name, 0}, {"b", 0}}},
	)
	if err != nil {
		t.Fatal(err)
	}
	shown := 0
	for decoder := xml.NewDecoder(bytes.NewReader(svg)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok && strings.HasPrefix(string(text), "<script>&\uFFFD$x$") {
			shown++
		}
	}
	if shown != 3 {
		t.Errorf("the name is shown %d times, want 3", shown)
	}
}

func TestTicksAreRound(t *testing.T) {
	labels := func(ticks []plot.Tick) (text string) {
		for _, tick := range ticks {
			text += tick.Label + "|"
		}
		return text
	}
	for _, test := range [][2]string{
		{labels(roundTicks(0, 27_000)), "0|5,000|10,000|15,000|20,000|25,000|"},
		{labels(roundTicks(0.5, 0.95)), "0.5|0.6|0.7|0.8|0.9|"},
		{labels(timeTicks("2 15:04")(1000, 200_000)), "1 12:00|2 00:00|2 12:00|3 00:00|"},
		{labels(decades(0.1, 5000)), "0.1|1|10|100|1,000|"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, want %s", test[0], test[1])
		}
	}
}
