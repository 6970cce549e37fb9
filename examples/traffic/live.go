package main

import (
	"context"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
)

// maxLead is how many fixes one flow may be ahead of another.
const maxLead = 4096

type arrival struct {
	fix gps.Fix
	at  time.Time
}

// live feeds fixes as a stream brings them. A failure to read ends the feeds
// as the end of input does, and is then returned by failure.
func live(ctx context.Context, stream *gps.Stream) (in feeds, failure func() error) {
	var queues [3]chan arrival
	for i := range queues {
		queues[i] = make(chan arrival, maxLead)
	}
	ended := make(chan error, 1)
	// A read of standard input cannot be cancelled, so no source may wait in one.
	go func() {
		ended <- stream.Each(func(fix gps.Fix) error { return sendToAll(ctx, queues[:], arrival{fix, time.Now()}) })
		for _, queue := range queues {
			close(queue)
		}
	}()
	return newFeeds(arrivals(queues[0]), arrivals(queues[1]), arrivals(queues[2])), func() error {
		select {
		case err := <-ended:
			return err
		default:
			return nil
		}
	}
}

func sendToAll(ctx context.Context, queues []chan arrival, a arrival) error {
	for _, queue := range queues {
		select {
		case queue <- a:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func arrivals(queue <-chan arrival) feed {
	return func(ctx context.Context, _ int, use func(gps.Fix, time.Time) error) error {
		for {
			select {
			case a, open := <-queue:
				if !open {
					return nil
				}
				if err := use(a.fix, a.at); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
