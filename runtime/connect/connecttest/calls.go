package connecttest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/actord/actord/runtime/flow"
)

// calls records what a connector is doing, so that a check which runs out of patience can say why. It is safe for concurrent use.
type calls struct {
	mu        sync.Mutex
	running   map[string]int
	succeeded map[string]int
	lastErr   error
}

func newCalls() *calls { return &calls{running: map[string]int{}, succeeded: map[string]int{}} }

// record makes a call of a method. An error that follows from the end of ctx is not the connector's.
func (c *calls) record(ctx context.Context, method string, call func() error) (err error) {
	c.mu.Lock()
	c.running[method]++
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running[method]--
		if err == nil {
			c.succeeded[method]++
		} else if ctx.Err() == nil {
			c.lastErr = fmt.Errorf("%s: %w", method, err)
		}
	}()
	return call()
}

func (c *calls) successesOf(method string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.succeeded[method]
}

func (c *calls) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var facts []string
	if c.lastErr != nil {
		facts = append(facts, fmt.Sprint("the last error was from ", c.lastErr))
	}
	for _, method := range slices.Sorted(maps.Keys(c.running)) {
		if c.running[method] > 0 {
			facts = append(facts, method+" has not returned")
		}
	}
	return strings.Join(facts, "\n")
}

type recordedLog[T, P any] struct {
	log   flow.Log[T, P]
	calls *calls
}

type recordedResumer[T, P any] struct {
	recordedLog[T, P]
	resumer flow.Resumer[P]
}

// recordLog returns a Resumer only if it is given one, since the runtime treats those differently.
func recordLog[T, P any](log flow.Log[T, P], c *calls) flow.Log[T, P] {
	if resumer, is := log.(flow.Resumer[P]); is {
		return recordedResumer[T, P]{recordedLog[T, P]{log, c}, resumer}
	}
	return recordedLog[T, P]{log, c}
}

func (l recordedLog[T, P]) Partitions(ctx context.Context, positions map[string]P) (listing flow.Listing, err error) {
	err = l.calls.record(ctx, "Partitions", func() (err error) {
		listing, err = l.log.Partitions(ctx, positions)
		return err
	})
	return listing, err
}

func (l recordedLog[T, P]) Read(ctx context.Context, p *flow.Partition[T, P]) error {
	return l.calls.record(ctx, "Read", func() error { return l.log.Read(ctx, p) })
}

func (l recordedLog[T, P]) Close() error {
	return l.calls.record(context.Background(), "Close", l.log.Close)
}

func (l recordedResumer[T, P]) CommitPositions(ctx context.Context, positions map[string]P) error {
	return l.calls.record(ctx, "CommitPositions", func() error { return l.resumer.CommitPositions(ctx, positions) })
}

type recordedCommitter[T any] struct {
	flow.Committer[T]
	calls *calls
}

func (c recordedCommitter[T]) Prepare(ctx context.Context, v T) (prepared T, err error) {
	err = c.calls.record(ctx, "Prepare", func() (err error) {
		prepared, err = c.Committer.Prepare(ctx, v)
		return err
	})
	return prepared, err
}

func (c recordedCommitter[T]) Marker(ctx context.Context) (marker flow.Marker, err error) {
	err = c.calls.record(ctx, "Marker", func() (err error) {
		marker, err = c.Committer.Marker(ctx)
		return err
	})
	return marker, err
}

// RecoverMarker returns zero for a committer that has no such method, which means the same.
func (c recordedCommitter[T]) RecoverMarker(ctx context.Context, known flow.Marker, pending []flow.Marker) (marker flow.Marker, err error) {
	if recoverer, is := c.Committer.(flow.MarkerRecoverer); is {
		err = c.calls.record(ctx, "RecoverMarker", func() (err error) {
			marker, err = recoverer.RecoverMarker(ctx, known, pending)
			return err
		})
	}
	return marker, err
}

func (c recordedCommitter[T]) Fence(ctx context.Context) error {
	return c.calls.record(ctx, "Fence", func() error { return c.Committer.Fence(ctx) })
}

func (c recordedCommitter[T]) Commit(ctx context.Context, commit flow.Commit[T]) error {
	return c.calls.record(ctx, "Commit", func() error { return c.Committer.Commit(ctx, commit) })
}

func (c recordedCommitter[T]) Close() error {
	return c.calls.record(context.Background(), "Close", c.Committer.Close)
}
