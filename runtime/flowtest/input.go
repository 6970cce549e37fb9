package flowtest

import (
	"context"
	"sync"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/state/window"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// Input is a source that a test feeds. It keeps all that it is sent, for a flow that has crashed to read again.
type Input[T any] struct {
	// Stream is for the flow to read.
	Stream flow.Stream[T]
	log    *log[T]
}

// item is a value, or else only news of the watermark.
type item[T any] struct {
	Value     T
	HasValue  bool
	Watermark time.Time
}

// NewInput adds a source to a flow. If at is nil it is in arrival time. Otherwise each value has
// the event time that at gives it, and only [Input.Watermark] moves the watermark.
func NewInput[T any](f *flow.Flow, name string, at func(T) time.Time) *Input[T] {
	l := &log[T]{changed: make(chan struct{}), watermark: time.Date(1678, 1, 1, 0, 0, 0, 0, time.UTC)}
	items := flow.FromLog(f, name, func(flow.Site) flow.Log[item[T], int] { return l })
	if at != nil {
		items = flow.EventTime(items, func(i item[T]) time.Time { return i.Watermark }, 0)
	}
	return &Input[T]{flow.FlatMap(items, name+".values", func(ctx context.Context, i item[T], emit func(T)) error {
		if i.HasValue && at != nil {
			instant, _ := window.Instant(at(i.Value))
			engine.TrainOf(ctx).Current.Time = instant
		}
		if i.HasValue {
			emit(i.Value)
		}
		return nil
	}), l}
}

// Send emits values. If the input is a table, that has loaded after the first Send or Watermark.
func (in *Input[T]) Send(values ...T) {
	in.log.change(func() {
		for _, v := range values {
			in.log.items = append(in.log.items, item[T]{v, true, in.log.watermark})
		}
	})
}

// Watermark says that no value from before t is still to come.
func (in *Input[T]) Watermark(t time.Time) {
	in.log.change(func() { in.log.items, in.log.watermark = append(in.log.items, item[T]{Watermark: t}), t })
}

// End ends the input.
func (in *Input[T]) End() { in.log.change(func() { in.log.ended = true }) }

type log[T any] struct {
	mu        sync.Mutex
	items     []item[T]
	watermark time.Time
	ended     bool
	changed   chan struct{}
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
		if len(items) > 0 {
			p.SetLag(0)
		}
		wake.Await(ctx, changed)
	}
	return ctx.Err()
}

func (*log[T]) Close() error { return nil }
