package flowtest

import (
	"context"
	"sync"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// Input is a source that a test feeds. It keeps all that it is sent, for a flow that has crashed to read again.
type Input[T any] struct {
	// Stream is for the flow to read.
	Stream flow.Stream[T]
	log    *log[T]
}

// item is a value, or else a watermark.
type item[T any] struct {
	Value     T
	Watermark time.Time
}

// distance keeps values' own times from moving the watermark.
const distance = 150 * 365 * 24 * time.Hour

// NewInput adds a source to a flow. If at is nil it is in arrival time. Otherwise each value has
// the event time that at gives it, up to the year 2100, and only [Input.Watermark] moves the watermark.
func NewInput[T any](f *flow.Flow, name string, at func(T) time.Time) *Input[T] {
	l := &log[T]{changed: make(chan struct{})}
	items := flow.FromLog(f, name, func(flow.Site) flow.Log[item[T], int] { return l })
	if at != nil {
		items = flow.EventTime(items, func(i item[T]) time.Time {
			if i.Watermark.IsZero() {
				return at(i.Value)
			}
			return i.Watermark.Add(distance)
		}, distance)
	}
	return &Input[T]{flow.FlatMap(items, name+".values", func(_ context.Context, i item[T], emit func(T)) error {
		if i.Watermark.IsZero() {
			emit(i.Value)
		}
		return nil
	}), l}
}

// Send emits values.
func (in *Input[T]) Send(values ...T) {
	in.log.change(func() {
		for _, v := range values {
			in.log.items = append(in.log.items, item[T]{Value: v})
		}
	})
}

// Watermark says that no value from before t is still to come.
func (in *Input[T]) Watermark(t time.Time) {
	in.log.change(func() { in.log.items = append(in.log.items, item[T]{Watermark: t}) })
}

// End ends the input.
func (in *Input[T]) End() { in.log.change(func() { in.log.ended = true }) }

type log[T any] struct {
	mu      sync.Mutex
	items   []item[T]
	ended   bool
	changed chan struct{}
}

func (l *log[T]) change(do func()) {
	l.mu.Lock()
	do()
	close(l.changed)
	l.changed = make(chan struct{})
	l.mu.Unlock()
	synctest.Wait()
}

func (*log[T]) Partitions(context.Context, map[string]int) (flow.Listing, error) {
	return flow.Listing{Partitions: []string{"0"}}, nil
}

func (l *log[T]) Read(ctx context.Context, p *flow.Partition[item[T], int]) error {
	for at, _ := p.Position(); ctx.Err() == nil; {
		l.mu.Lock()
		items, ended, changed := l.items, l.ended, l.changed
		l.mu.Unlock()
		for ; at < len(items); at++ {
			if err := p.Emit(ctx, items[at], at+1); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
		wake.Await(ctx, changed)
	}
	return ctx.Err()
}

func (*log[T]) Close() error { return nil }
