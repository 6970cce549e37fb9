// Package fake has a log, a destination, a network, an etcd and a bucket in memory, which outlast jobs and nodes as real ones do.
package fake

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// Log is partitions of values. Its methods are safe for concurrent use.
type Log[T any] struct {
	// Pause comes before each value that is read. It is set before the log is opened.
	Pause time.Duration

	mu         sync.Mutex
	partitions map[string][]T
	ended      bool
	changed    chan struct{}
}

// NewLog returns one that is empty, and goes on until End.
func NewLog[T any]() *Log[T] {
	return &Log[T]{partitions: map[string][]T{}, changed: make(chan struct{})}
}

// Append adds values, if any, to a partition, which it makes if need be.
func (l *Log[T]) Append(partition string, values ...T) *Log[T] {
	return l.change(func() { l.partitions[partition] = append(l.partitions[partition], values...) })
}

// End has readers end when they have read all.
func (l *Log[T]) End() *Log[T] { return l.change(func() { l.ended = true }) }

func (l *Log[T]) change(do func()) *Log[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	close(l.changed)
	l.changed = make(chan struct{})
	return l
}

// Open is for flow.FromLog.
func (l *Log[T]) Open(flow.Site) flow.Log[T, int] { return &logReader[T]{Log: l} }

type logReader[T any] struct {
	*Log[T]
	listed <-chan struct{} // closed at the first change since the last listing
}

func (r *logReader[T]) Partitions(ctx context.Context, _ map[string]int) (listing flow.Listing, err error) {
	if r.listed != nil {
		wake.Await(ctx, r.listed)
		err = ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if listing.Partitions, r.listed = slices.Sorted(maps.Keys(r.partitions)), r.changed; !r.ended {
		listing.Again = time.Nanosecond
	}
	return listing, err
}

func (r *logReader[T]) Read(ctx context.Context, p *flow.Partition[T, int]) error {
	for at, _ := p.Position(); ; {
		r.mu.Lock()
		values, ended, changed := r.partitions[p.Name()], r.ended, r.changed
		r.mu.Unlock()
		for ; at < len(values); at++ {
			if p.SetLag(int64(len(values) - at)); r.Pause > 0 {
				wake.Sleep(ctx, r.Pause)
			}
			if err := p.Emit(ctx, values[at], at+1); err != nil {
				return err
			}
		}
		if p.SetLag(0); ended {
			return nil
		}
		if !wake.Await(ctx, changed) {
			return ctx.Err()
		}
	}
}

func (*logReader[T]) Close() error { return nil }
