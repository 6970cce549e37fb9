package daemon

import (
	"flag"
	"io"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
)

// Option configures [Run].
type Option struct{ apply func(*command) }

// WithFlags adds flags of your own to serve. Like the built-in ones, each may
// also be set by an environment variable or in the config file. They have their
// values by the time that setup is called.
func WithFlags(flags *flag.FlagSet) Option {
	return Option{func(c *command) {
		if flags != nil {
			c.userFlags = append(c.userFlags, flags)
		}
	}}
}

// WithArgument lets serve take one optional argument, such as a file, and stores it in value.
func WithArgument(name, help string, value *string) Option {
	return Option{func(c *command) { c.argument = argument{name, help, value} }}
}

// WithNodeOptions gives the node options. A flag that the user sets, such as
// --policy, overrides its option.
func WithNodeOptions(opts ...runtime.Option) Option {
	return WithNodeOptionsFunc(func() ([]runtime.Option, error) { return opts, nil })
}

// WithNodeOptionsFunc is [WithNodeOptions] for options that depend on your own
// flags: it calls options once they have been read. An error ends the command.
func WithNodeOptionsFunc(options func() ([]runtime.Option, error)) Option {
	return Option{func(c *command) { c.nodeOptions = append(c.nodeOptions, options) }}
}

// WithAdminOptions configures the handler that --admin serves.
func WithAdminOptions(opts ...admin.Option) Option {
	return Option{func(c *command) { c.adminOptions = append(c.adminOptions, opts...) }}
}

// WithOutput replaces standard output, which takes results and help, and
// standard error, which takes logs.
func WithOutput(stdout, stderr io.Writer) Option {
	return Option{func(c *command) { c.stdout, c.stderr = stdout, stderr }}
}

// UntilDone is for finite input. The command ends once setup has returned and
// every job that this node owns has ended. A failed job is not restarted, and
// makes the status 1.
//
// Burst control is off unless it is asked for: input that comes as fast as it is
// taken is always late, and a sheddable flow would drop nearly all of it.
func UntilDone() Option {
	return Option{func(c *command) { c.untilDone = true }}
}
