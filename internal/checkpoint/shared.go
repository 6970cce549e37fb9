package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/internal/wake"
)

const (
	// A request is said to be in trouble after slowAfter, and given up after answerWithin and a second for each MiB.
	slowAfter, answerWithin = 2 * time.Second, 15 * time.Second
	// The pauses before a write is tried again.
	firstPause, longestPause = 50 * time.Millisecond, time.Second
	removalsAtOnce           = 16
)

// sharedFolder is in a bucket. Once that has been seen to work, a write is tried until it does, since the job can go on meanwhile.
type sharedFolder struct {
	ctx     context.Context
	bucket  Bucket
	dir     string
	trouble func(error)
	worked  atomic.Bool
}

func (f *sharedFolder) path(name string) string {
	return f.bucket.String() + "/" + path.Join(f.dir, name)
}

// ask makes one request.
func (f *sharedFolder) ask(size int, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(f.ctx, answerWithin+time.Duration(size>>20)*time.Second)
	defer cancel()
	if f.trouble == nil {
		return request(ctx)
	}
	told := make(chan struct{})
	slow := time.AfterFunc(slowAfter, func() {
		defer close(told)
		f.trouble(fmt.Errorf("%v has not answered for %v", f.bucket, slowAfter))
	})
	err := request(ctx)
	if !slow.Stop() {
		<-told
	}
	f.trouble(err)
	return err
}

func (f *sharedFolder) claim(alone bool) (release func(), err error) {
	err = f.ask(0, func(ctx context.Context) (err error) {
		release, err = f.bucket.Claim(ctx, f.dir, alone)
		return err
	})
	return release, err
}

func (f *sharedFolder) list() (names []string, err error) {
	err = f.ask(0, func(ctx context.Context) (err error) {
		names, err = f.bucket.List(ctx, f.dir)
		return err
	})
	return names, err
}

// open gives a file up once it has yielded nothing for answerWithin.
func (f *sharedFolder) open(name string) (io.ReadCloser, int64, error) {
	ctx, cancel := context.WithCancel(f.ctx)
	d := &download{folder: f, cancel: cancel, patience: time.AfterFunc(answerWithin, cancel)}
	defer d.patience.Stop()
	var size int64
	err := f.ask(0, func(context.Context) (err error) {
		d.body, size, err = f.bucket.Open(ctx, path.Join(f.dir, name))
		return err
	})
	if err != nil {
		cancel()
		return nil, 0, err
	}
	return d, size, nil
}

type download struct {
	folder   *sharedFolder
	body     io.ReadCloser
	cancel   func()
	patience *time.Timer
}

func (d *download) Read(p []byte) (int, error) {
	d.patience.Reset(answerWithin)
	defer d.patience.Stop()
	n, err := d.body.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only the bare one is the end
		err = fmt.Errorf("%v %w: %s", d.folder.bucket, ErrAway, err.Error())
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}

func (f *sharedFolder) create(name string) (disk.File, error) {
	return &upload{folder: f, name: name}, nil
}

// upload is kept whole until it has been stored, so that it can be tried again.
type upload struct {
	bytes.Buffer
	folder *sharedFolder
	name   string
}

func (u *upload) Sync() error { return u.folder.replace(u.name, u.Bytes()) }
func (*upload) Close() error  { return nil }

func (f *sharedFolder) replace(name string, data []byte) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := f.ask(len(data), func(ctx context.Context) error { return f.bucket.Put(ctx, path.Join(f.dir, name), data) })
		if err == nil {
			f.worked.Store(true)
		}
		if err == nil || f.trouble == nil || !f.worked.Load() && !errors.Is(err, ErrAway) {
			return err
		}
		if !wake.Sleep(f.ctx, pause) {
			return errors.Join(f.ctx.Err(), err)
		}
	}
}

func (f *sharedFolder) remove(names []string) {
	ctx, cancel := context.WithTimeout(f.ctx, slowAfter)
	defer cancel()
	var removals errgroup.Group
	removals.SetLimit(removalsAtOnce)
	for _, name := range names {
		removals.Go(func() error { return f.bucket.Remove(ctx, path.Join(f.dir, name)) })
	}
	_ = removals.Wait()
}
