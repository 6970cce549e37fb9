package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/actord/actord/examples/traffic/internal/draw"
	"github.com/actord/actord/examples/traffic/internal/report"
)

// checkOutputs finds a wrong path before a long run, not after it.
func (c *command) checkOutputs() error {
	o := c.options
	if o.Map != "" && filepath.Clean(o.Map) == filepath.Clean(o.GeoJSON) {
		return fmt.Errorf("--map and --geojson would both write %s", o.Map)
	}
	source, _ := os.Stat(valueOr(o.Input, "")) // if there is none, no output can be it
	for _, path := range []string{o.Map, o.GeoJSON} {
		if path == "" {
			continue
		}
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
		if existing, err := os.Stat(path); err == nil && existing.IsDir() {
			return fmt.Errorf("cannot write %s: it is a folder", path)
		} else if err == nil && os.SameFile(existing, source) {
			return fmt.Errorf("will not write %s: it is the input", path)
		}
	}
	return nil
}

// exports returns where OpenTelemetry's console exporter writes, which must not spoil the JSON.
func (c *command) exports() io.Writer {
	if c.options.JSON {
		return c.stderr
	}
	return c.stdout
}

// resultSoFar may be called while the flows run.
func (c *command) resultSoFar(m *monitor, in feeds) report.Result {
	r := report.Result{Name: c.input.name, Generated: c.input.generated, Fixes: in.taken(), Workers: c.options.Workers, Speedup: c.input.speedup}
	r.Map, r.ArchiveBytes = m.state()
	if stream := c.input.stream; stream != nil {
		r.Recorded, r.Skipped = stream.Recent(), stream.Skipped()
	} else {
		r.Recorded, r.Skipped = c.input.recording.Fixes[:r.Fixes], c.input.recording.Skipped
	}
	return r
}

// drawSoFar draws the map for the dashboard.
func (c *command) drawSoFar(w io.Writer, m *monitor, in feeds) error {
	const enoughForRoads = 20_000 // more would take CPU from the flows, every second
	result := c.resultSoFar(m, in)
	picture := result.Picture()
	if c.input.stream == nil && result.Fixes == len(c.input.recording.Fixes) {
		picture.Subtitle = "The replay is over. " + picture.Subtitle
	}
	picture.Fixes = picture.Fixes[max(len(picture.Fixes)-enoughForRoads, 0):]
	return draw.SVG(w, picture)
}

func (c *command) write(result report.Result) error {
	show := result.WriteTables
	if c.options.JSON {
		show = result.WriteJSON
	}
	return errors.Join(
		show(c.stdout),
		writeFile(c.options.Map, func(w io.Writer) error { return draw.SVG(w, result.Picture()) }),
		writeFile(c.options.GeoJSON, func(w io.Writer) error { return draw.GeoJSON(w, result.Map) }),
	)
}

func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
