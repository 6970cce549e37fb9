package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// settling is how long a file that is rotated, compressed or copied may pause, and yet not be finished.
const settling = 2 * time.Second

// log is the flow.Log of an Input. A partition is named after the path at which its file was first seen.
type log[T any] struct {
	Input
	value func(Line) T

	mu       sync.Mutex
	tracked  map[string]*tracked
	arrivals map[string]arrival // by path, new files that may be copies of old ones
	started  bool
}

// tracked is a partition whose file has been found.
type tracked struct {
	position
	info            fs.FileInfo
	queued, reading bool
}

func logOf[T any](in Input, value func(Line) T) func(flow.Site) flow.Log[T, position] {
	in.Poll, in.MaxLine = cmp.Or(in.Poll, 250*time.Millisecond), cmp.Or(in.MaxLine, 64<<20)
	return func(flow.Site) flow.Log[T, position] {
		return &log[T]{Input: in, value: value, tracked: map[string]*tracked{}}
	}
}

func (l *log[T]) Close() error { return nil }

func (l *log[T]) Partitions(_ context.Context, positions map[string]position) (listing flow.Listing, err error) {
	if l.Poll < 0 || l.MaxLine < 0 {
		return listing, errors.New("its Input has a negative Poll or MaxLine")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s, err := takeSurvey(l.Glob)
	if err == nil && len(s.matching) == 0 && !l.Follow {
		err = noMatch(l.Glob)
	}
	if err == nil {
		listing.Gone, err = l.findAll(s, positions)
	}
	if l.Follow {
		if listing.Again = l.Poll; errors.Is(err, fs.ErrNotExist) || err != nil && l.hasChangedSince(s) {
			listing.Again, listing.Gone = min(l.Poll, 10*time.Millisecond), nil
			return listing, nil // files were being moved as it looked
		}
	}
	if err != nil {
		return listing, err
	}
	l.addNew(s, positions)
	for name, t := range l.tracked {
		if t.queued {
			listing.Partitions = append(listing.Partitions, name)
		}
	}
	return listing, nil
}

func noMatch(glob string) error {
	if info, err := os.Stat(glob); err == nil && info.IsDir() {
		return fmt.Errorf("%q is a directory; to read its files, give %q", glob, filepath.Join(glob, "*"))
	}
	if _, err := os.ReadDir(filepath.Dir(glob)); errors.Is(err, fs.ErrPermission) {
		return err
	}
	return fmt.Errorf("no file matches %q", glob)
}

func (l *log[T]) hasChangedSince(s *survey) bool {
	now, err := takeSurvey(l.Glob)
	return s != nil && err == nil &&
		!slices.EqualFunc(s.matching, now.matching, func(a, b *candidate) bool { return a.path == b.path && os.SameFile(a.info, b.info) })
}

func (l *log[T]) Read(ctx context.Context, p *flow.Partition[T, position]) error {
	l.mu.Lock()
	t := l.tracked[p.Name()]
	t.queued, t.reading = false, true
	r := &reader[T]{log: l, partition: p, at: t.position, bufferSize: min(max(16<<20/len(l.tracked), headSize), 64<<10)}
	l.mu.Unlock()

	err := r.read(ctx, t.info)

	l.mu.Lock()
	defer l.mu.Unlock()
	if t.position, t.reading = r.at, false; l.Follow && errors.Is(err, errMoved) {
		return nil // the next listing finds out what has happened
	}
	return err
}
