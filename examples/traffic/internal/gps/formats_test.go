package gps

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/MobilityData/gtfs-realtime-bindings/golang/gtfs"
	"google.golang.org/protobuf/proto"
)

var noon = time.Date(2024, 3, 14, 12, 0, 0, 0, time.UTC)

// trip gives a row for each of 20 fixes, 10 s and 200 m apart, from the latitude 33.5. In a row {…} is a layout of its time.
func trip(row string) string {
	var b strings.Builder
	for i := range 20 {
		at, lat := noon.Add(time.Duration(i)*10*time.Second), 33.5+float64(i)*200/MetresPerDegree
		parts := strings.FieldsFunc(" "+row, func(r rune) bool { return r == '{' || r == '}' })
		for j := 1; j < len(parts); j += 2 {
			parts[j] = at.Format(parts[j])
		}
		line := strings.NewReplacer("LAT", fmt.Sprintf("%.6f", lat), "MINUTES", fmt.Sprintf("%.4f", 3300+60*(lat-33)), "ROW", fmt.Sprint(i)).Replace(strings.Join(parts, "")[1:])
		if strings.HasSuffix(line, "*") {
			line += checksum(line[1 : len(line)-1])
		}
		b.WriteString(line + "\r\n")
	}
	return b.String()
}

// feedAt has one bus on that trip.
func feedAt(step int, speed *float32) string {
	at := uint64(noon.Unix()) + 10*uint64(step)
	data, _ := proto.Marshal(&gtfs.FeedMessage{
		Header: &gtfs.FeedHeader{GtfsRealtimeVersion: new("2.0"), Timestamp: &at},
		Entity: []*gtfs.FeedEntity{{Id: new("e"), Vehicle: &gtfs.VehiclePosition{Vehicle: &gtfs.VehicleDescriptor{Id: new("bus")}, Timestamp: &at,
			Position: &gtfs.Position{Latitude: new(float32(33.5 + float64(step)*200/MetresPerDegree)), Longitude: new(float32(-70.25)), Speed: speed}}}},
	})
	return string(data)
}

const stamp = "{2006-01-02T15:04:05Z}"

// layouts all have that trip, at 70.25° west. Those that say so have it south of the equator.
var layouts = map[string]string{
	"south, by columns":            "DATE,TIME,LATITUDE,N/S,LONGITUDE,E/W,SPEED\n" + trip("{2006/01/02},{15:04:05},LAT,S,70.25,W,72.0 km/h"),
	"south, by unnamed columns":    "time,lat,a,lon,b\n" + trip(stamp+",LAT,S,70.25,W"),
	"south, by suffixes":           "INDEX,TAG,DATE,TIME,LATITUDE N/S,LONGITUDE E/W,SPEED\n" + trip("ROW,T,{060102},{150405},LATS,070.25W,72\x00\x00"),
	"a direction":                  "time,lat,dir,lon,speed\n" + trip(stamp+",LAT,S,-70.25,72"),
	"ships":                        "MMSI,BaseDateTime,Latitude,Longitude,SOG\n" + trip("1,"+stamp+",LAT,-70.25,38.877"),
	"prefixes":                     "id,vehicle.trip.start_time,vehicle.position.latitude,vehicle.position.longitude,vehicle.timestamp,vehicle.vehicle.id,wind.speed\n" + trip("eROW,07:00:00,LAT,-70.25,"+stamp+",b,3"),
	"an ID for each row":           "id,time,lat,lon\n" + trip("ROW,"+stamp+",LAT,-70.25"),
	"empty speeds":                 "time,lat,lon,speed_mph\n" + trip(stamp+",LAT,-70.25,"),
	"GeoLife":                      "A track\r\nWGS 84\r\nFeet\r\nReserved\r\n0,2\r\n0\r\n" + trip("LAT,-70.25,0,9,45365.5,{2006-01-02},{15:04:05}"),
	"GPX 1.0":                      `<?xml version="1.0" encoding="ISO-8859-1"?><gpx><wpt lat="1" lon="1"/><trk><trkseg>` + trip(`<trkpt lat="LAT" lon="-70.25"><time>`+stamp+`</time><speed>20</speed></trkpt>`) + "</trkseg></trk></gpx>",
	"GPX 1.1":                      `<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>` + trip(`<trkpt lon="-70.25" lat="LAT"><time>`+stamp+`</time></trkpt>`) + "</trkseg></trk></gpx>",
	"south, in NMEA":               ",M,,*47\n" + trip("$GNRMC,{150405.00},A,MINUTES,S,07015.0000,W,38.877,0,{020106},,,A*"),
	"NMEA with the date elsewhere": "$BDZDA,115959,14,03,2024,,\n" + trip("$BDGGA,{150405},MINUTES,N,07015.0,W,1,08,1.0,5,M,,M,,*"),
}

