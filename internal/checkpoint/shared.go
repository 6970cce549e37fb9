package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/disk"
)

const (
	// A request is said to be in trouble after slowAfter, and given up after answerWithin and a second for each MiB.
	slowAfter, answerWithin = 2 * time.Second, 15 * time.Second
	// patience is how long a request is tried again, unless that is for as long as it takes.
	patience       = 10 * time.Second
	removalsAtOnce = 16
)

// sharedFolder is in a bucket. A job's writes are tried until they work, and so are its reads once a write has.
// Until then the store may be the wrong one, and whoever is starting the job is better served by an error.
type sharedFolder struct {
	ctx     context.Context
	bucket  Bucket
	dir     string
	trouble func(error) // nil unless a job is using it
	worked  atomic.Bool
}

func (f *sharedFolder) path(name string) string {
	return f.bucket.String() + "/" + path.Join(f.dir, name)
}

// isAnswer reports whether an error is what a bucket in good order says.
func isAnswer(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || errors.Is(err, errors.ErrUnsupported)
}

// note says how a request has gone.
func (f *sharedFolder) note(err error) {
	if isAnswer(err) || f.ctx.Err() != nil {
		err = nil
	}
	if f.trouble != nil {
		f.trouble(err)
	}
}

// ask makes one request, which sends so many bytes.
func (f *sharedFolder) ask(size int, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(f.ctx, answerWithin+time.Duration(size>>20)*time.Second)
	defer cancel()
	told := make(chan struct{})
	slow := time.AfterFunc(slowAfter, func() {
		defer close(told)
		f.note(fmt.Errorf("%v has not answered for %v", f.bucket, slowAfter))
	})
	err := request(ctx)
	if !slow.Stop() {
		<-told
	}
	f.note(err)
	return err
}

// A retrier decides whether one read or write is tried again.
type retrier struct {
	folder *sharedFolder
	writes bool
	pauses backoff.Backoff
	since  time.Time // the first failure
}

func (f *sharedFolder) retrier(writes bool) retrier {
	return retrier{folder: f, writes: writes, pauses: backoff.Backoff{First: 50 * time.Millisecond, Limit: time.Second}}
}

// pause returns nil when it is time for another try, or else the error with which to give up.
func (r *retrier) pause(failure error) error {
	f := r.folder
	if r.since.IsZero() {
		r.since = time.Now()
	}
	away := errors.Is(failure, ErrAway)
	endless := f.trouble != nil && (f.worked.Load() || r.writes && away)
	worthTrying := away && !errors.Is(failure, errNoDir) && time.Since(r.since) < patience
	if isAnswer(failure) || !endless && !worthTrying {
		return failure
	}
	if !r.pauses.Wait(f.ctx) {
		return errors.Join(f.ctx.Err(), failure)
	}
	return nil
}

// insist makes a request until it works, or is given up.
func (r retrier) insist(size int, request func(context.Context) error) error {
	for {
		failure := r.folder.ask(size, request)
		if failure == nil {
			return nil
		}
		if err := r.pause(failure); err != nil {
			return err
		}
	}
}

func (f *sharedFolder) claim(alone bool) (release func(), err error) {
	err = f.retrier(false).insist(0, func(ctx context.Context) (err error) {
		release, err = f.bucket.Claim(ctx, f.dir, alone)
		return err
	})
	return release, err
}

func (f *sharedFolder) list() (names []string, err error) {
	err = f.retrier(false).insist(0, func(ctx context.Context) (err error) {
		names, err = f.bucket.List(ctx, f.dir)
		return err
	})
	return names, err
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
	return f.write(f.bucket.Put, name, data)
}

// add creates a file, and returns fs.ErrExist if there is one with other contents.
// One with the same contents is what an earlier try has made, whose reply was lost.
func (f *sharedFolder) add(name string, data []byte) error {
	err := f.write(f.bucket.Create, name, data)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	stored, err := readFile(f, name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(stored, data) {
		return fs.ErrExist
	}
	return err
}

func (f *sharedFolder) write(put func(context.Context, string, []byte) error, name string, data []byte) error {
	err := f.retrier(true).insist(len(data), func(ctx context.Context) error { return put(ctx, path.Join(f.dir, name), data) })
	if err == nil || errors.Is(err, fs.ErrExist) {
		f.worked.Store(true)
	}
	return err
}

// remove holds up the next checkpoint, so it leaves for another time what it cannot do soon.
func (f *sharedFolder) remove(names []string) error {
	ctx, cancel := context.WithTimeout(f.ctx, slowAfter)
	defer cancel()
	var removals errgroup.Group
	removals.SetLimit(removalsAtOnce)
	for _, name := range names {
		removals.Go(func() error {
			if err := f.bucket.Remove(ctx, path.Join(f.dir, name)); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	return removals.Wait()
}

func (f *sharedFolder) free() (int64, bool) {
	d, ok := f.bucket.(SharedDir)
	if !ok {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(f.ctx, slowAfter)
	defer cancel()
	free, err := call(ctx, d, func() (int64, error) { return disk.System.Free(d.path(f.dir)) }, nil)
	return free, err == nil
}
