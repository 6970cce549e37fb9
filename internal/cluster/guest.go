package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/graph"
)

// A guest is a job that has parts on this node, which may also be its owner.
// It is under Node.state.
type guest struct {
	node    *Node
	owner   *peer
	plan    *plan
	layout  *layout
	prior   []feedback.Report // from each stage down, before anything is measured
	parts   []*part
	callers callers
	// heedsIdleness says that some stage has IdleAfter.
	heedsIdleness bool
}

// follow acts on an owner's plan, and on its order to start a part.
func (n *Node) follow(owner *peer, m stamped) {
	g := n.guests[m.Plan.Job]
	if g != nil && (g.owner != owner || len(m.Plan.Places) != len(g.plan.Places)) {
		return
	}
	if g != nil {
		g.plan = m.Plan
	}
	if m.Start != nil && m.Start.Part >= 0 && m.Start.Part < len(m.Plan.Places) {
		answer := &report{Job: m.Plan.Job, Part: m.Start.Part, Generation: m.Plan.Places[m.Start.Part].Generation, Event: started}
		if n.self.status.Leaving && owner != n.self {
			answer.Event = declined
		} else if err := n.host(owner, m); err != nil {
			n.logger.Warn("refused a job", "flow", m.Plan.Flow, "owner", owner.Name, "reason", err)
			answer.Event, answer.Error = refused, err.Error()
		}
		owner.send(message{Report: answer})
	}
	if g = n.guests[m.Plan.Job]; g != nil {
		g.obey()
	}
}

func (n *Node) host(owner *peer, m stamped) error {
	g := n.guests[m.Plan.Job]
	if g == nil {
		l, err := n.layoutOf(owner, m.Plan)
		if err != nil {
			return err
		}
		g = &guest{node: n, owner: owner, plan: m.Plan, layout: l, prior: priorFeedback(l), callers: callers{away: map[uint64]any{}}}
		g.heedsIdleness = slices.ContainsFunc(l.graph.Stages, func(s *graph.Stage) bool { return s.IdleAfter > 0 })
		n.guests[m.Plan.Job] = g
	}
	p, err := startPart(g, m.Start, m.stamp)
	if err == nil {
		g.parts = append(g.parts, p)
	}
	return err
}

func (n *Node) layoutOf(owner *peer, p *plan) (*layout, error) {
	if j := n.owned(p.Job); j != nil && owner == n.self {
		return j.layout, nil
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
		if l := newLayout(g, p.Cut); len(l.parts) == len(p.Places) {
			return l, nil
		}
	}
	return nil, errors.New("it cuts the flow differently; every node must run the same version of actord")
}

// obey makes the node's parts match the plan.
func (g *guest) obey() {
	if g.plan.Over {
		g.end()
		return
	}
	g.connect()
	for _, p := range g.parts {
		if g.plan.Draining {
			p.job.Drain()
		}
		if at := g.plan.Places[p.index]; at.Suspend && at.Generation == p.generation {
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
	delete(g.node.guests, g.plan.Job)
}

func (g *guest) running() bool {
	return slices.ContainsFunc(g.parts, func(p *part) bool { return !p.over })
}

// A tie is the channel on which one end of a route is attached. It is changed
// under both Node.state and Node.wire.
type tie struct {
	route   int
	peer    *peer // nil while detached
	channel link.Channel
}

// retie points a tie of p at the far end of its route, and reports whether that
// is a change. The sum of the two generations rises with every move of either.
func (g *guest) retie(t *tie, p *part, far place) bool {
	channel := link.Channel{Job: g.plan.Job, Edge: uint32(t.route), Epoch: p.generation + far.Generation}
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
				if far := g.plan.Places[g.layout.routes[in.route].from]; !in.paused {
					in.connect(g.retie(&in.tie, p, far), far.Gone, ev)
				}
			}
			for _, out := range p.outlets {
				for _, b := range out.branches {
					far := g.plan.Places[g.layout.routes[b.route].to]
					b.connect(g.retie(&b.tie, p, far), far.Gone, ev)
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
			news[p] = &edgeNews{Job: g.plan.Job, Feedback: map[int][]path{}, Busy: map[int]bool{}}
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
			p.send(message{Edges: edges})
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
					b.hear(paths, g.prior[g.layout.routes[b.route].stage])
				}
			}
		}
	}
}

// priorFeedback returns, for each stage, the paths to its sinks with no estimates.
func priorFeedback(l *layout) []feedback.Report {
	stages := l.graph.Stages
	reports, below := make([]feedback.Report, len(stages)), make([][]feedback.Report, len(stages))
	for i, s := range slices.Backward(stages) {
		if s.Kind == graph.Sink {
			below[i] = append(below[i], feedback.AtSink(s.Name, s.Cost))
		}
		reports[i] = feedback.Join(below[i]...).Through(feedback.Stage{Server: fmt.Sprintf("part %d/%s", l.homes[i][0], s.Server)})
		for _, edge := range s.Inputs {
			above := l.index[edge.From]
			below[above] = append(below[above], reports[i])
		}
	}
	return reports
}
