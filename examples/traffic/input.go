package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/examples/traffic/internal/freeway"
	"github.com/actord/actord/examples/traffic/internal/gps"
)

// generatedRun is how long the generated day takes under one policy.
const generatedRun = 8 * time.Second

const stdinName = "standard input"

// input is the fixes to run on: a recording, or else a live stream.
type input struct {
	name      string
	generated bool
	recording gps.Recording
	speedup   float64
	stream    *gps.Stream
}

func (o *options) checkColumns() error {
	for role, heading := range o.Column {
		if i := slices.Index(gps.Roles, role); i < 0 || heading == "" || heading == "none" && i < 3 {
			return fmt.Errorf("--column %q must be ROLE=HEADING, where ROLE is one of %s", role+"="+heading, strings.Join(gps.Roles, ", "))
		}
	}
	return nil
}

// findPolling makes an input that is a URL live.
func (o *options) findPolling() error {
	if input := valueOr(o.Input, ""); !strings.HasPrefix(input, "http://") && !strings.HasPrefix(input, "https://") {
		if o.Poll != 0 || o.Header != nil {
			return errors.New("--poll and --header need an --input that is a URL")
		}
		return nil
	}
	address, err := url.Parse(*o.Input)
	if err != nil || address.Host == "" {
		return errors.New("--input is not a URL such as https://example.org/vehicle-positions.pb")
	}
	o.Live, o.polling = true, &gps.Polling{URL: address, Header: http.Header{}, Every: cmp.Or(o.Poll, 15*time.Second)}
	if o.polling.Every < 100*time.Millisecond {
		return errors.New("--poll must be at least 100ms")
	}
	for name, value := range o.Header {
		o.polling.Header.Set(name, value)
	}
	return nil
}

func openInput(ctx context.Context, o options, stdin io.Reader, note func(string)) (input, error) {
	reading := gps.Options{Unit: o.SpeedUnit, DateOrder: o.DateOrder, Columns: o.Column, Note: note}
	switch {
	case o.polling != nil:
		return input{name: o.polling.Name(), stream: o.polling.Stream(ctx, reading)}, nil
	case o.Live:
		return input{name: stdinName, stream: gps.NewStream(stdin, stdinName, reading)}, nil
	case o.generated():
		return input{
			name: "Generated freeway, after Interstate 880", generated: true,
			recording: gps.Recording{Fixes: freeway.Generate(valueOr(o.Seed, 1), 1)},
			speedup:   valueOr(o.Speedup, float64(freeway.Length/generatedRun)),
		}, nil
	}
	in := input{name: stdinName, speedup: valueOr(o.Speedup, 0)}
	loaded := make(chan error, 1)
	go func() { // a read cannot be cancelled, but Ctrl-C need not wait for it
		var err error
		if *o.Input == "-" {
			in.recording, err = gps.Read(stdin, in.name, reading)
		} else {
			in.name = filepath.Base(*o.Input)
			in.recording, err = gps.Load(*o.Input, reading)
		}
		loaded <- err
	}()
	select {
	case err := <-loaded:
		return in, err
	case <-ctx.Done():
		return input{}, errInterrupted
	}
}

// feeds starts the input for one run. Once that has ended, failure says whether reading cut it short.
func (in input) feeds(ctx context.Context, data dataDir, since time.Time) (f feeds, failure func() error) {
	if in.stream != nil {
		return live(ctx, in.stream)
	}
	fixes := replay(in.recording.Fixes, in.speedup, since)
	f = newFeeds(fixes, fixes, fixes)
	if in.generated && in.speedup > 0 && data.path == "" {
		f.drivers = replay(firstFixes(in.recording.Fixes), in.speedup, since)
	}
	return f, func() error { return nil }
}

// duration returns how long a paced replay takes, and 0 for any other input.
func (in input) duration(since time.Time) time.Duration {
	if fixes := in.recording.Fixes; in.speedup > 0 {
		return scaled(min(fixes[len(fixes)-1].Time.Sub(fixes[0].Time), fixes[len(fixes)-1].Time.Sub(since)), in.speedup)
	}
	return 0
}

func valueOr[T any](flag *T, unset T) T {
	if flag == nil {
		return unset
	}
	return *flag
}
