package daemon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type command struct {
	name           string
	stdout, stderr io.Writer
	setup          func(context.Context, *runtime.Node) error
	userFlags      []*flag.FlagSet
	argument       argument
	nodeOptions    []func() ([]runtime.Option, error)
	adminOptions   []admin.Option
	untilDone      bool
}

// A usageError is a mistake in the flags, the environment or the config file.
type usageError struct{ error }

// errLogged ends a command that has already said what went wrong.
var errLogged = errors.New("see the log")

// Run runs the command in args, which leave out the program's name, and returns
// its exit status: 0, 1 on failure, or 2 on wrong usage. The commands are serve,
// which is the default, and status.
//
// Serve starts a node, and calls setup to deploy its flows; see [Deploy]. The
// node is ready once setup has returned, and an error from it ends the command.
// Setup's context lasts until the node begins to stop. A job that fails is
// deployed again after a pause, and the node is not ready meanwhile.
//
// SIGINT, SIGTERM or the end of ctx drains the node. A second signal stops it at once.
func Run(ctx context.Context, args []string, setup func(context.Context, *runtime.Node) error, opts ...Option) int {
	c := &command{name: strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"), stdout: os.Stdout, stderr: os.Stderr, setup: setup}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(c)
		}
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	if len(args) == 0 || args[0] != "status" && args[0] != "capture" {
		// Ctrl-C ends the readers of a pipeline too. Unless SIGPIPE is caught, the next line of log then ends us, undrained.
		brokenPipes := make(chan os.Signal, 1)
		signal.Notify(brokenPipes, syscall.SIGPIPE)
		defer signal.Stop(brokenPipes)
	}
	return c.run(ctx, args, signals)
}

func (c *command) run(ctx context.Context, args []string, signals <-chan os.Signal) int {
	stop, release := watchSignals(ctx, signals)
	defer release()

	typed, verb := c.name, "serve"
	if len(args) > 0 && (args[0] == "serve" || args[0] == "status" || args[0] == "capture") {
		typed, verb, args = c.name+" "+args[0], args[0], args[1:]
	}
	var err error
	switch verb {
	case "status":
		err = c.status(stop.drain, args)
	case "capture":
		err = c.capture(stop.drain, args)
	default:
		err = c.serve(stop, args)
	}

	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(c.stderr, "%s: %s\nRun \"%s --help\" for usage.\n", c.name, printable(err.Error()), typed)
		return exitUsage
	}
	if !errors.Is(err, errLogged) {
		fmt.Fprintf(c.stderr, "%s: %s\n", c.name, printable(err.Error()))
	}
	return exitFailure
}

// stopping holds two contexts: one that ends when it is time to drain, and one
// when it is time to give up.
type stopping struct{ drain, abort context.Context }

// echoWithin is how soon a repeat is taken for the same signal. Tools such as
// timeout send one to the process, and one to its group.
const echoWithin = 50 * time.Millisecond

// watchSignals counts signals, not the end of ctx, towards the second: the
// caller may be turning the first of them into that.
func watchSignals(ctx context.Context, signals <-chan os.Signal) (s stopping, release func()) {
	draining, drain := context.WithCancel(ctx)
	aborting, abort := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		var first time.Time
		for {
			select {
			case <-signals:
				if first.IsZero() {
					first = time.Now()
					drain()
				} else if time.Since(first) >= echoWithin {
					abort()
				}
			case <-aborting.Done():
				return
			}
		}
	}()
	return stopping{draining, aborting}, func() { drain(); abort() }
}
