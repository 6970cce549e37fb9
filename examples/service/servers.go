package main

import (
	"context"
	"errors"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const deadline = 5 * time.Millisecond

// quoter answers a request with an item's price.
type quoter func(ctx context.Context, item string) (uint64, error)

// starter starts a quoter, and a background job that counts what it has archived.
type starter func(ctx context.Context, archived *atomic.Int64) (quote quoter, stop func() error, err error)

func onActord(ctx context.Context, archived *atomic.Int64) (quoter, func() error, error) {
	everyCore := flow.Parallel(goruntime.GOMAXPROCS(0))

	// A late answer costs 100, and later still costs more. A bad request fails only its own call.
	quotes := flow.New("quotes", qos.Sum(qos.Deadline(deadline, 100), qos.Linear(10)),
		flow.Defaults(everyCore, flow.OnError(flow.Skip)))
	service := flow.NewService(quotes, "requests", func(items flow.Stream[string]) flow.Stream[uint64] {
		return flow.Map(flow.Map(items, "look up", lookUp), "price", price)
	})

	background := flow.New("archive", qos.Linear(0.001))
	records := flow.FromSeq(background, "records", func(yield func(uint64) bool) {
		for record := uint64(0); yield(record); {
			record++
		}
	})
	flow.Sink(records, "compress", func(_ context.Context, record uint64) error {
		compress(record, archived)
		return nil
	}, everyCore)

	node, err := runtime.Start(ctx)
	if err != nil {
		return nil, nil, err
	}
	stop := func() error { return node.Shutdown(ctx) }
	for _, f := range []*flow.Flow{quotes, background} {
		if _, err := node.Deploy(ctx, f); err != nil {
			return nil, nil, errors.Join(err, stop())
		}
	}
	return service.Call, stop, nil
}

// onGoroutines does the same work with one background goroutine for each core,
// which is the fewest that fill them.
func onGoroutines(ctx context.Context, archived *atomic.Int64) (quoter, func() error, error) {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	for range goruntime.GOMAXPROCS(0) {
		background.Go(func() {
			for record := uint64(0); ctx.Err() == nil; record++ {
				compress(record, archived)
			}
		})
	}
	quote := func(ctx context.Context, item string) (uint64, error) {
		id, err := lookUp(ctx, item)
		if err != nil {
			return 0, err
		}
		return price(ctx, id)
	}
	return quote, func() error { cancel(); background.Wait(); return nil }, nil
}

// The work is arithmetic that stands for the real thing: about 50 µs for each
// step of a request, and 200 µs for a record.

var errNoItem = errors.New("name an item, as in /?item=tea")

func lookUp(_ context.Context, item string) (uint64, error) {
	if item == "" {
		return 0, errNoItem
	}
	return churn(uint64(len(item)), 40_000), nil
}

func price(_ context.Context, id uint64) (uint64, error) { return churn(id, 40_000) % 1000, nil }

func compress(record uint64, archived *atomic.Int64) {
	if churn(record, 160_000) != record { // always, but the compiler cannot tell
		archived.Add(1)
	}
}

func churn(x uint64, rounds int) uint64 {
	for range rounds {
		x = x*6364136223846793005 + 1442695040888963407
	}
	return x
}
