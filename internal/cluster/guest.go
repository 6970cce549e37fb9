package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// A guest is a job that has parts on this node, which may also be its owner.
// It is under Node.state.
type guest struct {
	node       *Node
	owner      *peer
	assignment *placement.Assignment
	layout     *plan.Layout
	costs      stats.Costs
	parts      []*part
	callers    callers
	share      *share // nil unless the job is durable
	// heedsIdleness says that some stage has IdleAfter.
	heedsIdleness bool
}

// follow acts on an owner's assignment, and on its order to start a part.
func (n *Node) follow(owner *peer, m stamped) {
	g := n.guests[m.Assignment.Job]
	if g != nil && (g.owner != owner || len(m.Assignment.Places) != len(g.assignment.Places)) {
		return
	}
	if g != nil {
		g.assignment = m.Assignment
	}
	if m.Start != nil && m.Start.Part >= 0 && m.Start.Part < len(m.Assignment.Places) {
		n.answerStart(owner, m)
	}
	if g = n.guests[m.Assignment.Job]; g != nil {
		g.obey()
	}
}

func (n *Node) answerStart(owner *peer, m stamped) {
	if n.self.status.Leaving && owner != n.self {
		n.answer(owner, m.Assignment, m.Start.Part, placement.Declined, nil)
	} else if err := n.host(owner, m); err != nil {
		n.logger.Warn("refused a job", "flow", m.Assignment.Flow, "owner", owner.Name, "reason", err)
		n.answer(owner, m.Assignment, m.Start.Part, placement.Refused, err)
	} else if m.Assignment.Resume == nil {
		n.answer(owner, m.Assignment, m.Start.Part, placement.Started, nil)
	}
}

// answer reports on a part or, in a durable job, on all that this node has.
func (n *Node) answer(owner *peer, a *placement.Assignment, part int, event placement.Event, err error) {
	for i, at := range a.Places {
		if a.Resume == nil && i != part || at.Host != n.self.Incarnation {
			continue
		}
		r := &report{Job: a.Job, Report: placement.Report{Part: i, Generation: at.Generation, Event: event, Err: err}}
		if err != nil {
			r.Error = err.Error()
		}
		owner.send(control{Report: r})
	}
}

func (n *Node) host(owner *peer, m stamped) error {
	g := n.guests[m.Assignment.Job]
	if g == nil {
		l, err := n.layoutOf(owner, m.Assignment)
		if err != nil {
			return err
		}
		g = &guest{node: n, owner: owner, assignment: m.Assignment, layout: l, costs: stats.CostsOf(l.Graph), callers: callers{away: map[uint64]any{}}}
		g.heedsIdleness = slices.ContainsFunc(l.Graph.Stages, func(s *graph.Stage) bool { return s.IdleAfter > 0 })
		if m.Assignment.Resume != nil {
			return g.resume()
		}
		n.guests[m.Assignment.Job] = g
	}
	p, err := startPart(g, m.Start, m.stamp)
	if err == nil {
		g.parts = append(g.parts, p)
	}
	return err
}

func (n *Node) layoutOf(owner *peer, p *placement.Assignment) (*plan.Layout, error) {
	if j := n.owned(p.Job); j != nil && owner == n.self {
		return j.placement.Layout, nil
	}
	g := n.registered[p.Flow]
	if g == nil {
		return nil, errors.New("it has not registered the flow")
	}
	if own := n.self.status.Flows[p.Flow]; own != p.Fingerprint {
		return nil, fmt.Errorf("its graph of the flow is different (fingerprint %s, and the owner's is %s); "+
			"every node must register the same stages, edges and types", own, p.Fingerprint)
	}
	if len(p.Cut.Pins) == len(g.Stages) && len(p.Cut.Spread) == len(g.Stages) && len(p.Cut.Dealt) == len(g.Stages) {
		if l := plan.NewLayout(g, p.Cut); len(l.Parts) == len(p.Places) {
			return l, nil
		}
	}
	return nil, errors.New("it cuts the flow differently; every node must run the same version of actord")
}

// obey makes the node's parts match the assignment.
func (g *guest) obey() {
	if g.assignment.Over {
		g.end()
		return
	}
	if g.share != nil && g.assignment.Resume.Begun {
		wake.Nudge(g.share.begun)
	}
	g.connect()
	for _, p := range g.parts {
		if g.assignment.TakesCalls {
			p.job.WindDown()
		} else if g.assignment.Draining {
			p.job.Drain()
		}
		if at := g.assignment.Places[p.index]; at.Suspend && at.Generation == p.generation {
			p.suspend()
		}
	}
}

// end stops the job's parts here, and forgets it.
func (g *guest) end() {
	if s := g.node.successions[g.assignment.Flow]; s != nil && g.owner != g.node.self {
		s.keep(g)
	}
	if g.share != nil {
		defer g.share.stop()
	}
	for _, p := range g.parts {
		// The node may be gone before the part is done, so send its figures now,
		// while what the owner may yet send elsewhere still counts as waiting.
		if p.halt(); !p.over {
			p.reportProgress()
		}
		p.cancel()
	}
	delete(g.node.guests, g.assignment.Job)
}

func (g *guest) running() bool {
	return g.share != nil && g.parts == nil || slices.ContainsFunc(g.parts, func(p *part) bool { return !p.over })
}

// An attachment is the channel on which one end of a route is attached. It is changed
// under both Node.state and Node.wire.
type attachment struct {
	route   int
	peer    *peer // nil while detached
	channel link.Channel
}

// reattach points an attachment of p at the far end of its route, and reports whether that
// is a change. The sum of the two generations rises with every move of either.
func (g *guest) reattach(t *attachment, p *part, far placement.Place) bool {
	channel := link.Channel{Job: g.assignment.Job, Edge: uint32(t.route), Epoch: p.generation + far.Generation}
	peer := g.node.peers[far.Host]
	if peer == t.peer && (peer == nil || channel == t.channel) {
		return false
	}
	t.peer, t.channel = peer, channel
	return true
}

// connect attaches each end of a route to wherever the other end now is.
func (g *guest) connect() {
	g.node.withWire(func(ev *link.Events) {
		for _, p := range g.parts {
			if p.halted {
				continue
			}
			for _, in := range p.inlets {
				if far := g.assignment.Places[g.layout.Routes[in.route].From]; !in.paused {
					in.connect(g.reattach(&in.attachment, p, far), far.Gone, ev)
				}
			}
			for _, out := range p.outlets {
				for _, b := range out.branches {
					far := g.assignment.Places[g.layout.Routes[b.route].To]
					b.connect(g.reattach(&b.attachment, p, far), far.Gone, ev)
				}
			}
		}
	})
}
