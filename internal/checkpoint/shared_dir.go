package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/actord/actord/internal/disk"
)

// SharedDir is a [Bucket] in a directory that every node has mounted.
type SharedDir string

func (d SharedDir) String() string { return string(d) }

func (d SharedDir) path(name string) string { return path.Join(string(d), name) }

// call leaves do behind if ctx ends first, since nothing ends a call on a mount that hangs.
func call[T any](ctx context.Context, d SharedDir, do func() (T, error), undo func(T)) (result T, err error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	go func() {
		value, err := do()
		select {
		case done <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo(value)
			}
		}
	}()
	select {
	case o := <-done:
		result, err = o.value, o.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if errors.Is(err, errNoDir) {
		return result, fmt.Errorf("%v %w: %w", d, ErrAway, err)
	}
	if err == nil || disk.IsLasting(err) || errors.Is(err, errNoFile) || errors.Is(err, fs.ErrExist) || errors.Is(err, errors.ErrUnsupported) {
		return result, err
	}
	err = explainFull(err)
	// The cause is only text, so that a directory that is not mounted is never taken for an empty one.
	return result, fmt.Errorf("%v %w: %s", d, ErrAway, err.Error())
}

var (
	// errNoFile is that of a file that is missing from a directory which is there.
	errNoFile = fmt.Errorf("%w", fs.ErrNotExist)
	// errNoDir is that of a directory which has never been made, or is not mounted.
	errNoDir = errors.New("no such directory")
)

// Claim implements Bucket.
func (d SharedDir) Claim(ctx context.Context, dir string, alone bool) (func(), error) {
	return call(ctx, d, func() (func(), error) {
		unlock, err := disk.System.Lock(d.path(dir))
		if alone || err != nil && !errors.Is(err, disk.ErrLocked) {
			return unlock, err
		}
		if err == nil {
			unlock()
		}
		return func() {}, nil
	}, func(unlock func()) { unlock() })
}

// List implements Bucket.
func (d SharedDir) List(ctx context.Context, dir string) ([]string, error) {
	return call(ctx, d, func() ([]string, error) {
		names, err := disk.System.List(d.path(dir))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s: %w", d.path(dir), errNoDir)
		}
		return names, err
	}, nil)
}

// Open implements Bucket.
func (d SharedDir) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	file, err := call(ctx, d, func() (file heldFile, err error) {
		if file.ReadCloser, file.size, err = disk.System.Open(d.path(name)); errors.Is(err, fs.ErrNotExist) {
			if _, err = disk.System.List(d.path(path.Dir(name))); err == nil {
				err = errNoFile
			}
		}
		return file, err
	}, func(file heldFile) { _ = file.Close() })
	return file.ReadCloser, file.size, err
}

// Put implements Bucket.
func (d SharedDir) Put(ctx context.Context, name string, data []byte) error {
	return d.change(ctx, func() error { return disk.Replace(disk.System, d.path(name), data) })
}

// Create implements Bucket.
func (d SharedDir) Create(ctx context.Context, name string, data []byte) error {
	return d.change(ctx, func() error { return disk.Add(disk.System, d.path(name), data) })
}

// Remove implements Bucket.
func (d SharedDir) Remove(ctx context.Context, name string) error {
	return d.change(ctx, func() error {
		if err := disk.System.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (d SharedDir) change(ctx context.Context, do func() error) error {
	_, err := call(ctx, d, func() (struct{}, error) { return struct{}{}, do() }, nil)
	return err
}
