package draw

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/examples/traffic/internal/grid"
)

const hostile = "</text><script>\x1b[2J\x00\u202e\"&"

func cellAt(row, col int, kmh float64) grid.Speed {
	return grid.Speed{Cell: grid.Cell{Row: row, Col: col, Direction: grid.North}, KMH: kmh, Samples: 50}
}

func sampleMap() grid.Map {
	cells := []grid.Speed{cellAt(3760, -12210, 10), cellAt(3761, -12210, 100)}
	return grid.NewMap(cells, []grid.Incident{{Position: cells[0].Centre(), Direction: grid.North, Vehicle: hostile}})
}

// svgText draws and parses a picture, and returns its text.
func svgText(t *testing.T, p Picture) string {
	t.Helper()
	var b bytes.Buffer
	if err := SVG(&b, p); err != nil {
		t.Fatal(err)
	}
	for _, mistake := range []string{"NaN", "Inf", "%!"} {
		if strings.Contains(b.String(), mistake) {
			t.Errorf("the picture holds %s", mistake)
		}
	}
	var text strings.Builder
	for decoder := xml.NewDecoder(&b); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return text.String()
		} else if err != nil {
			t.Fatal(err)
		}
		switch token := token.(type) {
		case xml.CharData:
			text.Write(token)
		case xml.StartElement:
			if !slices.Contains([]string{"svg", "title", "style", "rect", "path", "circle", "text"}, token.Name.Local) {
				t.Errorf("the picture holds a <%s>", token.Name.Local)
			}
		}
	}
}

func TestNamesStayTextInSVG(t *testing.T) {
	text := svgText(t, Picture{Map: sampleMap(), Title: hostile, Subtitle: hostile})
	for _, want := range []string{`</text><script>\x1b[2J\x00\u202e"&`, "· </text><scrip…", "10 km/h northbound, 1 cell"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestAwkwardMapsAreDrawn(t *testing.T) {
	city := []grid.Speed{cellAt(1, 1, 50)}
	for row := range 40 {
		city = append(city, cellAt(3760+row, -12210, 50))
	}
	for want, cells := range map[string][]grid.Speed{
		"No vehicle has moved":      nil,
		"0 km/h from 50 fixes":      {cellAt(8999, 17999, 0)},
		"000 km":                    {cellAt(-8000, -17000, 5), cellAt(8000, 17000, 5)},
		"Not shown: 1 distant cell": city,
	} {
		if text := svgText(t, Picture{Map: grid.NewMap(cells, nil)}); !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestTheMapShowsWhatIsCurrent(t *testing.T) {
	cells, noon := []grid.Speed{cellAt(1, 1, 2), cellAt(2, 1, 2)}, time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	cells[0].Latest, cells[1].Latest = noon, noon.Add(time.Hour)
	var incidents []grid.Incident
	for _, vehicle := range []string{"first", "second", "third", "fourth"} {
		incidents = append(incidents, grid.Incident{Vehicle: vehicle})
	}
	p := Picture{Map: grid.NewMap(cells, incidents)}
	if text := svgText(t, p); !strings.Contains(text, "0.8 to 1.2 km/h") || strings.Contains(text, "first") || strings.Index(text, "fourth") > strings.Index(text, "second") {
		t.Errorf("the legend, or the incidents: %s", text)
	}
	var b strings.Builder
	_ = SVG(&b, p)
	for line := range strings.Lines(b.String()) {
		if strings.Contains(line, "the latest at") && strings.Contains(line, `fill="none"`) != strings.Contains(line, "at 12:00") {
			t.Errorf("only the old cell is to be hollow: %s", line)
		}
	}
}

func TestGeoJSONStaysOnTheGlobe(t *testing.T) {
	for _, c := range []grid.Cell{grid.CellAt(90, 180, grid.East), grid.CellAt(-90, -180, grid.South)} {
		from, to := lane(c)
		for _, p := range [][2]float64{lonLat(from), lonLat(to)} {
			if math.Abs(p[0]) > 180 || math.Abs(p[1]) > 90 {
				t.Errorf("%v has the point %v", c, p)
			}
		}
	}
}

func TestGeoJSON(t *testing.T) {
	var b bytes.Buffer
	if err := GeoJSON(&b, sampleMap()); err != nil {
		t.Fatal(err)
	}
	if strings.ContainsAny(b.String(), "<\x1b") {
		t.Errorf("markup or an escape is left raw in %s", &b)
	}
	var got struct {
		Features []struct {
			Geometry   struct{ Coordinates json.RawMessage }
			Properties struct {
				Congested bool
				Vehicle   string `json:"first_vehicle"`
			}
		}
	}
	if err := json.Unmarshal(b.Bytes(), &got); err != nil || len(got.Features) != 3 {
		t.Fatalf("%v in %s", err, &b)
	}
	if line := string(got.Features[0].Geometry.Coordinates); line != "[[-122.0933,37.6004],[-122.0933,37.6096]]" {
		t.Errorf("the northbound lane is %s", line)
	}
	if !got.Features[0].Properties.Congested || got.Features[1].Properties.Congested || got.Features[2].Properties.Vehicle != hostile {
		t.Errorf("got %s", &b)
	}
}
