package main

import (
	"context"

	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
)

func init() {
	register("serve", "Run a node, with a live dashboard, until it is stopped.", &serveCommand{}, `cmd:""`, `passthrough:""`)
}

// serveCommand leaves its flags, and its help, to package daemon.
type serveCommand struct {
	Args []string `arg:"" optional:"" name:"file"`

	file string
	live scenario.Live
}

func (c *serveCommand) Run(ctx context.Context, con *console) error {
	return exitStatus(daemon.Run(ctx, append([]string{"serve"}, c.Args...), c.setup,
		daemon.WithArgument("FILE", "A scenario to run without end: a file, or the name of a built-in one. Give every node of a cluster the same.", &c.file),
		daemon.WithNodeOptionsFunc(c.load),
		daemon.WithOutput(con.out, con.log),
	))
}

func (c *serveCommand) load() ([]runtime.Option, error) {
	if c.file == "" {
		return nil, nil
	}
	s, err := scenario.Load(c.file)
	if err != nil {
		return nil, err
	}
	s.Messages, s.For = 0, 0
	c.live = scenario.Live{Model: s.Model, Nodes: s.Nodes, Seed: 1}
	return append(c.live.Options(), runtime.WithBurstControl(s.Burst)), nil
}

func (c *serveCommand) setup(ctx context.Context, node *runtime.Node) error {
	if node.Addr() == "" { // alone, the node stands for all that the scenario names
		c.live.Nodes = nil
	}
	return daemon.Deploy(ctx, node, c.live.Flows()...)
}
