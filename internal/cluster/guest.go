package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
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
		answer := &report{Job: m.Assignment.Job}
		answer.Report = placement.Report{Part: m.Start.Part, Generation: m.Assignment.Places[m.Start.Part].Generation, Event: placement.Started}
		if n.self.status.Leaving && owner != n.self {
			answer.Event = placement.Declined
		} else if err := n.host(owner, m); err != nil {
			n.logger.Warn("refused a job", "flow", m.Assignment.Flow, "owner", owner.Name, "reason", err)
			answer.Event, answer.Error = placement.Refused, err.Error()
		}
		owner.send(control{Report: answer})
	}
	if g = n.guests[m.Assignment.Job]; g != nil {
		g.obey()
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
	if len(p.Cut.Pins) == len(g.Stages) && len(p.Cut.Spread) == len(g.Stages) {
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
	return slices.ContainsFunc(g.parts, func(p *part) bool { return !p.over })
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

// tick sends feedback and idleness, and the figures if they are due.
func (g *guest) tick(figuresDue bool) {
	news := map[*peer]*edgeNews{}
	newsFor := func(p *peer) *edgeNews {
		if news[p] == nil {
			news[p] = &edgeNews{Job: g.assignment.Job, Feedback: map[int][]path{}, Busy: map[int]bool{}}
		}
		return news[p]
	}
	for _, p := range g.parts {
		if p.over {
			continue
		}
		p.reportFailure()
		for _, in := range p.inlets {
			in.watchSilence()
			if paths := in.feedback(); paths != nil {
				newsFor(in.peer).Feedback[in.route] = paths
			}
		}
		for _, out := range p.outlets {
			busy := g.heedsIdleness && p.job.Busy(out.stage)
			for _, b := range out.branches {
				if g.heedsIdleness && b.peer != nil {
					newsFor(b.peer).Busy[b.route] = busy
				}
			}
		}
		if figuresDue && !g.owner.congested() {
			p.reportProgress()
		}
	}
	for p, edges := range news {
		if !p.congested() {
			p.send(control{Edges: edges})
		}
	}
}

func (g *guest) hear(news *edgeNews) {
	for _, p := range g.parts {
		for _, in := range p.inlets {
			if busy, ok := news.Busy[in.route]; busy {
				in.idleUntil = 0
			} else if ok {
				in.idleUntil = g.node.clock.Now() + 2*tickInterval
			}
		}
		for _, out := range p.outlets {
			for _, b := range out.branches {
				if paths, ok := news.Feedback[b.route]; ok {
					b.hear(paths, g.costs)
				}
			}
		}
	}
}

// prior returns the paths from a stage to its nearest sinks, before anything is measured.
func (g *guest) prior(from *graph.Stage) feedback.Report {
	const enough = 32
	var report feedback.Report
	add := func(s *graph.Stage) bool {
		if s.Kind == graph.Sink {
			report.Paths = append(report.Paths, feedback.AtSink(s.Name, s.Cost).Paths...)
		}
		return len(report.Paths) < enough
	}
	add(from)
	from.Below(add)
	return report.Through(feedback.Stage{Server: fmt.Sprintf("part %d/%s", g.layout.Homes[g.layout.Index[from]][0], from.Server)})
}
