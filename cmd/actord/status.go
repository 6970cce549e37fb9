package main

import (
	"context"

	"github.com/actord/actord/runtime/daemon"
)

func init() {
	register("status", "Show a running node's flows, servers and burst decisions.", &clientCommand{verb: "status"}, `cmd:""`, `passthrough:""`)
	register("capture", "Measure a running node's flows, and print them as a scenario.", &clientCommand{verb: "capture"}, `cmd:""`, `passthrough:""`)
}

// A clientCommand leaves its flags, and its help, to package daemon.
type clientCommand struct {
	Args []string `arg:"" optional:"" name:"flags"`
	verb string
}

func (c *clientCommand) Run(ctx context.Context, con *console) error {
	return exitStatus(daemon.Run(ctx, append([]string{c.verb}, c.Args...), nil, daemon.WithOutput(con.out, con.log)))
}
