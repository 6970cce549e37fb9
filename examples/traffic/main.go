package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/actord/actord/examples/traffic/internal/draw"
	"github.com/actord/actord/examples/traffic/internal/grid"
	"github.com/actord/actord/examples/traffic/internal/report"
	"github.com/actord/actord/policies"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	letLaterSignalsKill(ctx, stop)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Ctrl-C also ends a tee, which must not cost the files
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// letLaterSignalsKill stops catching signals a second after the first. Tools such
// as timeout send each twice, and the repeat must not cost the results.
func letLaterSignalsKill(signalled context.Context, stopCatching func()) {
	context.AfterFunc(signalled, func() { time.AfterFunc(time.Second, stopCatching) })
}

var errInterrupted = errors.New("interrupted before the end of the input")

// run is the command, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &command{stdout: stdout, stderr: stderr}
	var err error
	if c.options, err = parseOptions(args, stdout); errors.Is(err, errHelpShown) {
		return 0
	} else if err != nil {
		c.note(err.Error() + " (see --help)")
		return 2
	}
	if len(c.options.Join) > 0 {
		return c.join(ctx, stdin)
	}
	if err = c.checkOutputs(); err == nil {
		c.input, err = openInput(ctx, c.options, stdin, c.note)
	}
	if err == nil && c.options.DataDir != "" {
		c.data, err = openDataDir(c.options.DataDir, c.input.recording.Fixes)
	}
	if err == nil {
		err = c.execute(ctx)
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	} else if err != nil {
		c.note(err.Error())
		return 1
	}
	return 0
}

type command struct {
	options        options
	input          input
	data           dataDir
	stdout, stderr io.Writer // stderr is written from several goroutines
}

func (c *command) note(text string) { fmt.Fprintln(c.stderr, "traffic:", draw.Plain(text)) }

// execute runs the monitor under each policy. It writes what it has even
// after Ctrl-C or a failure.
func (c *command) execute(ctx context.Context) error {
	var result report.Result
	var err error
	for _, policy := range c.options.policies {
		if err = c.runOnce(ctx, policy, &result); err != nil {
			break
		}
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		if err = errInterrupted; c.options.Live {
			err = nil // this is how a live run ends
		}
	}
	if err != nil && result.Fixes == 0 {
		return err
	}
	if len(result.Map.Cells) == 0 && result.Fixes > 0 {
		c.note("the map is empty: no vehicle moves between two fixes at most 10 minutes apart")
	}
	if writeErr := c.write(result); writeErr != nil {
		return writeErr
	}
	return err
}

// runOnce adds one policy's run to the result. The map is the same under every
// policy, so it is taken from the first.
func (c *command) runOnce(ctx context.Context, policy policies.Policy, result *report.Result) error {
	m, err := c.data.results()
	if err != nil {
		return err
	}
	m.objective = c.options.Objective
	since := m.latest()
	if !since.IsZero() {
		c.note("going on from " + since.Format(time.DateTime))
	}
	if c.options.Live {
		m.onIncident = func(i grid.Incident) { c.note("incident: " + report.Describe(i)) }
	}
	if d := c.input.duration(since); d >= time.Second {
		c.note(fmt.Sprintf("replaying for %v under %s", d.Round(time.Second), policy.Name()))
	}
	in, readFailure := c.input.feeds(ctx, c.data, since)
	stopProgress := report.Progress(c.stderr, policy.Name(), len(c.input.recording.Fixes), in.taken)
	run, err := c.runFlows(ctx, policy, m, in)
	stopProgress()
	if c.data.path != "" { // since the monitor's own sinks see some values twice
		var readErr error
		m, readErr = c.data.results()
		if err = cmp.Or(err, readErr); err == nil { // though another node may have read them
			in.taken = func() int { return len(c.input.recording.Fixes) }
		}
	}

	if len(result.Runs) == 0 {
		*result = c.resultSoFar(m, in)
	}
	result.Runs = append(result.Runs, run)
	return cmp.Or(err, readFailure())
}
