package main

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/examples/traffic/internal/children"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
)

// join runs stages for another node until ctx ends, and returns the exit code.
func (c *command) join(ctx context.Context, stdin io.Reader) int {
	if c.options.Child {
		ctx = children.WhileParentLives(ctx, stdin)
	}
	setup := func(_ context.Context, node *runtime.Node) error {
		none := replay(nil, 0, time.Time{}) // only the owner runs the sources
		return node.Register(newMonitor().flows(feeds{alerts: none, speeds: none, archive: none, drivers: none}, dataDir{})...)
	}
	return daemon.Run(ctx, c.daemonArgs(c.options.policies[0]), setup, daemon.WithOutput(c.stdout, c.stderr))
}

// localNodes is the processes that --nodes adds to this one, for one run.
type localNodes struct {
	group *children.Group
	count int
	args  []string
}

// localNodes also returns a context that ends, saying why, if one of them dies.
func (c *command) localNodes(ctx context.Context, policy policies.Policy) (context.Context, localNodes) {
	ctx, group := children.NewGroup(ctx, c.exports(), c.stderr)
	return ctx, localNodes{group, c.options.Nodes, []string{"--child", "--policy", policy.Name(), "--workers", strconv.Itoa(c.options.Workers)}}
}

func (l localNodes) start(owner *runtime.Node) error {
	// What a dead node held is lost, so a drain would only wait to find it dead.
	l.group.OnDeath = func() {
		for _, job := range owner.Jobs() {
			job.Cancel()
		}
	}
	for i := 2; i <= l.count; i++ {
		if err := l.group.Start(nodeName(i), append([]string{"--node", nodeName(i), "--join", owner.Addr()}, l.args...)...); err != nil {
			return err
		}
	}
	return nil
}

func (l localNodes) stop() { l.group.Stop() }

func nodeName(number int) string { return "node-" + strconv.Itoa(number) }

// clusterArgs returns the cluster's flags for package daemon.
func (o options) clusterArgs() (args []string) {
	if o.Nodes > 1 {
		o.Node, o.MinNodes = nodeName(1), o.Nodes
	}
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
	add(o.FailAfter != 0, "--fail-after="+o.FailAfter.String())
	add(o.Insecure, "--insecure")
	add(o.Child, "--drain-timeout=2s")
	return args
}
