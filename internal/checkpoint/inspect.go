package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/internal/state"
)

// This file reads checkpoints that a job may be using.

// Dirs returns the directory of each flow that has state in a data directory.
func Dirs(dataDir string) (dirs []string, err error) {
	if _, err := disk.System.List(dataDir); err != nil {
		return nil, err
	}
	names, err := disk.System.List(filepath.Join(dataDir, flowsDir))
	for _, name := range names {
		if name[0] != '.' {
			dirs = append(dirs, filepath.Join(dataDir, flowsDir, name))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return dirs, err
}

// Inspect holds the files of a flow's current checkpoint open until Close, so that its job can go on
// and remove them. Each can be read once.
func Inspect(dir string) (*Reader, error) {
	for {
		m, err := readManifest(disk.System, dir)
		if err != nil {
			return nil, err
		}
		r, whole := &Reader{Manifest: m, Dir: dir, disk: disk.System, held: map[string]heldFile{}}, true
		for name := range m.files() {
			if file, size, err := r.disk.Open(filepath.Join(dir, name)); err == nil {
				r.held[name] = heldFile{file, size}
			} else {
				whole = false
			}
		}
		if now, err := readManifest(disk.System, dir); whole || err != nil || now.Number == m.Number {
			return r, nil // reading says what is wrong, if anything is
		}
		r.Close()
	}
}

// Close follows Inspect.
func (r *Reader) Close() {
	for _, file := range r.held {
		_ = file.Close()
	}
}

// Copy checks the checkpoint's files, and copies them to a data directory that has no state for the flow.
func (r *Reader) Copy(dataDir string) error {
	to, err := lock(Dir(dataDir, r.Flow))
	if err != nil {
		return err
	}
	defer to.Close()
	if _, err := readManifest(to.disk, to.dir); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already has state; copy to another directory, or remove that", to.dir)
	}
	for name, f := range r.files() {
		w := &Writer{store: to, name: name}
		err = w.Finish(r.blocks(name, f, func(table uint32, block []byte) error {
			w.Add(table, block)
			return cmp.Or(w.err, r.progress(blockHeader+len(block)))
		}))
		if err != nil {
			to.Manifest = new(Manifest)
			to.Tidy()
			return err
		}
	}
	return to.Publish(r.Manifest)
}

// Verify reads all of the checkpoint, as Print does, and checks that it has as many records as it should.
func (r *Reader) Verify() error { return r.Print(io.Discard, "") }

// tableOf is a table, and its stage.
type tableOf struct {
	Table
	stage *Stage
}

// each visits all the records and pending values that count, and checks their number.
func (r *Reader) each(visit func(t *tableOf, raw *state.Raw, output uint64) error) error {
	tables, counts := map[uint32]*tableOf{}, map[uint32]int64{}
	for i, s := range r.Stages {
		for _, t := range s.Tables {
			tables[t.ID] = &tableOf{t, &r.Stages[i]}
		}
	}
	err := r.Records(func(table uint32, raw *state.Raw, _ uint64) error {
		if counts[table]++; tables[table] == nil {
			return nil
		}
		return visit(tables[table], raw, 0)
	})
	for _, o := range r.Outputs {
		if err == nil {
			err = r.Values(o, func(table uint32, raw *state.Raw, number uint64) error {
				if t := tables[table]; t != nil && t.stage.Awaits(o) {
					return visit(t, raw, number)
				}
				return nil
			})
		}
	}
	for id, t := range tables {
		if err == nil && counts[id] != t.Records {
			err = r.damaged(manifestName, "stage %q should have %d %s, and has %d", t.stage.Name, t.Records, t.Name, counts[id])
		}
	}
	return err
}
