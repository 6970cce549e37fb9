package flowtest

import (
	"context"
	"errors"
	"sync"
	"testing/synctest"

	"github.com/actord/actord/runtime/flow"
)

// Output is what a sink has received. That of a durable flow gets each value exactly once, at the next [Job.Checkpoint].
type Output[T any] struct{ destination[T] }

// NewOutput ends a stream in a sink.
func NewOutput[T any](in flow.Stream[T], name string) *Output[T] {
	o := new(Output[T])
	flow.CommitTo(in, name, func(flow.Site) flow.Committer[T] { return committer[T]{&o.destination} })
	return o
}

// Take returns the values that have come since it was last called.
func (o *Output[T]) Take() (values []T) {
	synctest.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	values, o.values = o.values, nil
	return values
}

type destination[T any] struct {
	mu     sync.Mutex
	values []T
	marker flow.Marker
}

type committer[T any] struct{ *destination[T] }

func (committer[T]) String() string                            { return "a flowtest.Output" }
func (committer[T]) Prepare(_ context.Context, v T) (T, error) { return v, nil }
func (committer[T]) Fence(context.Context) error               { return nil }
func (committer[T]) Close() error                              { return nil }

func (c committer[T]) Marker(context.Context) (flow.Marker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.marker, nil
}

func (c committer[T]) Commit(_ context.Context, commit flow.Commit[T]) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if commit.After != c.marker {
		return errors.New("another job has committed")
	}
	c.values, c.marker = append(c.values, commit.Values...), commit.Marker
	return nil
}
