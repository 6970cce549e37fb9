// Fraud scores payments from NATS JetStream. It joins each to its account's
// recent logins, groups them into sessions, and publishes a verdict on each
// session. What it cannot read goes to a dead-letter subject.
//
// The flow is durable, so the program can be killed at any moment: the next run
// does what is left, and each payment is in exactly one verdict.
//
//	go run . [--nats URL | --dir DIR] [--state DIR] [--demo N] [--follow | --keep-open] [--verbose]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type options struct {
	url, dir, state           string
	demo                      int
	follow, keepOpen, verbose bool
}

func main() {
	var o options
	flag.StringVar(&o.url, "nats", "", "the `URL` of a NATS server with JetStream (default: an embedded one)")
	flag.StringVar(&o.dir, "dir", "", "the `directory` in which the embedded server keeps its streams (default: a temporary one)")
	flag.StringVar(&o.state, "state", "", "the `directory` for checkpoints (default: beside the embedded server's streams, or else fraud-state)")
	flag.IntVar(&o.demo, "demo", 2000, "how many made-up payments to publish first, if there have never been any")
	flag.BoolVar(&o.follow, "follow", false, "wait for more messages, until interrupted")
	flag.BoolVar(&o.keepOpen, "keep-open", false, "leave the last sessions open at the end, for a later run with more messages")
	flag.BoolVar(&o.verbose, "verbose", false, "print every verdict, not only the suspicious")
	if flag.Parse(); flag.NArg() > 0 || o.demo < 0 || (o.url != "" && o.dir != "") {
		fmt.Fprintln(os.Stderr, "usage: fraud [--nats URL | --dir DIR] [--state DIR] [--demo N] [--follow | --keep-open] [--verbose]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "fraud:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, o options) error {
	b, err := connect(ctx, o.url, o.dir)
	if err != nil {
		return err
	}
	defer b.close()
	if err := publishDemo(ctx, b, o.demo); err != nil {
		return fmt.Errorf("publishing the demo: %w", err)
	}
	if o.follow {
		fmt.Fprintf(os.Stderr, "waiting for %s and %s at %s\n", payments, logins, b.conn.ConnectedUrlRedacted())
	}

	detector := detect(b.url, o, func(v Verdict) {
		if v.Score >= suspicious || o.verbose {
			fmt.Fprintln(out, v)
		}
	})
	report, err := runtime.Run(ctx, []*flow.Flow{detector}, runtime.WithDataDir(cmp.Or(o.state, b.stateDir, "fraud-state")))
	for _, f := range report.Flows {
		fmt.Fprintf(out, "\n%v\n", f)
	}
	if errors.Is(err, ctx.Err()) && len(report.Flows) > 0 && report.Flows[0].Err == "" {
		return nil // it was interrupted, and has drained
	}
	return err
}
