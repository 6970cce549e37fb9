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

// replay feeds recorded fixes at speedup times their own pace, or with a
// speedup of 0 as fast as each flow takes them.
func replay(fixes []gps.Fix, speedup float64) feeds {
	start := sync.OnceValue(time.Now)
	return newFeeds(func(taken *atomic.Int64) feed {
		return func(ctx context.Context, use func(gps.Fix, time.Time) error) error {
			start := start()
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
				taken.Add(1)
			}
			return nil
		}
	})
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

// live feeds fixes as a stream brings them. A failure to read ends the feeds
// as the end of input does, and is then returned by failure.
func live(ctx context.Context, stream *gps.Stream) (f feeds, failure func() error) {
	type arrival struct {
		fix gps.Fix
		at  time.Time
	}
	var queues []chan arrival
	f = newFeeds(func(taken *atomic.Int64) feed {
		queue := make(chan arrival, 4096)
		queues = append(queues, queue)
		return func(ctx context.Context, use func(gps.Fix, time.Time) error) error {
			for {
				select {
				case a, open := <-queue:
					if !open {
						return nil
					}
					if err := use(a.fix, a.at); err != nil {
						return err
					}
					taken.Add(1)
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
	})
	ended := make(chan error, 1)
	// A read of standard input cannot be cancelled, so no source may wait in one.
	go func() {
		ended <- stream.Each(func(fix gps.Fix) error {
			a := arrival{fix, time.Now()}
			for _, queue := range queues {
				select {
				case queue <- a:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		})
		for _, queue := range queues {
			close(queue)
		}
	}()
	return f, func() error {
		select {
		case err := <-ended:
			return err
		default:
			return nil
		}
	}
}

func newFeeds(newFeed func(taken *atomic.Int64) feed) feeds {
	a, b, c := new(atomic.Int64), new(atomic.Int64), new(atomic.Int64)
	return feeds{newFeed(a), newFeed(b), newFeed(c), nil, func() int { return int(min(a.Load(), b.Load(), c.Load())) }}
}
