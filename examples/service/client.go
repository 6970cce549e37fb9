package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"time"
)

const requestEvery = 4 * time.Millisecond

// runClient loads a server from another process. In this one, the client would
// wait for the background job too, and that would count against the server.
func runClient(ctx context.Context, url string, duration time.Duration) (latencies []time.Duration, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	client := exec.CommandContext(ctx, self, "--load", url, "--for", duration.String())
	client.Stderr = os.Stderr
	printed, err := client.Output()
	if err != nil {
		return nil, fmt.Errorf("the client: %w", err)
	}
	err = json.Unmarshal(printed, &latencies)
	return latencies, err
}

// load sends requests at a steady rate, however slow the answers, and prints their latencies.
func load(ctx context.Context, out io.Writer, url string, duration time.Duration) error {
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 100}}
	latencies := make([]time.Duration, duration/requestEvery)
	errs := make([]error, len(latencies))
	var requests sync.WaitGroup
	began := time.Now()
	for i := 0; i < len(latencies) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * requestEvery)))
		requests.Go(func() {
			sent := time.Now()
			errs[i] = get(client, url+"/?item=tea")
			latencies[i] = time.Since(sent)
		})
	}
	requests.Wait()
	if err := cmp.Or(ctx.Err(), cmp.Or(errs...)); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(latencies)
}

func get(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %q", response.Status, body)
	}
	return cmp.Or(err, response.Body.Close())
}
