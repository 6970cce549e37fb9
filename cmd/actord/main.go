package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// commands holds what each command's file has registered.
var commands []kong.Option

// register adds a command: a pointer to a struct of flags, whose Run method
// may take a context.Context and a *console.
func register[Command any](name, help string, command *Command, tags ...string) {
	commands = append(commands, kong.DynamicCommand(name, help, "", command, tags...))
}

// A usageError is a mistake on the command line that parsing could not see.
type usageError struct{ error }

// An exitStatus ends a command that has already explained itself.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() { os.Exit(execute(os.Args[1:], &console{out: os.Stdout, log: os.Stderr})) }

func execute(args []string, con *console) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	var root struct {
		Version kong.VersionFlag `help:"Print the version."`
	}
	parser := kong.Must(&root, append([]kong.Option{
		kong.Name("actord"),
		kong.Description("Stream processing that spends CPU where lateness costs most."),
		kong.Writers(con.out, con.log),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.Vars{"version": version()},
		kong.Bind(con),
		kong.BindTo(ctx, (*context.Context)(nil)),
	}, commands...)...)

	command, err := parser.Parse(args)
	if wrong, ok := errors.AsType[*kong.ParseError](err); ok && len(args) == 0 {
		parser.Stdout = con.log
		_ = wrong.Context.PrintUsage(false) // there is nowhere left to report a failure
		return exitUsage
	} else if ok {
		return con.usage(wrong.Context, err)
	} else if err == nil {
		err = command.Run()
	}

	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, ok := errors.AsType[usageError](err); ok {
		return con.usage(command, err)
	}
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	con.notef("%v", err)
	return exitFailure
}

func (c *console) usage(parsed *kong.Context, err error) int {
	name := "actord"
	if command := parsed.Selected(); command != nil {
		name += " " + command.Path()
	}
	c.notef("%v\nRun \"%s --help\" for usage.", err, name)
	return exitUsage
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return "actord " + info.Main.Version
	}
	return "actord (devel)"
}
