package daemon

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/checkpoint/bucket"
	"github.com/actord/actord/internal/cluster/certs"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/etcd"
	"github.com/actord/actord/runtime/s3"
)

const defaultAdmin = "127.0.0.1:7780"

// settings are the values of serve's built-in flags.
type settings struct {
	admin        string
	drainTimeout time.Duration
	logLevel     slog.Level
	logFormat    string

	policy      policies.Policy
	workers     int
	burst       burst.Config
	dataDir     string
	checkpoints string

	cluster  runtime.ClusterConfig
	owner    bool
	minNodes int
	etcd     etcdSettings

	defaultBurst burst.Config

	given func(names ...string) bool // whether the user set any of these flags
}

func (c *command) readSettings(args []string) (*settings, error) {
	s := &settings{admin: defaultAdmin, drainTimeout: 10 * time.Second, logFormat: "text", minNodes: 1}
	if c.untilDone {
		s.defaultBurst.Mode = burst.Off
	}
	p := &parser{
		usage: c.name + " serve", argument: c.argument, help: c.stdout,
		about:  fmt.Sprintf("Run a node until SIGINT or SIGTERM. \"%s status\" shows one that is running.", c.name),
		groups: []group{{"Flags", c.userFlags}, {"Node", s.nodeFlags()}, {"Scheduling", s.schedulingFlags()}, {"Cluster", s.clusterFlags()}, {"etcd", s.etcd.flags()}},
	}
	if err := p.parse(args); err != nil {
		return nil, err
	}
	s.given = p.given
	if !s.given("owner") {
		s.owner = len(s.cluster.Join) == 0 || s.etcd.Endpoints != nil
	}
	if err := s.checkIdentity(); err != nil {
		return nil, usageError{err}
	}
	return s, s.check()
}

func (s *settings) nodeFlags() []*flag.FlagSet {
	f := new(flag.FlagSet)
	f.String(configFlag, "", "Read flags from this YAML `file`.")
	define(f, &s.admin, "admin", parseAdmin, "Serve the dashboard, metrics and health checks on this `address`, or \"off\". With no host, on loopback. Default: "+defaultAdmin+".")
	f.StringVar(&s.dataDir, "data-dir", "", "Keep checkpoints and the history of rates in this `directory`, across restarts.")
	define(f, &s.checkpoints, "checkpoints", parseCheckpoints, "Keep checkpoints in this `place` instead, which all nodes share: a directory, or s3://BUCKET/PREFIX.")
	define(f, &s.drainTimeout, "drain-timeout", parseDuration, "How much `time` messages get to finish after a signal. Default: 10s.")
	define(f, &s.logLevel, "log-level", parseLevel, "The least `level` to log: debug, info, warn or error. Default: info.")
	define(f, &s.logFormat, "log-format", oneOf("text", "json"), "The `format` of logs: text or json. Default: text.")
	return []*flag.FlagSet{f}
}

func (s *settings) schedulingFlags() []*flag.FlagSet {
	f := new(flag.FlagSet)
	define(f, &s.policy, "policy", policies.ByName, "The policy's `name`: "+strings.Join(policies.Names(), ", ")+". Default: lookahead.")
	define(f, &s.workers, "workers", between(1, graph.MaxParallel), "Run `N` functions at once on the CPU. Default: GOMAXPROCS.")
	define(f, &s.burst.Mode, "burst", parseMode, "The `mode` of burst control: predict, react or off. Default: "+s.defaultBurst.Mode.String()+".")
	define(f, &s.burst.Slot, "burst-slot", parseDuration, "The `time` between measurements of rates. Default: 1s.")
	define(f, &s.burst.Horizon, "burst-horizon", parseDuration, "How much `time` to look ahead. Default: 20 slots.")
	define(f, &s.burst.Period, "burst-period", parseDuration, "The `time` after which rates repeat. Default: found from their history.")
	return []*flag.FlagSet{f}
}

