package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/runtime/flow"
)

// place is how far a source has come through the input.
type place struct {
	Fixes int
	Parts int // of what the fixes after those have made
}

// source emits values from a place on, each with the place that follows it. Their
// delay counts from when they were due, so time that it spent held back is not hidden.
type source[T any] func(ctx context.Context, from place, emit func(v T, next place, due time.Time) error) error

// addTo makes it a log of one partition, so that a durable flow can go on from where it was.
func (s source[T]) addTo(f *flow.Flow, name string) flow.Stream[T] {
	return flow.FromLog(f, name, func(flow.Site) flow.Log[T, place] { return s })
}

func (source[T]) Partitions(context.Context, map[string]place) (flow.Listing, error) {
	return flow.Listing{Partitions: []string{"input"}}, nil
}

func (s source[T]) Read(ctx context.Context, p *flow.Partition[T, place]) error {
	from, _ := p.Position()
	return s(ctx, from, func(v T, next place, due time.Time) error { return p.EmitAck(ctx, v, next, due, nil) })
}

func (source[T]) Close() error { return nil }

// feed calls use with each fix of the input but the first few, and the moment that it was due.
type feed func(ctx context.Context, skip int, use func(fix gps.Fix, due time.Time) error) error

// everyFix emits a feed as it is.
func everyFix(fixes feed) source[gps.Fix] {
	return func(ctx context.Context, at place, emit func(gps.Fix, place, time.Time) error) error {
		return fixes(ctx, at.Fixes, func(fix gps.Fix, due time.Time) error {
			at.Fixes++
			return emit(fix, at, due)
		})
	}
}

// feeds gives each flow the whole input, for one run.
type feeds struct {
	alerts, speeds, archive feed
	// drivers, if set, has each vehicle's first fix.
	drivers feed
	// taken returns how many fixes the slowest flow has had.
	taken func() int
}

func newFeeds(alerts, speeds, archive feed) feeds {
	var a, b, c atomic.Int64
	return feeds{
		alerts: counted(alerts, &a), speeds: counted(speeds, &b), archive: counted(archive, &c),
		taken: func() int { return int(min(a.Load(), b.Load(), c.Load())) },
	}
}

func counted(fixes feed, count *atomic.Int64) feed {
	return func(ctx context.Context, skip int, use func(gps.Fix, time.Time) error) error {
		count.Store(int64(skip))
		return fixes(ctx, skip, func(fix gps.Fix, due time.Time) error {
			if err := use(fix, due); err != nil {
				return err
			}
			count.Add(1)
			return nil
		})
	}
}

// replay feeds recorded fixes at speedup times their own pace, or with a
// speedup of 0 as fast as they are taken. Flows that share it keep one clock, which starts
// at the first fix, or at since, or at the last fix that a flow has had on another node.
func replay(fixes []gps.Fix, speedup float64, since time.Time) feed {
	var mu sync.Mutex
	var start time.Time
	dueAt := func(fix gps.Fix, isPast bool) time.Time {
		mu.Lock()
		defer mu.Unlock()
		if start.IsZero() {
			start = time.Now()
		}
		due := start.Add(scaled(max(min(fix.Time.Sub(fixes[0].Time), fix.Time.Sub(since)), 0), speedup))
		if isPast && time.Until(due) > 0 {
			start, since = time.Now(), fix.Time
		}
		return due
	}
	return func(ctx context.Context, skip int, use func(gps.Fix, time.Time) error) error {
		if skip > 0 && speedup > 0 {
			dueAt(fixes[skip-1], true)
		}
		for _, fix := range fixes[skip:] {
			due := time.Now()
			if speedup > 0 {
				due = dueAt(fix, false)
				sleepUntil(ctx, due)
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := use(fix, due); err != nil {
				return err
			}
		}
		return nil
	}
}

func scaled(d time.Duration, speedup float64) time.Duration {
	return time.Duration(min(float64(d)/speedup, 1<<62))
}

func sleepUntil(ctx context.Context, due time.Time) {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
