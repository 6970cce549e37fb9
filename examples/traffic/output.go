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
