package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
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
