package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/examples/traffic/internal/freeway"
	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func sharedFile(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join("..", "..", "..", "shared", "data", "gps", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the real GPS data is not beside the repository: %v", err)
	}
	return path
}

func checkAustinCells(t *testing.T, got []grid.Speed) {
	t.Helper()
	text, err := os.ReadFile(sharedFile(t, "capmetro_2016-12-16.cells.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
	if len(got) != 1344 || len(lines) != 1344 {
		t.Fatalf("got %d cells, and the reference has %d; want 1344", len(got), len(lines))
	}
	for i, line := range lines {
		var want grid.Speed
		if _, err := fmt.Sscan(line, &want.Row, &want.Col, &want.Direction, &want.KMH, &want.Samples); err != nil {
			t.Fatal(err)
		}
		if got[i].Cell != want.Cell || got[i].Samples != want.Samples || math.Abs(got[i].KMH-want.KMH) > 0.01 {
			t.Fatalf("got %+v, want %+v", got[i], want)
		}
	}
}

func TestAustinCommand(t *testing.T) {
	got := trafficJSON(t, "", "--input", sharedFile(t, "capmetro_2016-12-16.csv"))
	checkAustinCells(t, got.Cells)
	if got.Fixes != 34501 || got.Skipped != 0 || got.Generated || len(got.Flows) != 3 {
		t.Errorf("got %d fixes, %d skipped, flows %+v", got.Fixes, got.Skipped, got.Flows)
	}
}

// The other two flows, which take most of the time, are left to TestAustinCommand.
func TestAustinMapUnderEveryPolicy(t *testing.T) {
	recording, err := gps.Load(sharedFile(t, "capmetro_2016-12-16.csv"), gps.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range policies.Names() {
		t.Run(name, func(t *testing.T) {
			policy, err := policies.ByName(name)
			if err != nil {
				t.Fatal(err)
			}
			m := newMonitor()
			flows := []*flow.Flow{mapFlow(everyFix(replay(recording.Fixes, 0, time.Time{})), m.show, dataDir{})}
			if _, err := runtime.Run(t.Context(), flows, runtime.WithPolicy(policy)); err != nil {
				t.Fatal(err)
			}
			got, _ := m.state()
			checkAustinCells(t, got.Cells)
		})
	}
}

func TestLiverpoolHasBusSpeedsWithNoSpeedColumn(t *testing.T) {
	got := trafficJSON(t, "", "--input", sharedFile(t, "liverpool_route14.csv"))
	if got.Fixes != 1533 || got.Skipped != 0 || len(got.Cells) != 48 {
		t.Errorf("got %d fixes, %d skipped, %d cells", got.Fixes, got.Skipped, len(got.Cells))
	}
	for _, cell := range got.Cells {
		if cell.Samples == fixesPerCell && (cell.KMH < 1 || cell.KMH > 40) {
			t.Errorf("not a city bus's speed: %+v", cell)
		}
	}
}

func TestGeneratedCrashIsFoundAtItsPlaceAndTime(t *testing.T) {
	where, when := freeway.Crash()
	var stdout bytes.Buffer
	c := &command{stdout: &stdout, stderr: io.Discard}
	var err error
	if c.options, err = parseOptions([]string{"--json"}, io.Discard); err != nil {
		t.Fatal(err)
	}
	evening := slices.DeleteFunc(freeway.Generate(1, 1), func(fix gps.Fix) bool { return fix.Time.Sub(when).Abs() > 10*time.Minute })
	c.input = input{generated: true, recording: gps.Recording{Fixes: evening}}
	if err := c.execute(t.Context()); err != nil {
		t.Fatal(err)
	}

	got := parse(t, stdout.String())
	if len(got.Incidents) != 1 {
		t.Fatalf("found %+v", got.Incidents)
	}
	found := got.Incidents[0]
	metres := math.Hypot(gps.Fix{Lat: found.Lat, Lon: found.Lon}.Offset(gps.Fix{Lat: where.Lat, Lon: where.Lon}))
	if found.Direction != grid.North || metres > 500 || found.Start.Before(when) || found.Confirmed.Sub(when) > 3*time.Minute {
		t.Errorf("found %+v, %.0f m from the crash of %v", found, metres, when)
	}
	if !slices.ContainsFunc(got.Jams, func(j grid.Jam) bool { return j.Directions[0] == grid.North && math.Abs(j.Lat-where.Lat) < 0.02 }) {
		t.Errorf("no jam behind the crash in %+v", got.Jams)
	}
	if !got.Generated || len(got.Flows) != 6 {
		t.Fatalf("generated %v, flows %+v", got.Generated, got.Flows)
	}
	for i, first := range got.Flows[:3] {
		if second := got.Flows[i+3]; first.Policy != "lookahead" || second.Policy != "fifo" || first.Delivered == 0 || first.Delivered != second.Delivered {
			t.Errorf("want the same deliveries under lookahead and fifo: %+v, %+v", first, second)
		}
	}
}

func TestCourse(t *testing.T) {
	var c course
	for i, step := range []struct {
		second   int64
		lat, lon float64
		want     grid.Direction
	}{
		{0, 60, 10, ""},                    // the first fix
		{10, 60, 10, ""},                   // has not moved yet
		{20, 60.001, 10.0015, grid.North},  // at 60°, a degree of longitude is half as long
		{20, 50, 10, ""},                   // at the same time: ignored
		{30, 60.001, 10.0015, grid.North},  // standing
		{630, 60.001, 10.001, grid.West},   // after just 10 minutes
		{1231, 60.002, 10.001, ""},         // after more
		{1240, 60.002, 10.001, ""},         // standing, with no direction to keep
		{1235, 60.003, 10.001, ""},         // late, on a live feed
		{1250, 60.001, 10.001, grid.South}, // from the last fix that counted
	} {
		cell, ok := c.follow(gps.Fix{Time: time.Unix(step.second, 0), Lat: step.lat, Lon: step.lon})
		if cell.Direction != step.want || ok != (step.want != "") {
			t.Errorf("fix %d: got %q, %v; want %q", i, cell.Direction, ok, step.want)
		}
	}
}

func TestPacedReplayCanBeInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Fixes come each 10 s, so at this pace the fifth is due after 4 s.
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		code, stdout, stderr := traffic(ctx, strings.NewReader(pileUp("car")), "--input", "-", "--speedup", "10", "--json")
		if got := parse(t, stdout); code != 1 || got.Fixes != 5 || got.Cells[0].Samples != 3 || !strings.Contains(stderr, "interrupted") {
			t.Errorf("exit %d, %+v, %s", code, got, stderr)
		}
		time.Sleep(2 * time.Second) // lets the actor system's timers end
	})
}