func (s *settings) clusterFlags() []*flag.FlagSet {
	f := new(flag.FlagSet)
	f.StringVar(&s.cluster.Node, "node", "", "This node's `name`. Default: the host's name.")
	f.StringVar(&s.cluster.Listen, "listen", "", "Listen for other nodes on this `address`, TCP and UDP. Default: a free port on loopback.")
	f.StringVar(&s.cluster.Advertise, "advertise", "", "The `address` that other nodes dial, if it is not --listen.")
	f.Func("join", "Join the cluster of the node at this `address`. Repeat it, or use commas, for several.", addressesTo(&s.cluster.Join))
	f.BoolVar(&s.owner, "owner", false, "Deploy the flows from this node or, with --etcd, offer to. Default: true, unless --join is given without --etcd.")
	define(f, &s.minNodes, "min-nodes", between(1, 1024), "Wait for `N` nodes, this one included, before deploying. Default: 1.")
	f.StringVar(&s.cluster.CertDir, "certs", "", "Use mutual TLS, with what \"actord certs\" wrote to this `directory`.")
	f.BoolVar(&s.cluster.Insecure, "insecure", false, "Allow --listen off loopback without --certs.")
	define(f, &s.cluster.FailAfter, "fail-after", parseFailAfter, "The longest `time` for which a node may be silent. Default: 10s.")
	return []*flag.FlagSet{f}
}

func (s *settings) clustered() bool {
	return s.given("node", "listen", "join") || s.etcd.Endpoints != nil
}

func (s *settings) check() error {
	if !s.clustered() && (s.minNodes > 1 || s.given("advertise", "certs") || !s.owner) {
		return usageError{errors.New("--min-nodes, --advertise, --certs and --owner=false are for a cluster; add --listen, --join or --node")}
	}
	if err := s.etcd.resolve(); err != nil {
		return usageError{err}
	}
	return nil
}

func parseCheckpoints(place string) (_ string, err error) {
	if bucket.IsURL(place) {
		_, err = bucket.Open(place)
	}
	return place, err
}

// nodeOptions returns the program's own options, after the defaults and before what the user asked for.
func (s *settings) nodeOptions(logger *slog.Logger, own []runtime.Option) []runtime.Option {
	opts := append([]runtime.Option{runtime.WithLogger(logger), runtime.WithBurstControl(s.defaultBurst)}, own...)
	if s.given("policy") {
		opts = append(opts, runtime.WithPolicy(s.policy))
	}
	if s.given("workers") {
		opts = append(opts, runtime.WithWorkers(s.workers))
	}
	opts = append(opts, runtime.WithBurstControl(s.amendBurstControl(inspect.BurstControl(opts))))
	if s.dataDir != "" {
		opts = append(opts, runtime.WithDataDir(s.dataDir))
	}
	if bucket.IsURL(s.checkpoints) {
		opts = append(opts, s3.WithCheckpoints(s.checkpoints))
	} else if s.checkpoints != "" {
		opts = append(opts, runtime.WithCheckpoints(s.checkpoints))
	}
	if s.etcd.Endpoints != nil {
		opts = append(opts, etcd.WithElections(s.etcd.Config))
	}
	if s.clustered() {
		opts = append(opts, runtime.WithCluster(s.cluster))
	}
	return opts
}

func (s *settings) amendBurstControl(c burst.Config) burst.Config {
	if s.given("burst") {
		c.Mode = s.burst.Mode
	}
	c.Slot, c.Horizon = cmp.Or(s.burst.Slot, c.Slot), cmp.Or(s.burst.Horizon, c.Horizon)
	if s.given("burst-period") { // 0 is a choice here
		c.Period = s.burst.Period
	}
	return c
}

func (s *settings) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func (s *settings) checkIdentity() error {
	for _, address := range []string{s.cluster.Listen, s.cluster.Advertise} {
		if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
			return fmt.Errorf("--listen and --advertise take host:port, which %q is not", address)
		}
	}
	if s.cluster.Node != "" {
		return certs.CheckName(s.cluster.Node)
	}
	return nil
}

func addressesTo(list *[]string) func(string) error {
	return func(text string) error {
		for addr := range strings.SplitSeq(text, ",") {
			if addr = strings.TrimSpace(addr); addr != "" {
				*list = append(*list, addr)
			}
		}
		return nil
	}
}
