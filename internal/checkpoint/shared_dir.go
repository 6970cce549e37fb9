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
	if err == nil || disk.IsLasting(err) || errors.Is(err, errNoFile) {
		return result, err
	}
	// The cause is only text, so that a directory that is not mounted is never taken for an empty one.
	return result, fmt.Errorf("%v %w: %s", d, ErrAway, err.Error())
}

// errNoFile is that of a file that is missing from a directory which is there.
var errNoFile = fmt.Errorf("%w", fs.ErrNotExist)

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
	return call(ctx, d, func() ([]string, error) { return disk.System.List(d.path(dir)) }, nil)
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
	_, err := call(ctx, d, func() (struct{}, error) { return struct{}{}, disk.Replace(disk.System, d.path(name), data) }, nil)
	return err
}

// Remove implements Bucket.
func (d SharedDir) Remove(ctx context.Context, name string) error {
	_, err := call(ctx, d, func() (struct{}, error) { return struct{}{}, disk.System.Remove(d.path(name)) }, nil)
	return err
}
