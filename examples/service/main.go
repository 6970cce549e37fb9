// Service is an HTTP server whose requests have a deadline: first while a background job fills the same
// cores, and then while gold and free callers overload its database. Each runs once on actord and
// once on plain goroutines, and prints what a client in another process saw.
//
//	go run ./examples/service [--for 3s]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"text/tabwriter"
	"time"
)

func main() {
	duration := flag.Duration("for", 3*time.Second, "how long to load each server")
	target := flag.String("load", "", "be the client: load this `URL`, and print the latencies")
	described := flag.String("client", "", "be the client of a load that is given as `JSON`")
	if flag.Parse(); flag.NArg() > 0 || *duration < requestEvery {
		fmt.Fprintf(os.Stderr, "usage: service [--for DURATION], of at least %v\n", requestEvery)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *target != "" {
		err = quoteLoad(*target, *duration).run(ctx, os.Stdout)
	} else if *described != "" {
		err = beClient(ctx, os.Stdout, *described)
	} else if err = compare(ctx, os.Stdout, *duration); err == nil {
		fmt.Println()
		err = compareTiers(ctx, os.Stdout, *duration)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, out io.Writer, duration time.Duration) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "server\trequests\tp50\tp99\twithin %v\tbackground\n", deadline)
	for _, server := range []struct {
		name  string
		start starter
	}{{"actord", onActord}, {"goroutines", onGoroutines}} {
		latencies, rate, err := measure(ctx, server.start, duration)
		if err != nil {
			return fmt.Errorf("%s: %w", server.name, err)
		}
		slices.Sort(latencies)
		n := len(latencies)
		onTime, _ := slices.BinarySearch(latencies, deadline+1)
		fmt.Fprintf(table, "%s\t%d\t%.1f ms\t%.1f ms\t%.1f%%\t%.0f/s\n", server.name, n,
			latencies[n/2].Seconds()*1000, latencies[n*99/100].Seconds()*1000, 100*float64(onTime)/float64(n), rate)
	}
	return table.Flush()
}

// measure returns a server's latencies, and how many records a second it archived meanwhile.
func measure(ctx context.Context, start starter, duration time.Duration) ([]time.Duration, float64, error) {
	var archived atomic.Int64
	began := time.Now()
	quote, stop, err := start(ctx, &archived)
	if err != nil {
		return nil, 0, err
	}
	server := httptest.NewServer(quoting(quote))
	latencies, err := quoteLoad(server.URL, duration).fromAnotherProcess(ctx)
	rate := float64(archived.Load()) / time.Since(began).Seconds()
	server.Close()
	return latencies, rate, errors.Join(err, stop())
}

func quoteLoad(url string, duration time.Duration) load {
	return load{URLs: []string{url + "/?item=tea"}, Every: requestEvery, For: duration}
}

func quoting(quote quoter) http.HandlerFunc {
	return handler(func(ctx context.Context, r *http.Request) (uint64, error) { return quote(ctx, r.FormValue("item")) })
}

func handler(answer func(context.Context, *http.Request) (uint64, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		price, err := answer(r.Context(), r)
		switch {
		case errors.Is(err, errNoItem):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, price)
		}
	}
}
