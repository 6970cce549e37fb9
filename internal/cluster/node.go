package cluster

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/google/uuid"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
)

// A Node is one process's place in a cluster.
type Node struct {
	config      Config
	engine      *actors.Engine
	clock       message.Clock
	logger      *slog.Logger
	network     Network
	session     *election.Session // nil unless owners are elected
	self        *peer
	coordinator *actor.PID
	watchers    sync.WaitGroup     // one for each running part
	posted      func(topic string) // tells the engine of another node's post

	// wire guards sessions, senders and receivers. Nothing under it blocks, or
	// calls the engine or a ticket.
	wire  sync.Mutex
	peers map[uuid.UUID]*peer // changed under both wire and state
	// delivering is held for reading until a change's outcomes have reached
	// their tickets, so that a snapshot can wait for them.
	delivering sync.RWMutex

	state       sync.Mutex
	changed     chan struct{} // closed and replaced after each step of the coordinator
	pace        pace
	former      map[uuid.UUID]parting // of the peers that were lately forgotten
	registered  map[string]*graph.Graph
	jobs        []*Job // those that this node owns
	successions map[string]*Succession
	guests      map[uint64]*guest
	lastRuns    map[string]chan struct{} // by durable flow; closed when this node's share of that has ended
	gone        []Gone
	farServers  map[string][]stats.Server // of the nodes that have run parts of its jobs
	meter       meter
	queries     queries
	closed      bool
}

// Start joins an engine to a cluster. The config must be resolved.
func Start(ctx context.Context, config Config, engine *actors.Engine, open Opener) (*Node, error) {
	n := &Node{
		config: config, engine: engine, clock: engine.Clock(), logger: engine.Logger(),
		peers: map[uuid.UUID]*peer{}, changed: make(chan struct{}), former: map[uuid.UUID]parting{},
		registered: map[string]*graph.Graph{}, guests: map[uint64]*guest{}, farServers: map[string][]stats.Server{},
		successions: map[string]*Succession{}, lastRuns: map[string]chan struct{}{},
	}
	if err := n.listen(ctx, open); err != nil {
		return nil, err
	}
	if config.Registry == nil {
		return n, nil
	}
	session, err := election.Start(ctx, config.Registry(), election.Config{
		Self: n.network.Self(), FailAfter: config.FailAfter, Logger: n.logger, OnChange: func() { n.later(n.review) },
	})
	if err != nil {
		n.stop()
		return nil, err
	}
	n.now(func() {
		n.session = session
		n.review()
	})
	return n, nil
}

func (n *Node) listen(ctx context.Context, open Opener) (err error) {
	n.state.Lock()
	defer n.state.Unlock()
	n.coordinator = n.engine.Spawn("cluster", coordinator{n})
	n.network, err = open(ctx, n.config, Listener{Receive: n.receive, Changed: func() { n.later(n.review) }, Logger: n.logger})
	if err != nil {
		n.closed = true
		return err
	}
	n.addPeer(n.network.Self())
	n.self.up = true
	n.posted = n.engine.Join(n)
	n.measureLoad()
	n.pace.timer = time.AfterFunc(tickInterval, func() { n.engine.Root().Send(n.coordinator, tickDue{}) })
	n.logger.Info("listening for other nodes", "node", n.config.Node, "address", n.Addr())
	return nil
}

// Addr returns the address that other nodes join.
func (n *Node) Addr() string { return n.self.Addr.String() }

// The coordinator is the actor that takes a node's part in the cluster's
// decisions. Its messages are steps, which run with Node.state held.
type coordinator struct{ node *Node }

type step func()

func (c coordinator) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case step:
		c.node.now(m)
	case tickDue:
		c.node.apply(c.node.tick)
	}
}

func (n *Node) later(run step) { n.engine.Root().Send(n.coordinator, run) }

// now runs a step that is not a tick, and so is news to a resting node.
func (n *Node) now(run step) {
	n.apply(func() {
		n.rouse()
		run()
	})
}

// apply runs a step, and then brings every job into line with what it changed.
func (n *Node) apply(run step) {
	n.state.Lock()
	defer n.state.Unlock()
	if n.closed {
		return
	}
	run()
	if len(n.jobs) > 0 {
		w := n.world()
		for _, s := range n.successions {
			s.review(w)
		}
		for _, j := range slices.Clone(n.jobs) {
			j.reconcile(w)
		}
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// await waits until done, which is called with Node.state held, returns true.
func (n *Node) await(ctx context.Context, done func() bool) error {
	for {
		n.state.Lock()
		ok, closed, changed := done(), n.closed, n.changed
		n.state.Unlock()
		if ok {
			return nil
		}
		if closed {
			return inspect.ErrShutDown
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *Node) handle(from *peer, m stamped) {
	switch {
	case m.Status != nil:
		for _, j := range n.jobs {
			if m.Status.Flows[j.placement.Flow] != from.status.Flows[j.placement.Flow] {
				j.placement.Forgive(from.Incarnation)
			}
		}
		from.status = *m.Status
	case m.Post != nil:
		from.posts[m.Post.Topic] = m.Post.Data
		n.posted(m.Post.Topic)
	case m.Bye:
		n.retire(from, true)
	case m.Assignment != nil:
		n.follow(from, m)
	case m.Report != nil:
		if j := n.owned(m.Report.Job); j != nil {
			j.hear(from, m.Report, m.stamp)
		}
	case m.Query != nil:
		n.hearQuery(from, m.Query)
	case m.Edges != nil:
		if g := n.guests[m.Edges.Job]; g != nil {
			g.hear(m.Edges)
		}
	case m.Durable != nil && (m.Durable.News != nil || m.Durable.State != nil || m.Durable.Census != nil):
		if j := n.owned(m.Durable.Job); j != nil && j.coordination != nil {
			j.hearShare(from, m.Durable)
		}
	case m.Durable != nil:
		if g := n.guests[m.Durable.Job]; g != nil && g.owner == from && g.share != nil && g.share.running != nil {
			g.hearOwner(m.Durable)
		}
	}
}

func (n *Node) owned(id uint64) *Job {
	if i := slices.IndexFunc(n.jobs, func(j *Job) bool { return j.placement.Job == id }); i >= 0 {
		return n.jobs[i]
	}
	return nil
}

// Register lets other nodes run the stages of these flows here. They must
// have passed CheckGraph.
func (n *Node) Register(graphs ...*graph.Graph) error {
	added, fingerprints := map[string]*graph.Graph{}, map[string]string{}
	for _, g := range graphs {
		added[g.Name], fingerprints[g.Name] = g, plan.Fingerprint(g)
	}
	err := inspect.ErrShutDown
	n.now(func() {
		maps.Copy(n.registered, added)
		for name, earlier := range n.self.status.Flows {
			if added[name] == nil {
				fingerprints[name] = earlier
			}
		}
		n.self.status.Flows = fingerprints
		n.tellStatus()
		err = nil
	})
	return err
}

// CheckGraph returns what is wrong with a flow wherever it runs.
func CheckGraph(g *graph.Graph) error { return g.Check(func(string) bool { return true }) }
