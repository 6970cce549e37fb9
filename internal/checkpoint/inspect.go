package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/actord/actord/internal/state"
)

// This file reads checkpoints that a job may be using.

// Dirs returns the directory, within a place, of each flow that has state there.
func Dirs(ctx context.Context, p Place) (dirs []string, err error) {
	names, err := p.folder(ctx, "", nil).list()
	if !slices.Contains(names, flowsDir) {
		return nil, err
	}
	names, err = p.folder(ctx, flowsDir, nil).list()
	for _, name := range names {
		if name[0] != '.' {
			dirs = append(dirs, filepath.Join(flowsDir, name))
		}
	}
	return dirs, err
}

// Peek returns the newest manifest in one of the directories that Dirs lists, or fs.ErrNotExist.
func Peek(ctx context.Context, p Place, dir string) (*Manifest, error) {
	return readManifest(p.folder(ctx, dir, nil))
}

// Inspect holds the files of a flow's newest checkpoint open until Close, so that its job can go on
// and remove them. Each can be read once.
func Inspect(ctx context.Context, p Place, dir string) (*Reader, error) {
	f := p.folder(ctx, dir, nil)
	for {
		m, err := readManifest(f)
		if err != nil {
			return nil, err
		}
		r, whole := &Reader{Manifest: m, folder: f, held: map[string]heldFile{}}, true
		for name := range m.files() {
			if file, size, err := f.open(name); err == nil {
				r.held[name] = heldFile{file, size}
			} else {
				whole = false
			}
		}
		if now, err := readManifest(f); whole || ctx.Err() != nil || err == nil && now.Version == m.Version {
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

// Copy checks the checkpoint's files, and copies them to a place that has no state for the flow.
func (r *Reader) Copy(ctx context.Context, p Place) error {
	to := p.folder(ctx, Dir("", r.Flow), nil)
	release, err := to.claim(true)
	if err != nil {
		return fmt.Errorf("its state cannot be kept in %s: %w", to.path(""), err)
	}
	defer release()
	if _, err := readManifest(to); errors.Is(err, ErrAway) {
		return err
	} else if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already has state; copy to another directory, or remove that", to.path(""))
	}
	files := r.files()
	for name, f := range files {
		w := &Writer{folder: to, name: name}
		err = w.Finish(r.blocks(name, f, func(table uint32, block []byte) error {
			w.Add(table, block)
			return cmp.Or(w.err, r.progress(blockHeader+len(block)))
		}))
		if err != nil {
			_ = to.remove(slices.Collect(maps.Keys(files))) // the first error is the one to tell
			return err
		}
	}
	return to.replace(r.manifest(), r.encode())
}

// Verify reads all of the checkpoint, as Print does, and checks that it has as many records as it should.
func (r *Reader) Verify() error { return r.Print(io.Discard, "") }

// tableOf is a table, and its stage.
type tableOf struct {
	Table
	stage *Stage
}

// each visits all the records and pending values that count.
func (r *Reader) each(visit func(t *tableOf, raw *state.Raw, output uint64) error) error {
	tables := map[uint32]*tableOf{}
	for i, s := range r.Stages {
		for _, t := range s.Tables {
			tables[t.ID] = &tableOf{t, &r.Stages[i]}
		}
	}
	err := r.Records(func(table uint32, raw *state.Raw, _ uint64) error {
		if tables[table] == nil {
			return nil
		}
		return visit(tables[table], raw, 0)
	})
	for _, o := range r.Outputs {
		if err == nil {
			err = r.Values(o, func(table uint32, raw *state.Raw, number uint64) error {
				if t := tables[table]; t != nil && slices.Contains(o.Tables, table) {
					return visit(t, raw, number)
				}
				return nil
			})
		}
	}
	return err
}
