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

	"github.com/actord/actord/burst"
	"github.com/actord/actord/examples/traffic/internal/children"
	"github.com/actord/actord/examples/traffic/internal/draw"
	"github.com/actord/actord/examples/traffic/internal/report"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/daemon"
)

// An exitStatus ends the program when package daemon has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// own runs the flows on a node that has their input. It returns when the input
// has ended, or ctx has, and the flows have drained.
func (c *command) own(ctx context.Context, policy policies.Policy, m *monitor, in feeds) (report.Run, error) {
	running, others := children.NewGroup(ctx, c.exports(), c.stderr)
	defer others.Stop()

	type start struct {
		node *runtime.Node
		at   time.Time
	}
	started := make(chan start, 1)
	setup := func(ctx context.Context, node *runtime.Node) error {
		defer func() { started <- start{node, time.Now()} }()
		for i := 2; i <= c.options.Nodes; i++ {
			if err := others.Start(nodeName(i), "--child", "--node", nodeName(i), "--join", node.Addr(),
				"--policy", policy.Name(), "--workers", strconv.Itoa(c.options.Workers)); err != nil {
				return err
			}
		}
		return daemon.Deploy(ctx, node, m.flows(in)...)
	}
	options := []runtime.Option{runtime.WithBurstControl(burst.Config{Mode: burst.Off})}
	if in.drivers != nil {
		options = routeOptions()
	}
	status := daemon.Run(running, c.daemonArgs(policy), setup,
		daemon.UntilDone(),
		daemon.WithNodeOptions(append(options, c.nodeLog())...),
		daemon.WithAdminOptions(admin.WithPicture("Road speeds", func(w io.Writer) error { return draw.SVG(w, c.soFar(m, in)) })),
		daemon.WithOutput(c.exports(), c.stderr),
	)

	run := report.Run{Policy: policy.Name()}
	select {
	case s := <-started:
		run.Start, run.Report = s.at, s.node.Report()
	default: // the node did not start
	}
	if err := context.Cause(running); err != nil {
		return run, err
	} else if status != 0 {
		return run, exitStatus(status)
	}
	for _, f := range run.Report.Flows {
		if len(f.Losses) > 0 {
			return run, fmt.Errorf("the results are incomplete: flow %q: %s", f.Name, strings.Join(f.Losses, "; "))
		}
	}
	return run, nil
}

func nodeName(number int) string { return fmt.Sprintf("node-%d", number) }

// join runs stages for another node until ctx ends, and returns the exit code.
func (c *command) join(ctx context.Context, stdin io.Reader) int {
	if c.options.Child {
		ctx = children.WhileParentLives(ctx, stdin)
	}
	// The sources are never run here. Saying that there are drivers registers
	// every flow that the owner might have.
	in := replay(nil, 0)
	in.drivers = in.alerts
	setup := func(_ context.Context, node *runtime.Node) error {
		return node.Register(newMonitor().flows(in)...)
	}
	return daemon.Run(ctx, c.daemonArgs(c.options.policies[0]), setup,
		daemon.WithNodeOptions(runtime.WithBurstControl(burst.Config{Mode: burst.Off})), daemon.WithOutput(c.stdout, c.stderr))
}

// daemonArgs passes flags on to package daemon. A program that runs only once
// would give it os.Args, as examples/daemon does.
func (c *command) daemonArgs(policy policies.Policy) []string {
	o := c.options
	if o.Nodes > 1 {
		o.Node, o.MinNodes = nodeName(1), o.Nodes
	}
	args := []string{"--policy=" + policy.Name(), "--workers=" + strconv.Itoa(o.Workers), "--admin=" + cmp.Or(o.Admin, "off")}
	add := func(wanted bool, arg string) {
		if wanted {
			args = append(args, arg)
		}
	}
	add(o.Node != "", "--node="+o.Node)
	add(o.Listen != "", "--listen="+o.Listen)
	add(o.Advertise != "", "--advertise="+o.Advertise)
	add(o.MinNodes != 0, "--min-nodes="+strconv.Itoa(o.MinNodes))
	add(len(o.Join) > 0, "--join="+strings.Join(o.Join, ","))
	add(o.Certs != "", "--certs="+o.Certs)
	add(o.Insecure, "--insecure")
	// The log has the addresses of the dashboard and the node. Without those, it is only noise.
	add(o.Child || o.Admin == "" && !c.options.onMachines(), "--log-level=warn")
	add(o.Child, "--drain-timeout=2s")
	return args
}

// nodeLog keeps burst decisions, which the result lists, out of the log. On
// several machines it lets through what a node has to say of the others.
func (c *command) nodeLog() runtime.Option {
	level := slog.LevelError
	if c.options.onMachines() {
		level = slog.LevelWarn
	}
	return runtime.WithLogger(slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: level})))
}

// exports returns where OpenTelemetry's console exporter writes, which must not spoil the JSON.
func (c *command) exports() io.Writer {
	if c.options.JSON {
		return c.stderr
	}
	return c.stdout
}

// soFar returns the picture for the dashboard.
func (c *command) soFar(m *monitor, in feeds) draw.Picture {
	const enoughForRoads = 20_000 // more would take CPU from the flows, every second
	r := report.Result{Name: c.input.name, Generated: c.input.generated, Fixes: in.taken()}
	r.Map, _ = m.state()
	if c.options.Live {
		r.Recorded = c.input.stream.Recent()
	} else {
		r.Recorded = c.input.recording.Fixes[:r.Fixes]
	}
	picture := r.Picture()
	picture.Fixes = r.Recorded[max(len(r.Recorded)-enoughForRoads, 0):]
	return picture
}
