package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/actord/actord/internal/disk"
)

// Place is where flows' checkpoints are kept.
type Place struct {
	DataDir string
	// Bucket, unless it is nil, is used instead of DataDir.
	Bucket Bucket
}

func (p Place) String() string {
	if p.Bucket != nil {
		return p.Bucket.String()
	}
	return p.DataDir
}

// Bucket is storage that several machines share. Its names have slashes, and it is safe for concurrent use.
// An error that waiting may mend wraps [ErrAway].
type Bucket interface {
	String() string
	// Claim readies a directory. If it is to be the caller's alone, it keeps others out as far as it can.
	Claim(ctx context.Context, dir string, alone bool) (release func(), err error)
	List(ctx context.Context, dir string) ([]string, error)
	Open(ctx context.Context, name string) (_ io.ReadCloser, size int64, _ error)
	// Put stores a file for good, whole or not at all.
	Put(ctx context.Context, name string, data []byte) error
	// Create is Put on condition that there is no such file, or else returns fs.ErrExist. A bucket that
	// knows no such condition may return errors.ErrUnsupported, or ignore it.
	Create(ctx context.Context, name string, data []byte) error
	// Remove succeeds if the file is not there.
	Remove(ctx context.Context, name string) error
}

// ErrAway marks an error of a [Bucket] that may pass.
var ErrAway = errors.New("is out of reach")

// folder is one flow's files, or the list of flows.
type folder interface {
	// path is for errors.
	path(name string) string
	claim(alone bool) (release func(), err error)
	list() ([]string, error)
	open(name string) (io.ReadCloser, int64, error)
	create(name string) (disk.File, error)
	// replace makes a file appear whole, and only after those that have been created.
	replace(name string, data []byte) error
	// remove goes on past a file that it cannot remove.
	remove(names []string) error
	// free returns how many more bytes it has room for.
	free() (bytes int64, known bool)
}

// folder takes a directory relative to the place. Trouble is as in [Config], and may be nil.
func (p Place) folder(ctx context.Context, dir string, trouble func(error)) folder {
	if p.Bucket != nil {
		return &sharedFolder{ctx: ctx, bucket: p.Bucket, dir: filepath.ToSlash(dir), trouble: trouble}
	}
	return ownFolder{disk.System, filepath.Join(p.DataDir, dir)}
}

// ownFolder is on this machine's disk. What fails there is not tried again.
type ownFolder struct {
	disk disk.Disk
	dir  string
}

func (f ownFolder) path(name string) string                        { return filepath.Join(f.dir, name) }
func (f ownFolder) list() ([]string, error)                        { return f.disk.List(f.dir) }
func (f ownFolder) open(name string) (io.ReadCloser, int64, error) { return f.disk.Open(f.path(name)) }
func (f ownFolder) create(name string) (disk.File, error)          { return disk.Create(f.disk, f.path(name)) }

func (f ownFolder) claim(bool) (func(), error) {
	unlock, err := f.disk.Lock(f.dir)
	if err != nil {
		return nil, err
	}
	if err := f.disk.SyncDir(f.dir); err != nil { // the last owner may have died before it did
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (f ownFolder) replace(name string, data []byte) error {
	if err := f.disk.SyncDir(f.dir); err != nil {
		return err
	}
	return disk.Replace(f.disk, f.path(name), data)
}

func (f ownFolder) remove(names []string) (first error) {
	for _, name := range names {
		if err := f.disk.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
			first = cmp.Or(first, err)
		}
	}
	return first
}

func (f ownFolder) free() (int64, bool) {
	free, err := f.disk.Free(f.dir)
	return free, err == nil
}