func TestEveryLayoutGivesTheSameTrip(t *testing.T) {
	for name, text := range layouts {
		r, err := Read(strings.NewReader(text), "trip", Options{})
		if err != nil || len(r.Fixes) != 20 {
			t.Errorf("%s: %d fixes, %v", name, len(r.Fixes), err)
			continue
		}
		second, lat := r.Fixes[1], 33.5+200/MetresPerDegree
		if strings.HasPrefix(name, "south") {
			lat = -lat
		}
		if math.Abs(second.Lat-lat) > 1e-5 || second.Lon != -70.25 || math.Abs(second.Speed-72) > 0.1 || second.Time.Sub(noon) != 10*time.Second || second.Vehicle != r.Fixes[0].Vehicle {
			t.Errorf("%s: %+v", name, second)
		}
	}
}

func TestOneVehicleCannotBeInTwoPlaces(t *testing.T) {
	text := "time,lat,lon,id,fleet,who\n" + trip(stamp+",LAT,5.1,7,red,p") + trip("{2006-01-02T15:04:05}.5Z,LAT,5.11,7,red,q")
	for column, want := range map[string]string{"": "p q", "fleet": "red red"} {
		var notes []string
		opts := noting(&notes)
		opts.Columns = map[string]string{"vehicle": column}
		r, err := Read(strings.NewReader(text), "two", opts)
		if err != nil || r.Fixes[0].Vehicle+" "+r.Fixes[1].Vehicle != want || (column == "") != strings.Contains(fmt.Sprint(notes), `told apart by "who"`) {
			t.Errorf("with %q: %v, %q, %v", column, r.Fixes, notes, err)
		}
	}
}

func TestWhatCannotBeDecidedOrIsPastALimitIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"--column vehicle=":           "time,lat,lon\n" + trip(stamp+",LAT,5.1") + trip(stamp+",LAT,5.11"),
		"could be the time column":    "start_time,end_time,lat,lon\n" + trip(stamp+","+stamp+",LAT,5"),
		"--date-order":                "date,time,lat,lon\n" + trip("{060102},{150405},LAT,5"),
		"negative, and yet north":     "time,lat,N/S,lon\n" + trip(stamp+",-LAT,N,5"),
		"has a date":                  trip("$GPGGA,{150405},MINUTES,N,07015.0,W,1"),
		"checksum":                    trip("$GPRMC,{150405},A,MINUTES,N,07015.0,W,1,0,{020106}*zz"),
		"line 2 is longer":            "$GPTXT,\n" + strings.Repeat("x", 2<<20),
		"nested deeper":               "<gpx>" + strings.Repeat("<a>", 99),
		"a tag or a text is longer":   "<gpx>" + strings.Repeat("x", 2<<20),
		"not valid GPX":               layouts["GPX 1.1"][:500],
		"only GPX is read":            "<kml></kml>",
		"not a whole GTFS-realtime":   feedAt(0, nil)[:30],
		"larger than the limit of 16": feedAt(0, nil) + strings.Repeat("x", maxFeedBytes),
	} {
		if _, err := Read(strings.NewReader(text), "f", Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPollingOutlastsErrorsAndStaleAndRepeatedFeeds(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	answers := make(chan string, 9)
	for _, answer := range []string{"503", feedAt(0, new(float32(10))), feedAt(0, nil), "<html>", "404", feedAt(2, nil), feedAt(1, nil), feedAt(2, nil), feedAt(3, nil)} {
		answers <- answer
	}
	close(answers)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch answer := <-answers; {
		case r.Header.Get("Key") != "k" || answer == "404":
			w.WriteHeader(http.StatusNotFound)
		case answer == "503":
			w.WriteHeader(http.StatusServiceUnavailable)
		case answer == "":
			stop()
		default:
			_, _ = w.Write([]byte(answer))
		}
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL + "/buses?secret=1")
	var notes, got []string
	stream := Polling{address, http.Header{"Key": {"k"}}, time.Millisecond}.Stream(ctx, noting(&notes))
	err := stream.Each(func(f Fix) error {
		got = append(got, fmt.Sprintf("%s %v %.0f", f.Vehicle, f.Time.Sub(noon), f.Speed))
		return nil
	})
	if err != nil || fmt.Sprint(got) != "[bus 0s 36 bus 20s 72 bus 30s 72]" || stream.Skipped() != 0 {
		t.Errorf("got %q, %v", got, err)
	}
	for _, want := range []string{"503", "stale", "not a whole", "404"} {
		if text := fmt.Sprint(notes); !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("no %q, or the query, in %q", want, notes)
		}
	}
	if err := (Polling{URL: address}).Stream(t.Context(), Options{}).Each(nil); err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("a first answer that is a refusal: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(feedAt(0, nil)))
	for _, text := range layouts {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Read(bytes.NewReader(data), "f", Options{})
		if err != nil && strings.ContainsAny(err.Error(), "\x1b\x00") {
			t.Errorf("the error has the file's control characters: %q", err)
		}
		for _, fix := range r.Fixes {
			if fix.check() != nil || math.IsNaN(fix.Speed) {
				t.Errorf("%+v", fix)
			}
		}
	})
}
