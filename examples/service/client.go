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

// unanswered is the latency of a request that was refused, or given up on.
const unanswered = time.Duration(-1)

// A load is requests at a steady rate, however slow the answers.
type load struct {
	URLs       []string // in turn
	Every, For time.Duration
	Patience   time.Duration // if 0, every request must be answered
}

// fromAnotherProcess runs the load. In this one, the client would
// wait for the background job too, and that would count against the server.
func (l load) fromAnotherProcess(ctx context.Context) (latencies []time.Duration, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	described, _ := json.Marshal(l) // plain data cannot fail
	client := exec.CommandContext(ctx, self, "--client", string(described))
	client.Stderr = os.Stderr
	printed, err := client.Output()
	if err != nil {
		return nil, fmt.Errorf("the client: %w", err)
	}
	err = json.Unmarshal(printed, &latencies)
	return latencies, err
}

// beClient runs a load, and prints its latencies.
func beClient(ctx context.Context, out io.Writer, described string) error {
	var l load
	if err := json.Unmarshal([]byte(described), &l); err != nil || l.Every <= 0 || l.For < 0 || len(l.URLs) == 0 {
		return fmt.Errorf("%q is not a load", described)
	}
	return l.run(ctx, out)
}

func (l load) run(ctx context.Context, out io.Writer) error {
	client := &http.Client{Timeout: cmp.Or(l.Patience, time.Minute), Transport: &http.Transport{MaxIdleConnsPerHost: 200}}
	latencies := make([]time.Duration, l.For/l.Every)
	errs := make([]error, len(latencies))
	var requests sync.WaitGroup
	began := time.Now()
	for i := 0; i < len(latencies) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * l.Every)))
		requests.Go(func() {
			sent := time.Now()
			errs[i] = get(client, l.URLs[i%len(l.URLs)])
			if latencies[i] = time.Since(sent); errs[i] != nil && l.Patience > 0 {
				latencies[i], errs[i] = unanswered, nil
			}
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
