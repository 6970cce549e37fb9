package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"text/tabwriter"
	"time"
)

// crowd is whose each of ten requests is. They come at two and a half times what the database takes.
var crowd = append(slices.Repeat([]request{{"free", "greedy"}}, 8), request{"free", "modest"}, request{"gold", "paying"})

func compareTiers(ctx context.Context, out io.Writer, duration time.Duration) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "overloaded\tcaller\trequests\tanswered in %v\ttheir p99\n", patience)
	for _, server := range []struct {
		name  string
		start gateway
	}{{"actord", tiersOnActord}, {"semaphore", tiersOnSemaphore}} {
		latencies, err := overload(ctx, server.start, duration)
		if err != nil {
			return fmt.Errorf("%s: %w", server.name, err)
		}
		for _, caller := range slices.Backward(slices.Compact(slices.Clone(crowd))) {
			sent, answered := 0, []time.Duration{0}
			for i, latency := range latencies {
				if crowd[i%len(crowd)] != caller {
					continue
				}
				if sent++; latency != unanswered {
					answered = append(answered, latency)
				}
			}
			slices.Sort(answered)
			fmt.Fprintf(table, "%s\t%s, %s\t%d\t%.1f%%\t%.1f ms\n", server.name, caller.Tier, caller.Tenant, sent,
				100*float64(len(answered)-1)/float64(max(sent, 1)), answered[len(answered)*99/100].Seconds()*1000)
		}
	}
	return table.Flush()
}

func overload(ctx context.Context, start gateway, duration time.Duration) ([]time.Duration, error) {
	ask, stop, err := start(ctx)
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(handler(func(ctx context.Context, r *http.Request) (uint64, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return ask(ctx, request{r.FormValue("tier"), r.FormValue("tenant")})
	}))
	load := load{Every: time.Millisecond, For: duration, Patience: patience}
	for _, caller := range crowd {
		load.URLs = append(load.URLs, server.URL+"/?tier="+caller.Tier+"&tenant="+caller.Tenant)
	}
	latencies, err := load.fromAnotherProcess(ctx)
	server.Close()
	return latencies, errors.Join(err, stop())
}
