package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/examples/traffic/internal/grid"
)

type output struct {
	Generated      bool
	Fixes, Skipped int
	Cells          []grid.Speed
	Jams           []grid.Jam
	Incidents      []grid.Incident
	Flows          []struct {
		Name, Policy               string
		Delivered, Dropped, Failed int
	}
}

type sharedBuffer struct {
	sync.Mutex
	strings.Builder
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Builder.Write(p)
}

func traffic(ctx context.Context, stdin io.Reader, args ...string) (code int, stdout, stderr string) {
	var out bytes.Buffer
	var log sharedBuffer
	code = run(ctx, args, stdin, &out, &log)
	return code, out.String(), log.String()
}

func parse(t *testing.T, stdout string) (out output) {
	t.Helper()
	if err := json.Unmarshal([]byte(stdout), &out); err != nil {
		t.Fatalf("%v in %q", err, stdout)
	}
	return out
}

func trafficJSON(t *testing.T, stdin string, args ...string) output {
	t.Helper()
	code, stdout, stderr := traffic(t.Context(), strings.NewReader(stdin), append(args, "--json")...)
	if code != 0 {
		t.Fatalf("exit %d: %s", code, stderr)
	}
	return parse(t, stdout)
}

// pileUp is a file in which four vehicles, heading north in turn, all but stop.
func pileUp(name string) string {
	text := "vehicle_id,timestamp,latitude,longitude,speed_kmh\n"
	for car := range 4 {
		for i, speed := range []float64{100, 100, 10.5} {
			text += fmt.Sprintf("%s%d,2024-03-14 08:0%d:%d5,51.50%d5,-0.1275,%v\n", name, car, car/2, car%2*3+i, i*2, speed)
		}
	}
	return text
}

func TestFilesAsPeopleSaveThemGiveTheSameMap(t *testing.T) {
	plain := pileUp("car")
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	want := grid.Speed{Cell: grid.Cell{Row: 5150, Col: -13, Direction: grid.North}, KMH: 55.25, Samples: 8}
	for name, text := range map[string]string{
		"plain":          plain,
		"decimal commas": replace(",", ";", ".", ","),
		"Windows":        "\ufeff" + replace("\n", "\r\n"),
		"title rows":     "Fleet export\nSaved by,depot 7\n\n" + plain,
		"blank rows":     replace("\n", "\n,,,,\n\n"),
		"other names":    replace("vehicle_id", "VehicleID", "timestamp", "Date/Time", "latitude", "LAT", "longitude", "Lng", "speed_kmh", "Speed (km/h)"),
		"American dates": replace("2024-03-14", "3/14/2024"),
		"dotted dates":   replace("2024-03-14", "14.03.2024"),
	} {
		if got := trafficJSON(t, text, "--input", "-"); len(got.Cells) != 1 || got.Cells[0] != want || got.Fixes != 12 || got.Skipped != 0 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestExitCodesAndMessages(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fixes.csv")
	if err := os.WriteFile(file, []byte(strings.ReplaceAll(pileUp("car"), "2024-03-14", "03/04/2024")), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"--help"}, 0, "--speed-unit"},
		{[]string{"--input", file, "--date-order", "dmy"}, 0, "2024-04-03 08:00"},
		{[]string{"--input", file}, 1, "--date-order"},
		{[]string{"--input", file + "x"}, 1, "fixes.csvx"},
		{[]string{"--input", "-"}, 1, "standard input: the file is empty"},
		{[]string{"--live"}, 1, "standard input: the file is empty"},
		{[]string{"--input", file, "--map", file}, 1, "it is the input"},
		{[]string{"--geojson", filepath.Join(file, "map")}, 1, "there is no folder"},
		{[]string{"--colour"}, 2, "--colour"},
		{[]string{"--policy", "best"}, 2, "lookahead"},
		{[]string{"--speedup", "NaN"}, 2, "--speedup"},
		{[]string{"--workers", "0"}, 2, "--workers"},
		{[]string{"--input", file, "--speed-unit", "furlongs"}, 2, "km/h, mph"},
		{[]string{"--input", file, "--live"}, 2, "standard input"},
		{[]string{"--live", "--policy", "fifo,edf"}, 2, "one --policy"},
		{[]string{"--nodes", "0"}, 2, "--nodes"},
		{[]string{"--nodes", "2", "--listen", "127.0.0.1:0"}, 2, "--min-nodes"},
		{[]string{"--min-nodes", "2"}, 2, "add --listen"},
		{[]string{"--join", "127.0.0.1:0", "--json"}, 2, "only runs stages"},
		{[]string{"--input", file, "--date-order", "dmy", "--admin", "nowhere"}, 2, "HOST:PORT"},
	} {
		code, stdout, stderr := traffic(t.Context(), strings.NewReader(""), c.args...)
		said, other := stdout, ""
		if c.code != 0 {
			said, other = stderr, stdout
		}
		if code != c.code || !strings.Contains(said, c.says) || other != "" {
			t.Errorf("%v: exit %d, stdout %q, stderr %q", c.args, code, stdout, stderr)
		}
	}
}

