package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/runtime/flow"
)

// ClusterConfig says how a node takes part in a cluster.
type ClusterConfig struct {
	// Node is the name by which flow.On knows this node: up to 128 letters,
	// digits, dots, hyphens and underscores. The default is the host's name.
	Node string
	// Listen is the host:port, TCP and UDP, on which other nodes reach this one.
	// The default is a free port on loopback. Any address off loopback needs
	// CertDir or Insecure.
	Listen string
	// Advertise is the host:port that other nodes dial, where that is not
	// Listen. Port 0 means Listen's.
	Advertise string
	// Join holds the addresses of any other members. They are tried for as long
	// as the node runs, so nodes may start in any order.
	Join []string
	// CertDir is a directory that `actord certs` wrote. With it, links use mutual
	// TLS, and gossip is encrypted.
	CertDir string
	// Insecure allows an address off loopback without CertDir. Whoever can reach
	// it can then join the cluster, and read and forge its messages.
	Insecure bool
	// FailAfter is the longest silence that costs nothing. A quarter as long
	// again, and the silent node is taken for dead. The default is 10 seconds,
	// and the range 100 ms to 24 hours.
	FailAfter time.Duration
}

// WithCluster makes the node a member of a cluster, so that its flows can use
// flow.On and flow.Spread, and it can run stages for other nodes.
//
// Starting such a node replaces gRPC's global logger, as Proto.Actor's remote
// does. Start it before anything else that uses gRPC.
func WithCluster(config ClusterConfig) Option {
	config.Join = slices.Clone(config.Join)
	return withCluster(cluster.Membership(config))
}

func withCluster(membership cluster.Membership) Option {
	return Option{apply: func(c *config) error {
		resolved, err := membership.Resolve()
		if err != nil {
			return fmt.Errorf("WithCluster: %w", err)
		}
		c.extensions[clusterExtension] = &clustering{config: resolved}
		return nil
	}}
}

const clusterExtension = "cluster"

type clustering struct {
	config cluster.Membership
	node   *cluster.Node
}

func (c *clustering) configure(engine *actors.Config) error {
	engine.Node = c.config.Node
	return nil
}

func (c *clustering) start(ctx context.Context, n *Node) (err error) {
	config := cluster.Config{Membership: c.config, Checkpoints: n.config.checkpoints(), Registry: n.config.registry}
	if c.node, err = cluster.Start(ctx, config, n.engine, n.config.network); err != nil {
		return fmt.Errorf("node %q: %w", c.config.Node, err)
	}
	n.cluster, n.check = c.node, c.node.Check
	n.launch = func(ctx context.Context, g *graph.Graph) (execution, error) {
		if c.node.Succeeds(g) {
			return c.node.DeploySuccession(ctx, g)
		}
		if plan.Local(g, c.config.Node) {
			return n.launchLocally(ctx, g)
		}
		return c.node.Deploy(ctx, g)
	}
	return nil
}

func (c *clustering) report(r *Report) {
	for _, hosted := range c.node.Hosted() {
		r.Flows = append(r.Flows, reportFlow(hosted))
	}
	for _, gone := range c.node.Gone() {
		r.Gone = append(r.Gone, GoneNode(gone))
	}
	for _, s := range c.node.FarServers() {
		r.Servers = append(r.Servers, reportServer(s))
	}
}

func (c *clustering) stop(ctx context.Context) error { return c.node.Close(ctx) }

// checkAlone is the check of a node that is in no cluster.
func (n *Node) checkAlone(g *graph.Graph) error {
	problems := []error{n.engine.Check(g)}
	if i := slices.IndexFunc(g.Stages, func(s *graph.Stage) bool { return len(s.Nodes) > 0 }); i >= 0 {
		problems = append(problems, fmt.Errorf("flow %q: stage %q is to run on %q, but this node is in no cluster; "+
			"add runtime.WithCluster, or remove flow.On", g.Name, g.Stages[i].Name, g.Stages[i].Nodes))
	}
	return errors.Join(problems...)
}

// Register lets the other nodes of the cluster run stages of these flows here.
// Go cannot send code, so each node builds the flow for itself, and refuses a
// job whose stages, edges or types differ from its own. A flow replaces an
// earlier one of its name, for jobs that come later.
//
// Outside a cluster it only checks the flows.
func (n *Node) Register(flows ...*flow.Flow) error {
	var graphs []*graph.Graph
	for _, f := range flows {
		g, err := graphOf(f)
		if err != nil {
			return err
		}
		if err := cluster.CheckGraph(g); err != nil {
			return err
		}
		if slices.ContainsFunc(graphs, func(other *graph.Graph) bool { return other.Name == g.Name }) {
			return fmt.Errorf("flow %q is named twice; give each flow a name of its own", g.Name)
		}
		graphs = append(graphs, g)
	}
	if n.cluster == nil {
		return nil
	}
	return n.cluster.Register(graphs...)
}
