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
func WithCluster(config ClusterConfig) Option { return withCluster(config, cluster.OpenSockets) }

func withCluster(public ClusterConfig, open cluster.Opener) Option {
	public.Join = slices.Clone(public.Join)
	return Option{func(c *config) error {
		resolved, err := cluster.Config(public).Resolve()
		if err != nil {
			return fmt.Errorf("WithCluster: %w", err)
		}
		c.extensions["cluster"] = &clustering{config: resolved, open: open}
		return nil
	}}
}

type clustering struct {
	config cluster.Config
	open   cluster.Opener
	node   *cluster.Node
}

func (c *clustering) configure(engine *actors.Config) error {
	engine.Node = c.config.Node
	return nil
}

func (c *clustering) start(ctx context.Context, n *Node) (err error) {
	if c.node, err = cluster.Start(ctx, c.config, n.engine, c.open); err != nil {
		return fmt.Errorf("node %q: %w", c.config.Node, err)
	}
	n.cluster, n.check = c.node, c.node.Check
	n.launch = func(ctx context.Context, g *graph.Graph) (execution, error) {
		if cluster.Local(g, c.config.Node) {
			return n.launchLocally(ctx, g)
		}
		return c.node.Deploy(ctx, g)
	}
	return nil
}

func (c *clustering) report(r *Report) {
	for _, stats := range c.node.Hosted() {
		r.Flows = append(r.Flows, reportFlow(stats))
	}
	for _, far := range c.node.FarServers() {
		for _, s := range far.Stats {
			r.Servers = append(r.Servers, reportServer(s, far.Elapsed))
		}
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

// Addr returns the address by which other nodes join this one, or "" outside a cluster.
func (n *Node) Addr() string {
	if n.cluster == nil {
		return ""
	}
	return n.cluster.Addr()
}

// Member is a live node of a cluster. The figures of its link are as this node
// sees them, and zero for this node itself.
type Member struct {
	Name    string   `json:"name"`
	Addr    string   `json:"addr"`
	Self    bool     `json:"self,omitempty"`
	Flows   []string `json:"flows,omitempty"` // those that it has registered
	Leaving bool     `json:"leaving,omitempty"`
	Load    float64  `json:"load"` // how busy its CPU workers have lately been, from 0 to 1

	RoundTrip time.Duration `json:"round_trip_ns"`
	// Silence is the time since frames last passed both ways. On a healthy link
	// it stays under a second.
	Silence       time.Duration `json:"silence_ns"`
	BytesSent     int64         `json:"bytes_sent"`
	BytesReceived int64         `json:"bytes_received"`
	FramesResent  int64         `json:"frames_resent"`
}

// Members returns the live nodes of the cluster by name, this one among them.
// Outside a cluster there are none.
func (n *Node) Members() (members []Member) {
	if n.cluster == nil {
		return nil
	}
	for _, m := range n.cluster.Members() {
		members = append(members, Member{
			Name: m.Name, Addr: m.Addr, Self: m.Self, Flows: m.Flows, Leaving: m.Leaving, Load: m.Load,
			RoundTrip: m.Link.RoundTrip, Silence: m.Link.Silence,
			BytesSent: int64(m.Link.Sent), BytesReceived: int64(m.Link.Received), FramesResent: int64(m.Link.Resent),
		})
	}
	return members
}

// AwaitMembers waits until the cluster has count nodes: this one, and others
// that have registered all the named flows. Call it before deploying a flow
// that is to be spread over them.
func (n *Node) AwaitMembers(ctx context.Context, count int, flows ...string) error {
	if n.cluster != nil {
		return n.cluster.AwaitMembers(ctx, count, flows...)
	}
	if count > 1 {
		return fmt.Errorf("waiting for %d nodes, but this node is in no cluster; add runtime.WithCluster", count)
	}
	return nil
}