func TestHostileNamesStayText(t *testing.T) {
	const name = "<b>\x1b[2J\u202e"
	folder := t.TempDir()
	file, svg, geo := filepath.Join(folder, name+".csv"), filepath.Join(folder, "m.svg"), filepath.Join(folder, "m.geojson")
	if err := os.WriteFile(file, []byte(pileUp(name)+"a,"+name+",1,1,1\n"), 0o600); err != nil {
		t.Skip("this file system refuses the name:", err)
	}
	code, stdout, stderr := traffic(t.Context(), nil, "--input", file, "--map", svg, "--geojson", geo)
	picture, _ := os.ReadFile(svg)
	features, _ := os.ReadFile(geo)
	for where, c := range map[string]struct{ text, want string }{
		"stdout":  {stdout, `(<b>\x1b[2J\u202e0)`},
		"stderr":  {stderr, `<b>\x1b[2J\u202e.csv: skipped line 14`},
		"SVG":     {string(picture), `&lt;b&gt;\x1b[2J\u202e.csv`},
		"GeoJSON": {string(features), `"\u003cb\u003e\u001b[2J\u202e0"`},
	} {
		if code != 0 || !strings.Contains(c.text, c.want) || strings.ContainsAny(c.text, "\x1b\u202e") {
			t.Errorf("exit %d; %s is %q", code, where, c.text)
		}
	}
}

// cancelOn cancels once some text has been written to it.
type cancelOn struct {
	text   string
	cancel func()
}

func (c cancelOn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(c.text)) {
		c.cancel()
	}
	return len(p), nil
}

func TestLiveRunAlertsWhileItsInputIsOpenAndEndsOnInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	open, w := io.Pipe()
	defer w.CloseWithError(io.EOF)
	var stdout bytes.Buffer
	stdin := io.MultiReader(strings.NewReader(pileUp("car")), open)
	code := run(ctx, []string{"--live", "--json"}, stdin, &stdout, cancelOn{"incident: northbound", cancel})
	if got := parse(t, stdout.String()); code != 0 || len(got.Incidents) != 1 {
		t.Errorf("exit %d, %+v", code, got)
	}
}

func TestLiveRunEndsWithItsInput(t *testing.T) {
	got := trafficJSON(t, pileUp("car")+"a,b,c\n", "--live")
	if got.Fixes != 12 || got.Skipped != 1 || len(got.Cells) != 1 || got.Cells[0].Samples != 8 {
		t.Errorf("got %+v", got)
	}
}

func TestInterruptWhileReading(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	open, w := io.Pipe()
	defer w.CloseWithError(io.EOF)
	if code, _, stderr := traffic(ctx, open, "--input", "-"); code != 1 || !strings.Contains(stderr, "interrupted") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}

func TestTheEchoOfASignalDoesNotKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signalled, signal := context.WithCancel(t.Context())
		var kills atomic.Bool
		letLaterSignalsKill(signalled, func() { kills.Store(true) })
		signal()
		time.Sleep(50 * time.Millisecond)
		echo := kills.Load()
		if time.Sleep(time.Second); echo || !kills.Load() {
			t.Errorf("an echo would kill: %v; a later signal would: %v", echo, kills.Load())
		}
	})
}
