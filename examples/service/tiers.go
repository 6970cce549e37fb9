package main

import (
	"context"
	"errors"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// The database takes 400 queries a second, and callers wait 100 ms.
const (
	connections = 4
	queryTime   = 10 * time.Millisecond
	patience    = 100 * time.Millisecond
)

type request struct{ Tier, Tenant string }

// A gateway starts something that stands between requests and the database.
type gateway func(context.Context) (ask func(context.Context, request) (uint64, error), stop func() error, err error)

func tiersOnActord(ctx context.Context) (func(context.Context, request) (uint64, error), func() error, error) {
	api := flow.New("api", qos.Deadline(patience, 1), flow.CallerContext(), flow.DropExpired())
	service := flow.NewService(api, "requests", func(requests flow.Stream[request]) flow.Stream[uint64] {
		requests = flow.Classes(requests, func(r request) string { return r.Tier }, map[string]qos.Func{"gold": qos.SLO(0.99, 50*time.Millisecond)})
		requests = flow.FairBy(requests, func(r request) string { return r.Tenant })
		return flow.Map(requests, "query", query, flow.Server("database"), flow.Unordered())
	})
	node, err := runtime.Start(ctx, runtime.WithServer("database", connections))
	if err != nil {
		return nil, nil, err
	}
	stop := func() error { return node.Shutdown(ctx) }
	if _, err := node.Deploy(ctx, api); err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return service.Call, stop, nil
}

// tiersOnSemaphore does heed its callers' leaving, for as long as they wait.
func tiersOnSemaphore(context.Context) (func(context.Context, request) (uint64, error), func() error, error) {
	semaphore := make(chan struct{}, connections)
	return func(ctx context.Context, r request) (uint64, error) {
		select {
		case semaphore <- struct{}{}:
			defer func() { <-semaphore }()
			return query(ctx, r)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}, func() error { return nil }, nil
}

// query stands for a database, which finishes what it has begun.
func query(_ context.Context, r request) (uint64, error) {
	time.Sleep(queryTime)
	return uint64(len(r.Tenant)), nil
}
