// Package disk is the few operations on files by which checkpoints and output are made to last.
package disk

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// Disk is a file system. Nothing is sure to outlast a crash until it is synced:
// a file's bytes by its own Sync, and its name by SyncDir.
type Disk interface {
	// Lock makes a directory if need be, and keeps others from locking it until unlock, or the end of the process.
	Lock(dir string) (unlock func(), err error)
	List(dir string) ([]string, error)
	Open(path string) (_ io.ReadCloser, size int64, _ error)
	// WriteAt makes a file if need be, and never shortens it.
	WriteAt(path string, offset int64) (File, error)
	Rename(from, to string) error
	// Link gives a file a second name, unless that exists. It returns errors.ErrUnsupported if the file system has no links.
	Link(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
	// Free returns how many more bytes a directory has room for.
	Free(dir string) (int64, error)
}

// File is one that is being written.
type File interface {
	io.WriteCloser
	Sync() error
}

// System is the machine's. Only tests replace it.
var System Disk = system{}

// ErrLocked says that another has locked a directory.
var ErrLocked = errors.New("it is in use by another job or process")

// IsLasting reports whether waiting would not mend an error. A disk that is full may be emptied.
func IsLasting(err error) bool {
	return slices.ContainsFunc([]error{ErrLocked, fs.ErrPermission, syscall.EROFS, syscall.ENOTDIR, syscall.EISDIR},
		func(lasting error) bool { return errors.Is(err, lasting) })
}

// Create starts a file afresh.
func Create(d Disk, path string) (File, error) {
	if err := d.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d.WriteAt(path, 0)
}

// Finish syncs and closes a file, unless err says that writing it has failed.
func Finish(f File, err error) error {
	if err == nil {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}

// Replace gives a file new contents. After a crash it has those or the old, whole.
func Replace(d Disk, path string, data []byte) error {
	draft := path + ".new"
	f, err := Create(d, draft)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = Finish(f, err); err == nil {
		err = d.Rename(draft, path)
	}
	if err != nil {
		return err
	}
	return d.SyncDir(filepath.Dir(path))
}

// Add makes a file, which appears whole or not at all. It returns fs.ErrExist if there is one, even among writers that race.
func Add(d Disk, path string, data []byte) error {
	draft := path + "." + rand.Text() + ".new"
	f, err := d.WriteAt(draft, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = Finish(f, err)
	if err == nil {
		err = d.Link(draft, path)
	}
	_ = d.Remove(draft) // a draft that stays is only garbage
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A file that exists may be this caller's own, from a try that failed to sync it.
	return cmp.Or(d.SyncDir(filepath.Dir(path)), err)
}

// Swap is Replace among writers that no lock keeps apart, since one may freeze while it holds that.
// It fails if any other has replaced the file since next was called, which may therefore read it.
//
// Each writer makes a draft, and then removes those of the others, who have nothing left to rename.
func Swap(d Disk, path string, next func() ([]byte, error)) error {
	dir, prefix := filepath.Dir(path), filepath.Base(path)+".draft-"
	own := prefix + rand.Text()
	f, err := d.WriteAt(filepath.Join(dir, own), 0)
	if err != nil {
		return err
	}
	names, err := d.List(dir)
	for _, name := range names {
		if err == nil && name != own && strings.HasPrefix(name, prefix) {
			if err = d.Remove(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	var data []byte
	if err == nil {
		data, err = next()
	}
	if err == nil {
		_, err = f.Write(data)
	}
	if err = Finish(f, err); err == nil {
		err = d.Rename(filepath.Join(dir, own), path)
	}
	if err != nil {
		_ = d.Remove(filepath.Join(dir, own)) // or else the next writer does
		return err
	}
	return d.SyncDir(dir)
}

// ReadAll returns the start of a file, up to a limit.
func ReadAll(d Disk, path string, limit int64) ([]byte, error) {
	f, _, err := d.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, limit))
}

type (
	system     struct{}
	systemFile struct{ *os.File }
)

func (f systemFile) Sync() error { return syncFile(f.File) }

func (s system) Lock(dir string) (func(), error) {
	if err := s.makeDir(filepath.Clean(dir)); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrLocked)
	}
	return func() { _ = lock.Close() }, nil
}

// makeDir is os.MkdirAll, and syncs each name that it makes.
func (s system) makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := s.makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.SyncDir(parent)
}

func (system) List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (system) Open(path string) (io.ReadCloser, int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

func (system) WriteAt(path string, offset int64) (File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return systemFile{f}, nil
}

func (system) Rename(from, to string) error { return os.Rename(from, to) }
func (system) Remove(path string) error     { return remove(path) }

func (system) Link(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, syscall.EPERM) { // as Linux says of a file system that has no links
		return errors.ErrUnsupported
	}
	return err
}

func (system) SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // which cannot, and journals names itself
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return Finish(systemFile{f}, nil)
}
