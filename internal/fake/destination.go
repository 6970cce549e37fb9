package fake

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/actord/actord/runtime/flow"
)

// Destination is a list of values, and a marker. The zero one is empty. Its methods are safe for concurrent use.
type Destination[T any] struct {
	mu        sync.Mutex
	values    []T
	marker    flow.Marker
	epoch     int
	intercept func(ctx context.Context, commit func() error) error
}

// Values returns those that have been committed.
func (d *Destination[T]) Values() []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.values)
}

// Intercept has a function stand between each commit and the destination, unless it is nil.
func (d *Destination[T]) Intercept(intercept func(ctx context.Context, commit func() error) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = intercept
}

// Open is for flow.CommitTo.
func (d *Destination[T]) Open(flow.Site) flow.Committer[T] { return &committer[T]{to: d} }

type committer[T any] struct {
	to    *Destination[T]
	epoch int
}

func (*committer[T]) String() string                            { return "memory" }
func (*committer[T]) Prepare(_ context.Context, v T) (T, error) { return v, nil }
func (*committer[T]) Close() error                              { return nil }

func (c *committer[T]) Marker(context.Context) (flow.Marker, error) {
	c.to.mu.Lock()
	defer c.to.mu.Unlock()
	return c.to.marker, nil
}

func (c *committer[T]) Fence(context.Context) error {
	c.to.mu.Lock()
	defer c.to.mu.Unlock()
	c.to.epoch++
	c.epoch = c.to.epoch
	return nil
}

func (c *committer[T]) Commit(ctx context.Context, commit flow.Commit[T]) error {
	d := c.to
	d.mu.Lock()
	intercept, epoch := d.intercept, c.epoch
	d.mu.Unlock()
	apply := func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if marked := (commit.Marker != flow.Marker{}); marked && (epoch != d.epoch || commit.After != d.marker) {
			return errors.New("it has been fenced")
		} else if marked {
			d.marker = commit.Marker
		}
		d.values = append(d.values, commit.Values...)
		return nil
	}
	if intercept != nil {
		return intercept(ctx, apply)
	}
	return apply()
}
