package main

import (
	"context"

	"github.com/actord/actord/runtime/daemon"
)

func init() {
	register("status", "Show a running node's flows, servers and burst decisions.", &statusCommand{}, `cmd:""`, `passthrough:""`)
}

// statusCommand leaves its flags, and its help, to package daemon.
type statusCommand struct {
	Args []string `arg:"" optional:"" name:"flags"`
}

func (c *statusCommand) Run(ctx context.Context, con *console) error {
	return exitStatus(daemon.Run(ctx, append([]string{"status"}, c.Args...), nil, daemon.WithOutput(con.out, con.log)))
}
