//go:build unix

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	length, interval, killEvery time.Duration
	idle                        bool
	kills                       int
	profiles                    string
}

func main() {
	obeyIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit status: 1 for a breach, and 2 for a wrong command line.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	conduct := soak
	if o.idle {
		conduct = measureIdle
	} else if o.kills > 0 {
		conduct = killDurable
	}
	if err := conduct(ctx, o, stdout); err != nil {
		fmt.Fprintf(stdout, "FAIL\n%v\n", err)
		return 1
	}
	fmt.Fprintln(stdout, "PASS")
	return 0
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.DurationVar(&o.length, "for", time.Minute, "how long to run")
	flags.DurationVar(&o.interval, "every", 10*time.Second, "how often to check, and print a line")
	flags.DurationVar(&o.killEvery, "kill-every", 20*time.Second, "how often to kill a node")
	flags.BoolVar(&o.idle, "idle", false, "measure the CPU of idle nodes instead")
	flags.IntVar(&o.kills, "durable", 0, "instead, kill a durable flow `N` times, and check its output")
	flags.StringVar(&o.profiles, "profiles", "", "write each node's heap and goroutine profiles to this `directory` once a minute")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; give the time as --for 10m", flags.Arg(0))
	case min(o.length, o.interval, o.killEvery) <= 0:
		err = errors.New("--for, --every and --kill-every must be above zero")
	case o.kills < 0:
		err = errors.New("--durable takes a number of kills")
	case o.interval > span:
		err = fmt.Errorf("--every is %v; the limit is %v", o.interval, span)
	case o.profiles != "":
		err = os.MkdirAll(o.profiles, 0o750)
	}
	if err != nil {
		fmt.Fprintln(stderr, "soak:", err)
	}
	return o, err
}

// pause waits for d, and reports whether ctx lasted that long.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
