package daemon

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"time"
)

func (c *command) capture(ctx context.Context, args []string) error {
	var node client
	length, f := 10*time.Second, new(flag.FlagSet)
	define(f, &length, "for", parseCaptureLength, "How long to measure, as a `time` from 100ms to 1h. Take in any cycle of the load. Default: 10s.")
	if err := node.parse(c, "capture", "Measure a running node's flows, and print them as a scenario.", f, args); err != nil {
		return err
	}
	text, err := node.get(ctx, "/api/capture?for="+url.QueryEscape(length.String()), length)
	if err != nil {
		return err
	} else if !bytes.Contains(text, []byte("\nflows:\n")) {
		return fmt.Errorf("%s is not an admin port: its answer is not a scenario", node.shown())
	}
	_, err = io.WriteString(c.stdout, printable(string(text)))
	return err
}

func parseCaptureLength(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length < 100*time.Millisecond || length > time.Hour {
		return 0, errors.New("want a time from 100ms to 1h")
	}
	return length, nil
}
