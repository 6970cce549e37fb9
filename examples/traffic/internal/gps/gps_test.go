package gps

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// drive returns rows of a vehicle going north at 72 km/h, one each 10 seconds.
func drive(rows int, row func(unix int64, lat float64) string) string {
	var b strings.Builder
	for i := range rows {
		fmt.Fprintln(&b, row(1202493600+int64(i)*10, 37.5+float64(i)*200/MetresPerDegree))
	}
	return b.String()
}

func driveAt(heading string, speed float64) string {
	return "vehicle,time,lat,lon," + heading + "\n" + drive(60, func(unix int64, lat float64) string {
		return fmt.Sprintf("a,%d,%f,-122.1,%f", unix, lat, speed)
	})
}

func noting(notes *[]string) Options {
	return Options{Note: func(note string) { *notes = append(*notes, note) }}
}

func TestSpeedsComeOutInKilometresPerHour(t *testing.T) {
	for _, c := range []struct {
		heading     string
		speed, want float64
		unit        Unit
		note        string
	}{
		{"speed", 20, 72, 0, "in m/s"},
		{"speed", 44.74, 72, 0, "in mph"},
		{"speed", 72, 72, 0, "in km/h"},
		{"Speed (km/h)", 20, 20, 0, ""},
		{"speed_mph", 10, 16.09, 0, ""},
		{"Velocity in m/s", 10, 36, 0, ""},
		{"speed_kmh", 10, 18.52, Knots, ""},
		{"speed_limit", 5, 72, 0, "derived"},
	} {
		var notes []string
		opts := noting(&notes)
		opts.Unit = c.unit
		text := driveAt(c.heading, c.speed)
		recording, err := Read(strings.NewReader(text), "f", opts)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if got := recording.Fixes[59].Speed; math.Abs(got-c.want) > 0.05 {
			t.Errorf("%+v: got %v km/h", c, got)
		}
		if said := strings.Join(notes, ""); !strings.Contains(said, c.note) || c.note == "" && said != "" {
			t.Errorf("%+v: said %q", c, said)
		}

		count := 0
		err = NewStream(strings.NewReader(text), "f", opts).Each(func(fix Fix) error {
			if fix != recording.Fixes[count] {
				t.Errorf("%+v: live fix %d is %v", c, count, fix)
			}
			count++
			return nil
		})
		if count != 60 || err != nil {
			t.Errorf("%+v: %d live fixes, %v", c, count, err)
		}
	}
}

func TestMobileCenturyFolder(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"veh1.csv": "unixtime,latitude,longitude,speed\n" + drive(3, func(unix int64, lat float64) string {
			return fmt.Sprintf("%d,%f,-122.1,10", unix*1000+500, lat)
		}),
		"veh2.csv": "unix time, latitude, longitude, postmile, speed\n" + drive(3, func(unix int64, lat float64) string {
			return fmt.Sprintf("%d, %f, -122.1, 21.5, 10", unix, lat)
		}),
		"README.txt": "About these files",
		"._veh1.csv": "\x00",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	recording, err := Load(folder, Options{})
	if err != nil || len(recording.Fixes) != 6 {
		t.Fatalf("got %d fixes, %v", len(recording.Fixes), err)
	}
	for i, fix := range recording.Fixes {
		wantMillis := 1202493600_000 + int64(i/2*10_000+i%2*500)
		if fix.Vehicle != []string{"veh2", "veh1"}[i%2] || fix.Time.UnixMilli() != wantMillis || math.Abs(fix.Speed-16.09344) > 1e-9 {
			t.Errorf("fix %d is %+v", i, fix)
		}
	}
}

func TestOneShortMobileCenturyLog(t *testing.T) {
	recording, err := Read(strings.NewReader("unixtime,latitude,longitude,speed\n1202493600000,37.5,-122.1,1"), "veh9.csv", Options{})
	if err != nil || recording.Fixes[0].Speed != 1.609344 || recording.Fixes[0].Vehicle != "veh9" {
		t.Errorf("got %+v, %v", recording, err)
	}
}

func TestFixesAreSortedStablyByTime(t *testing.T) {
	recording, err := Read(strings.NewReader("id,time,lat,lon,speed_kmh\n"+
		"d,2024-01-01T10:00:01Z,1,1,0\nb,2024-01-01T11:00:00+01:00,1,1,0\na,2024-01-01 10:00:00,1,1,0\nc,2024-01-01 09:00:00,1,1,0"), "f", Options{})
	got := ""
	for _, fix := range recording.Fixes {
		got += fix.Vehicle
	}
	if got != "cbad" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadRowsAreCountedAndTheFirstNamed(t *testing.T) {
	var notes []string
	recording, err := Read(strings.NewReader(`vehicle,time,lat,lon,speed_mph
a,1202493600,0,1,5
a,1202493600,91,1,5
a,soon,1,1,5
a,1202493600,1,1,fast
,1202493600,1,1,5
a,1202493600,1,1,-1
a,1202493600,1,1,700
a,0001-01-01,1,1,5
a,1202493600,1,1,5
`), "f", noting(&notes))
	if len(recording.Fixes) != 1 || recording.Skipped != 8 || err != nil {
		t.Fatalf("got %+v, %v", recording, err)
	}
	want := []string{"line 2: latitude is exactly 0", "line 3: latitude 91 is outside", `line 4: time "soon"`, `line 5: speed "fast"`, "line 6: the vehicle", "only counted"}
	if len(notes) != len(want) {
		t.Fatalf("said %q", notes)
	}
	for i, note := range notes {
		if !strings.Contains(note, want[i]) {
			t.Errorf("said %q, want %q", note, want[i])
		}
	}
}

func TestALiveFixOutOfOrderIsSkippedAndNamed(t *testing.T) {
	var notes []string
	s := NewStream(strings.NewReader("id,time,lat,lon,speed_kmh\na,1202493610,1,1,5\nb,1202493600,1,1,5\na,1202493605,1,1,5\n"), "f", noting(&notes))
	err := s.Each(func(Fix) error { return nil })
	if len(s.Recent()) != 2 || s.Skipped() != 1 || err != nil || !strings.Contains(strings.Join(notes, ""), "line 4: it is older") {
		t.Errorf("kept %v, said %q, %v", s.Recent(), notes, err)
	}
}

func TestAJumpGivesNoDerivedSpeed(t *testing.T) {
	recording, err := Read(strings.NewReader("time,lat,lon\n1202493600,1,1\n1202493610,1.001,1\n1202493620,9,1\n"), "f", Options{})
	if len(recording.Fixes) != 2 || recording.Skipped != 1 || err != nil {
		t.Errorf("got %+v, %v", recording, err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"no longitude column":                "time,lat,speed\n",
		"a header and no rows":               "time,lat,lon\n",
		"no usable row: line 2: latitude 95": "time,lat,lon\n1202493600,95,1\n",
		"pass --date-order":                  "time,lat,lon\n01/02/2024 10:00,1,1\n",
		"no vehicle moves":                   "time,lat,lon,speed\n1202493600,1,1,5\n",
		"none fits":                          driveAt("speed", 2),
		`name its column "vehicle id"`: "time,lat,lon\n" + drive(9, func(unix int64, lat float64) string {
			return fmt.Sprintf("%d,%f,1\n%[1]d,%[2]f,2", unix, lat)
		}),
	} {
		if _, err := Read(strings.NewReader(text), "f", Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Load(t.TempDir(), Options{}); err == nil || !strings.Contains(err.Error(), "holds no .csv") {
		t.Errorf("empty folder: %v", err)
	}
}
