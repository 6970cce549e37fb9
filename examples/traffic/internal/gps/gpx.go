package gps

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"
)

const maxGPXDepth = 32

// gpxReader reads the points of tracks. Waypoints and routes are places, not fixes.
type gpxReader struct {
	vehicle        string
	input          *io.LimitedReader
	tokens         *xml.Decoder
	open           []string
	tracks, points int
	point          map[string]string // the attributes and the texts of the one that is being read
}

func (t *table) openGPX(in *bufio.Reader) {
	g := &gpxReader{vehicle: t.vehicle, input: &io.LimitedReader{R: in}}
	g.tokens = xml.NewDecoder(g.input)
	// All that is read is in ASCII, so any reading of the other bytes will do.
	g.tokens.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) {
		return charmap.ISO8859_1.NewDecoder().Reader(text), nil
	}
	t.read, t.hasVehicle, t.unit = g.next, true, cmp.Or(t.unit, MetresPerSecond)
}

func (g *gpxReader) next() (reading, error) {
	for {
		g.input.N = maxPieceBytes
		token, err := g.tokens.Token()
		line, _ := g.tokens.InputPos()
		switch {
		case g.input.N == 0:
			return reading{}, fmt.Errorf("line %d: a tag or a text is longer than the limit of 1 MiB", line)
		case errors.Is(err, io.EOF) && g.points == 0:
			return reading{}, errors.New("it has no track points; waypoints and routes are not read")
		case errors.Is(err, io.EOF):
			return reading{}, io.EOF
		case err != nil:
			return reading{}, fmt.Errorf("it is not valid GPX: %.200q", err.Error())
		}
		switch token := token.(type) {
		case xml.StartElement:
			if err := g.enter(token); err != nil {
				return reading{}, fmt.Errorf("line %d: %w", line, err)
			}
		case xml.CharData:
			if g.point != nil {
				if name := g.open[len(g.open)-1]; (name == "time" || name == "speed") && g.point[name] == "" {
					g.point[name] = strings.TrimSpace(string(token))
				}
			}
		case xml.EndElement:
			if g.open = g.open[:len(g.open)-1]; token.Name.Local == "trkpt" && g.point != nil {
				return g.finishPoint(line), nil
			}
		}
	}
}

func (g *gpxReader) enter(element xml.StartElement) error {
	switch g.open = append(g.open, element.Name.Local); {
	case g.open[0] != "gpx":
		return fmt.Errorf("this XML is %.40q, and only GPX is read", g.open[0])
	case len(g.open) > maxGPXDepth:
		return fmt.Errorf("elements are nested deeper than the limit of %d", maxGPXDepth)
	case element.Name.Local == "trk":
		g.tracks++
	case element.Name.Local == "trkpt":
		g.point = map[string]string{}
		for _, attribute := range element.Attr {
			g.point[attribute.Name.Local] = strings.TrimSpace(attribute.Value)
		}
	}
	return nil
}

func (g *gpxReader) finishPoint(line int) reading {
	r, point := reading{Fix: Fix{Speed: math.NaN()}, line: line}, g.point
	if g.point, g.points = nil, g.points+1; g.tracks > 1 {
		r.Vehicle = fmt.Sprintf("%s, track %d", g.vehicle, g.tracks)
	}
	r.Lat, r.Lon = r.number("lat", point["lat"]), r.number("lon", point["lon"])
	if point["speed"] != "" {
		r.Speed = r.number("speed", point["speed"])
	}
	var err error
	if r.Time, err = time.ParseInLocation(time.RFC3339, point["time"], time.UTC); err != nil {
		if r.Time, err = time.Parse("2006-01-02T15:04:05", point["time"]); err != nil {
			r.problem = fmt.Errorf("the point's time is %.40q, and not such as 2006-01-02T15:04:05Z", point["time"])
		}
	}
	return r
}

func (r *reading) number(name, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		r.problem = cmp.Or(r.problem, fmt.Errorf("%s %.40q is not a number", name, text))
	}
	return value
}
