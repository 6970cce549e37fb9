package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/examples/traffic/internal/track"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// dataDir is where a run keeps its checkpoints and results, so that the next can go on. The zero one keeps nothing.
type dataDir struct {
	path string
	key  track.Key
}

// The folders of results, each a line of text.
const alertsDir, speedsDir, archiveDir = "alerts", "speeds", "archive"

func openDataDir(path string, fixes []gps.Fix) (dataDir, error) {
	d, sum := dataDir{path: path}, sha256.New()
	var text []byte
	for _, fix := range fixes {
		text = append(text[:0], fix.Vehicle...)
		for _, n := range []uint64{uint64(fix.Time.UnixNano()), math.Float64bits(fix.Lat), math.Float64bits(fix.Lon), math.Float64bits(fix.Speed)} {
			text = binary.LittleEndian.AppendUint64(text, n)
		}
		sum.Write(text)
	}
	input, err := d.once("input.sha256", sum.Sum(nil))
	if err == nil && !bytes.Equal(input, sum.Sum(nil)) {
		err = fmt.Errorf("%s holds a run on other fixes; give the same input as then, or another --data-dir", path)
	}
	if err != nil {
		return d, err
	}
	rand.Read(d.key[:])
	key, err := d.once("archive.key", d.key[:])
	copy(d.key[:], key)
	return d, err
}

// once returns the bytes in a file of hex, which the first run writes.
func (d dataDir) once(name string, first []byte) ([]byte, error) {
	path := filepath.Join(d.path, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(d.path, 0o777); err != nil {
			return nil, err
		}
		draft, err := os.CreateTemp(d.path, ".draft")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.Remove(draft.Name()) }()
		_, err = fmt.Fprintf(draft, "%x\n", first)
		if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
			return nil, err
		}
		err = os.Link(draft.Name(), path) // a rename would replace what another node has just written
		if errors.Is(err, fs.ErrExist) {
			return d.once(name, first)
		} else if err != nil { // the disk has no links, and so is not one that nodes can share
			err = os.Rename(draft.Name(), path)
		}
		return first, err
	} else if err != nil {
		return nil, err
	}
	if stored, err := hex.DecodeString(strings.TrimSpace(string(text))); err == nil && len(stored) == len(first) {
		return stored, nil
	}
	return nil, fmt.Errorf("%s should hold %d digits of hex", path, 2*len(first))
}

func (d dataDir) options(opts ...flow.FlowOption) []flow.FlowOption {
	if d.path == "" {
		return opts
	}
	return append(opts, flow.Durable())
}

// forgetting forgets vehicles that are silent, unless that could be because the program was not running.
func (d dataDir) forgetting(opts ...flow.Option) []flow.Option {
	if d.path != "" {
		return opts
	}
	return append(opts, flow.StateTTL(forgetVehicles))
}

// keep writes each value of a stream to a folder, exactly once. Nobody is waiting for that.
func keep[T any](d dataDir, values flow.Stream[T], folder string, encode func(T) ([]byte, error)) {
	if d.path == "" {
		return
	}
	lines := flow.Map(values, "encode", func(_ context.Context, v T) (string, error) {
		line, err := encode(v)
		return string(line), err
	})
	file.Write(lines, "keep", filepath.Join(d.path, folder), flow.Cost(qos.Linear(0.01)))
}

// keptSpeed adds what a grid.Speed leaves out of its JSON.
type keptSpeed struct {
	grid.Speed
	Time time.Time `json:"latest"`
}

func encodeAlert(a alert) ([]byte, error)      { return json.Marshal(a) }
func encodeSpeed(s grid.Speed) ([]byte, error) { return json.Marshal(keptSpeed{s, s.Latest}) }
func encodeTrack(sealed []byte) ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, sealed), nil
}

// results returns a monitor that has been given all that is kept.
func (d dataDir) results() (*monitor, error) {
	m, ctx := newMonitor(), context.Background()
	if d.path == "" {
		return m, nil
	}
	return m, errors.Join(
		d.eachLine(alertsDir, func(line []byte) error {
			var a alert
			err := json.Unmarshal(line, &a)
			return errors.Join(err, m.warn(ctx, a))
		}),
		d.eachLine(speedsDir, func(line []byte) error {
			var s keptSpeed
			err := json.Unmarshal(line, &s)
			s.Latest = s.Time
			return errors.Join(err, m.show(ctx, s.Speed))
		}),
		d.eachLine(archiveDir, func(line []byte) error {
			sealed, err := base64.StdEncoding.AppendDecode(nil, line)
			return errors.Join(err, m.store(ctx, sealed))
		}))
}

// eachLine passes over what a kill or a power cut has left half written. The next run writes that again.
func (d dataDir) eachLine(folder string, use func([]byte) error) error {
	files, _ := os.ReadDir(filepath.Join(d.path, folder))
	for _, f := range files {
		if filepath.Ext(f.Name()) != ".txt" {
			continue
		}
		path := filepath.Join(d.path, folder, f.Name())
		text, err := os.ReadFile(path)
		for line := range bytes.Lines(text) {
			if line, whole := bytes.CutSuffix(line, []byte("\n")); whole && err == nil && !bytes.Contains(line, []byte{0}) {
				err = use(line)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
