package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/examples/traffic/internal/report"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/daemon"
)

// An exitStatus ends the program when package daemon has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// runFlows returns when the input has ended, or ctx has, and the flows have
// drained. runtime.Run would do that too. Package daemon adds the dashboard,
// exporters and the cluster's flags.
func (c *command) runFlows(ctx context.Context, policy policies.Policy, m *monitor, in feeds) (report.Run, error) {
	ctx, others := c.localNodes(ctx, policy)
	defer others.stop()

	type start struct {
		node *runtime.Node
		at   time.Time
	}
	started := make(chan start, 1)
	setup := func(ctx context.Context, node *runtime.Node) error {
		defer func() { started <- start{node, time.Now()} }()
		if err := others.start(node); err != nil {
			return err
		}
		return daemon.Deploy(ctx, node, m.flows(in, c.data)...)
	}
	options := []runtime.Option{runtime.WithLogger(c.nodeLog())}
	if in.drivers != nil {
		options = append(options, routeOptions(c.input.speedup)...)
	}
	status := daemon.Run(ctx, c.daemonArgs(policy), setup,
		daemon.UntilDone(),
		daemon.WithNodeOptions(options...),
		daemon.WithAdminOptions(admin.WithPicture("Road speeds", func(w io.Writer) error { return c.drawSoFar(w, m, in) })),
		daemon.WithOutput(c.exports(), c.stderr),
	)

	run := report.Run{Policy: policy.Name()}
	select {
	case s := <-started:
		run.Start, run.Report = s.at, s.node.Report()
	default: // the node did not start
	}
	if err := context.Cause(ctx); err != nil {
		return run, err
	}
	for _, f := range run.Report.Flows {
		if len(f.Losses) > 0 {
			return run, fmt.Errorf("the results are incomplete: flow %q: %s", f.Name, strings.Join(f.Losses, "; "))
		}
	}
	if status != 0 {
		return run, exitStatus(status)
	}
	return run, nil
}

// daemonArgs passes flags on to package daemon. A program that runs only once
// would give it os.Args, as examples/daemon does.
func (c *command) daemonArgs(policy policies.Policy) []string {
	o := c.options
	args := []string{"--policy=" + policy.Name(), "--workers=" + strconv.Itoa(o.Workers), "--admin=" + cmp.Or(o.Admin, "off")}
	if o.Etcd != nil {
		args = append(args, "--etcd="+strings.Join(o.Etcd, ","), "--checkpoints="+o.Checkpoints)
	} else if o.DataDir != "" {
		args = append(args, "--data-dir="+o.DataDir)
	}
	// The log has the addresses of the dashboard and the node. Without those, it is only noise.
	if o.Child {
		args = append(args, "--log-level=error") // or it would warn that its parent has left
	} else if o.Admin == "" && !o.onMachines() {
		args = append(args, "--log-level=warn")
	}
	return append(args, o.clusterArgs()...)
}

// nodeLog keeps burst decisions, which the result lists, out of the log. On
// several machines it lets through what a node has to say of the others.
func (c *command) nodeLog() *slog.Logger {
	level := slog.LevelError
	if c.options.onMachines() {
		level = slog.LevelWarn
	}
	return slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: level}))
}
