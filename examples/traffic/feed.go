package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/runtime/flow"
)

// source is the function that flow.Source runs.
type source[T any] = func(context.Context, *flow.Emitter[T]) error

// feed calls use with each fix of the input, and the moment that it was due.
type feed func(ctx context.Context, use func(fix gps.Fix, due time.Time) error) error

// everyFix emits a feed as it is. Delay counts from when a fix was due, so
// time that the source spent held back is not hidden.
func everyFix(fixes feed) source[gps.Fix] {
	return func(ctx context.Context, out *flow.Emitter[gps.Fix]) error {
		return fixes(ctx, func(fix gps.Fix, due time.Time) error { return out.EmitAt(ctx, fix, due) })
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
	return func(ctx context.Context, use func(gps.Fix, time.Time) error) error {
		return fixes(ctx, func(fix gps.Fix, due time.Time) error {
			if err := use(fix, due); err != nil {
				return err
			}
			count.Add(1)
			return nil
		})
	}
}

// replay feeds recorded fixes at speedup times their own pace, or with a
// speedup of 0 as fast as they are taken. Flows that share it keep one clock.
func replay(fixes []gps.Fix, speedup float64) feed {
	firstCall := sync.OnceValue(time.Now)
	return func(ctx context.Context, use func(gps.Fix, time.Time) error) error {
		start := firstCall()
		for _, fix := range fixes {
			due := time.Now()
			if speedup > 0 {
				due = start.Add(scaled(fix.Time.Sub(fixes[0].Time), speedup))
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
