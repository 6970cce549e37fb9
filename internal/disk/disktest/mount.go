package disktest

import (
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/actord/actord/internal/disk"
)

// mountPoint is no real directory.
var mountPoint = filepath.FromSlash("/disktest")

var (
	mounts  sync.Map // of *Disk, by its root
	mounted atomic.Int64
)

func init() { disk.System = router{disk.System} }

// router lets tests that run in parallel each have a disk.
type router struct{ real disk.Disk }

func (r router) of(path string) disk.Disk {
	for ; strings.HasPrefix(path, mountPoint); path = filepath.Dir(path) {
		if d, ok := mounts.Load(path); ok {
			return d.(*Disk)
		}
	}
	return r.real
}

func (r router) Lock(dir string) (func(), error)   { return r.of(dir).Lock(dir) }
func (r router) List(dir string) ([]string, error) { return r.of(dir).List(dir) }
func (r router) Rename(from, to string) error      { return r.of(to).Rename(from, to) }
func (r router) Link(from, to string) error        { return r.of(to).Link(from, to) }
func (r router) Free(dir string) (int64, error)    { return r.of(dir).Free(dir) }
func (r router) Remove(path string) error          { return r.of(path).Remove(path) }
func (r router) SyncDir(dir string) error          { return r.of(dir).SyncDir(dir) }

func (r router) Open(path string) (io.ReadCloser, int64, error) { return r.of(path).Open(path) }

func (r router) WriteAt(path string, offset int64) (disk.File, error) {
	return r.of(path).WriteAt(path, offset)
}
