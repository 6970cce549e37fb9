// Package disktest is a disk in memory that fails, and loses or tears what has not been synced.
package disktest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/actord/actord/internal/disk"
)

// Fault is what happens at one operation.
type Fault int

// The faults.
const (
	Fails    Fault = iota // it does nothing, or a part of a write
	Lies                  // it succeeds, and reports failure
	PowerCut              // it and all that follow fail, until Reboot
)

// ErrFault is the error of a fault.
var ErrFault = errors.New("the disk has failed")

// Disk holds all paths under its Root.
type Disk struct {
	Root string

	mu            sync.Mutex
	names, synced map[string]*content // a directory's names last only once it is synced
	locks         map[string]bool
	operations    int
	faultAt       int
	fault         Fault
	down          bool
	writeErr      error
	capacity      int64 // 0 for any size
	rand          *rand.Rand
}

type content struct{ data, synced []byte }

// New returns an empty disk, which [disk.System] leads to until the test ends.
func New(tb testing.TB, seed uint64) *Disk {
	d := &Disk{
		Root: filepath.Join(mountPoint, fmt.Sprint(mounted.Add(1))), rand: rand.New(rand.NewPCG(seed, 0)),
		names: map[string]*content{}, synced: map[string]*content{}, locks: map[string]bool{},
	}
	mounts.Store(d.Root, d)
	tb.Cleanup(func() { mounts.Delete(d.Root) })
	return d
}

// FaultAt sets a fault for the nth operation from now. With 0 it clears one.
func (d *Disk) FaultAt(n int, fault Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faultAt, d.fault = d.operations+n, fault
}

// Faulted reports whether the last fault that was set has come.
func (d *Disk) Faulted() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.operations >= d.faultAt
}

// RefuseWrites has every change fail with err, until that is nil.
func (d *Disk) RefuseWrites(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writeErr = err
}

// SetCapacity has writes fail that would bring all its files to more than so many bytes.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// free is called with the lock.
func (d *Disk) free() int64 {
	if d.capacity == 0 {
		return math.MaxInt64
	}
	free := d.capacity
	for _, c := range d.names {
		free -= int64(len(c.data))
	}
	return free
}

// CutPower has all operations fail, until Reboot.
func (d *Disk) CutPower() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.down = true
}

// Reboot keeps or loses each name that was not synced, and keeps, loses or zeroes parts of such bytes.
func (d *Disk) Reboot() {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := maps.Clone(d.synced)
	maps.Copy(all, d.names)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if d.rand.IntN(2) == 0 {
			d.keepName(path)
		}
		if c := d.synced[path]; c != nil && !bytes.Equal(c.data, c.synced) {
			c.data = c.data[:len(c.synced)+d.rand.IntN(len(c.data)-len(c.synced)+1)]
			if d.rand.IntN(2) == 0 {
				clear(c.data[len(c.synced):])
				copy(c.data, c.synced)
			}
			c.synced = slices.Clone(c.data)
		}
	}
	d.names, d.locks, d.down, d.faultAt = maps.Clone(d.synced), map[string]bool{}, false, 0
}

func (d *Disk) keepName(path string) {
	if d.synced[path] = d.names[path]; d.names[path] == nil {
		delete(d.synced, path)
	}
}

// Files returns the contents of the files in a directory, by name.
func (d *Disk) Files(dir string) map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string]string{}
	for path, c := range d.names {
		if filepath.Dir(path) == dir {
			files[filepath.Base(path)] = string(c.data)
		}
	}
	return files
}

// do runs an operation. Partly, which may be nil, is what a failure leaves of it.
func (d *Disk) do(path string, changes bool, operation func() error, partly func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if changes && d.writeErr != nil {
		return &fs.PathError{Op: "write", Path: path, Err: d.writeErr}
	}
	if d.down {
		return ErrFault
	}
	if d.operations++; d.operations != d.faultAt {
		return operation()
	}
	if d.down = d.fault == PowerCut; d.fault == Lies {
		_ = operation()
	} else if partly != nil {
		partly()
	}
	return ErrFault
}

// Lock implements disk.Disk, as do the methods that follow.
func (d *Disk) Lock(dir string) (unlock func(), err error) {
	if err := d.do(dir, false, func() error { return nil }, nil); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	locks := d.locks
	if locks[dir] {
		return nil, disk.ErrLocked
	}
	locks[dir] = true
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(locks, dir)
	}, nil
}

// List implements disk.Disk.
func (d *Disk) List(dir string) (names []string, err error) {
	err = d.do(dir, false, func() error {
		for path := range d.names {
			if rest, ok := strings.CutPrefix(path, dir+string(filepath.Separator)); ok {
				name, _, _ := strings.Cut(rest, string(filepath.Separator))
				names = append(names, name)
			}
		}
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Open implements disk.Disk.
func (d *Disk) Open(path string) (io.ReadCloser, int64, error) {
	var data []byte
	err := d.do(path, false, func() error {
		if d.names[path] == nil {
			return fs.ErrNotExist
		}
		data = slices.Clone(d.names[path].data)
		return nil
	}, nil)
	return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
}

// WriteAt implements disk.Disk.
func (d *Disk) WriteAt(path string, offset int64) (disk.File, error) {
	f := &file{disk: d, path: path, at: int(offset)}
	return f, d.do(path, true, func() error {
		if d.names[path] == nil {
			d.names[path] = new(content)
		}
		f.content = d.names[path]
		return nil
	}, nil)
}

// Rename implements disk.Disk.
func (d *Disk) Rename(from, to string) error {
	return d.do(to, true, func() error {
		d.names[to] = d.names[from]
		delete(d.names, from)
		return nil
	}, nil)
}

// Link implements disk.Disk.
func (d *Disk) Link(from, to string) error {
	return d.do(to, true, func() error {
		if d.names[to] != nil {
			return fs.ErrExist
		}
		if d.names[from] == nil {
			return fs.ErrNotExist
		}
		d.names[to] = d.names[from]
		return nil
	}, nil)
}

// Free implements disk.Disk. No fault comes at it.
func (d *Disk) Free(string) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.free(), nil
}

// Remove implements disk.Disk.
func (d *Disk) Remove(path string) error {
	return d.do(path, true, func() error {
		delete(d.names, path)
		return nil
	}, nil)
}

// SyncDir implements disk.Disk.
func (d *Disk) SyncDir(dir string) error {
	return d.do(dir, false, func() error {
		for _, path := range slices.Concat(slices.Collect(maps.Keys(d.names)), slices.Collect(maps.Keys(d.synced))) {
			if filepath.Dir(path) == dir {
				d.keepName(path)
			}
		}
		return nil
	}, nil)
}

type file struct {
	*content
	disk *Disk
	path string
	at   int
}

func (f *file) Write(b []byte) (int, error) {
	write := func(b []byte) {
		f.data = append(f.data, make([]byte, max(f.at+len(b)-len(f.data), 0))...)
		f.at += copy(f.data[f.at:], b)
	}
	whole := func() error {
		if int64(len(b)) > f.disk.free() {
			return &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
		}
		write(b)
		return nil
	}
	if err := f.disk.do(f.path, true, whole, func() { write(b[:len(b)/2]) }); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (f *file) Sync() error {
	return f.disk.do(f.path, true, func() error {
		f.synced = slices.Clone(f.data)
		return nil
	}, nil)
}

func (f *file) Close() error { return f.disk.do(f.path, false, func() error { return nil }, nil) }
