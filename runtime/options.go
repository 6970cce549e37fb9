package runtime

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster"
	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/trouble"
	"github.com/actord/actord/policies"
)

const defaultDrainTimeout = 10 * time.Second

// Option configures a node. A bad one is an error from [Start] or [Run].
type Option struct {
	inspectedOption
	apply func(*config) error
}

type inspectedOption = inspect.Option

type config struct {
	engine       actors.Config
	drainTimeout time.Duration
	dataDir      string
	bucket       checkpoint.Bucket // nil unless checkpoints are shared
	network      cluster.Opener
	registry     election.Dial
	// extensions holds what options have added, by the name of their feature.
	extensions map[string]extension
}

func newConfig(opts []Option) (*config, error) {
	c := &config{
		engine: actors.Config{
			Policy:  policies.Lookahead(),
			Servers: map[string]int{graph.CPU: 0},
			Rates:   map[string]float64{},
			Logger:  trouble.DefaultLogger(),
		},
		drainTimeout: defaultDrainTimeout,
		network:      cluster.OpenSockets,
		extensions:   map[string]extension{telemetryExtension: newInstruments()},
	}
	var problems []error
	for _, opt := range opts {
		problems = append(problems, c.take(opt))
	}
	for _, server := range slices.Sorted(maps.Keys(c.engine.Rates)) {
		if c.engine.Servers[server] == 0 {
			problems = append(problems, fmt.Errorf("WithServerRate(%q): there is no such server; add WithServer", server))
		}
	}
	if c.registry != nil && c.extensions[clusterExtension] == nil {
		problems = append(problems, c.take(WithCluster(ClusterConfig{})))
	}
	return c, errors.Join(problems...)
}

func (c *config) take(opt Option) error {
	switch plugged := inspect.Plugged(opt).(type) {
	case error:
		return plugged
	case checkpoint.Bucket:
		c.bucket = plugged
	case cluster.Opener:
		c.network = plugged
	case election.Dial:
		c.registry = plugged
	default:
		if opt.apply == nil {
			return errors.New("a zero runtime.Option; make each with a With function")
		}
		return opt.apply(c)
	}
	return nil
}

// WithPolicy sets how each server picks its next queue. The default is policies.Lookahead.
func WithPolicy(policy policies.Policy) Option {
	return Option{apply: func(c *config) error {
		if policy == nil {
			return errors.New("WithPolicy: the policy is nil")
		}
		c.engine.Policy = policy
		return nil
	}}
}

// WithFeedback sets how much of the way downstream the policy takes into
// account. The default is feedback.Queueing.
func WithFeedback(mode feedback.Mode) Option {
	return Option{apply: func(c *config) error {
		if _, err := feedback.ParseMode(mode.String()); err != nil {
			return fmt.Errorf("WithFeedback: %w", err)
		}
		c.engine.Feedback = mode
		return nil
	}}
}

// WithWorkers sets how many functions the CPU server, named "cpu", runs at
// once, spares aside. The limit is 4,096. By default it is GOMAXPROCS, and follows
// that when Go or the program changes it.
func WithWorkers(n int) Option { return withServer(fmt.Sprintf("WithWorkers(%d)", n), graph.CPU, n) }

// WithServer adds a server, for stages to name with flow.Server. It stands for
// something scarce, such as a pool of connections, and never runs more functions
// at once than its workers, of which it may have up to 4,096. A call keeps its
// worker while it waits in emit, and lends it only by calling flow.Yield.
func WithServer(name string, workers int) Option {
	return withServer(fmt.Sprintf("WithServer(%q, %d)", name, workers), name, workers)
}

// WithServerRate limits a server made by [WithServer] to starting 1 + perSecond · d calls in any time d, retries
// included. Each turn goes to the message that is most urgent when it comes, which a limiter inside a function cannot do.
// The rate may be from one an hour to a million a second. It is this node's alone.
func WithServerRate(server string, perSecond float64) Option {
	return Option{apply: func(c *config) error {
		switch {
		case server == graph.CPU:
			return fmt.Errorf("WithServerRate(%q): the CPU cannot have a rate; give the stage a server of its own", server)
		case !(perSecond >= 1.0/3600 && perSecond <= 1e6):
			return fmt.Errorf("WithServerRate(%q, %v): a rate is from one an hour to a million a second", server, perSecond)
		}
		c.engine.Rates[server] = perSecond
		return nil
	}}
}

func withServer(option, name string, workers int) Option {
	return Option{apply: func(c *config) error {
		if name == "" {
			return fmt.Errorf("%s: a server needs a name", option)
		}
		if workers < 1 || workers > graph.MaxParallel {
			return fmt.Errorf("%s: a server has 1 to %d workers", option, graph.MaxParallel)
		}
		c.engine.Servers[name] = workers
		return nil
	}}
}

// WithLogger has the node log failed jobs, troubles, skipped messages and its decisions.
// By default, or with nil, warnings and errors go to [slog.Default], and the rest is not logged.
func WithLogger(logger *slog.Logger) Option {
	return Option{apply: func(c *config) error {
		if logger != nil {
			c.engine.Logger = logger
		}
		return nil
	}}
}

// WithDrainTimeout sets how long [Run] lets messages finish once its context
// has ended. The default is 10 seconds.
func WithDrainTimeout(d time.Duration) Option {
	return Option{apply: func(c *config) error {
		if d < 0 {
			return fmt.Errorf("WithDrainTimeout(%v): it may not be negative", d)
		}
		c.drainTimeout = d
		return nil
	}}
}
