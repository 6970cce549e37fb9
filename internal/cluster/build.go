package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/graph"
)

// build makes the part's own graph: its stages, between inlets and outlets.
func (p *part) build(again bool, saved *partState) {
	l := p.guest.layout
	piece := l.parts[p.index]
	p.graph = *l.graph
	p.graph.Stages = nil
	add := func(s, original *graph.Stage) {
		p.graph.Stages, p.originals = append(p.graph.Stages, s), append(p.originals, original)
	}
	copies := map[*graph.Stage]*graph.Stage{}
	for _, i := range piece.stages {
		original := l.graph.Stages[i]
		s := new(*original)
		copies[original], s.Inputs = s, nil
		for _, edge := range original.Inputs {
			if edge.From = copies[edge.From]; edge.From != nil {
				s.Inputs = append(s.Inputs, edge)
			}
		}
		for number, r := range l.routes {
			if r.to == p.index && r.stage == i {
				in := newInlet(p, number, original)
				s.Inputs = append(s.Inputs, graph.WireOf(original).SetInlet(in.stage, in.run))
				p.inlets = append(p.inlets, in)
				add(in.stage, original)
			}
		}
		if piece.shards > 1 {
			s.Parallel = (s.Parallel + piece.shards - 1 - piece.shard) / piece.shards
		}
		switch states := saved.Stages[i]; {
		case again && s.Kind == graph.Source:
			s.NewProducer = func(graph.Intake, *graph.Outbox, []any) func(context.Context) error {
				return func(context.Context) error { return nil }
			}
		case again && !piece.fed:
			s.Server = graph.CPU // it will get no input, and the owner may lack its server
		case states != nil && s.Payload.Keyed():
			s.Parallel = len(states) // on a named server, that depended on the last node
		}
		add(s, original)
	}

	for number, r := range l.routes {
		if r.from != p.index {
			continue
		}
		below := l.graph.Stages[r.stage]
		if r.to == l.homes[r.stage][0] {
			out, edge := newOutlet(p, r, below), below.Inputs[r.input]
			edge.From = copies[edge.From]
			graph.WireOf(below).SetOutlet(out.stage, edge, out)
			p.outlets = append(p.outlets, out)
			add(out.stage, below)
		}
		p.outlets[len(p.outlets)-1].addBranch(number, link.NewSender(rand.Uint64()|1))
	}

	// A flow's own stages may have any names, so number those that clash.
	names := map[string]bool{}
	for _, s := range copies {
		names[s.Name] = true
	}
	for _, s := range p.graph.Stages {
		for base, n := s.Name, 2; (s.Kind == graph.Inlet || s.Kind == graph.Outlet) && names[s.Name]; n++ {
			s.Name = fmt.Sprintf("%s #%d", base, n)
		}
		names[s.Name] = true
	}
}

// describe tells the engine how the part fits into its job.
func (p *part) describe() *actors.Part {
	l := p.guest.layout
	part := &actors.Part{Job: p.guest.plan.ID, Whole: l.graph, Routes: map[*graph.Stage]string{}}
	for _, original := range p.originals {
		part.Originals = append(part.Originals, l.index[original])
	}
	backlogs := map[*graph.Stage]func() int{}
	name := func(route int) string { return fmt.Sprintf("\x00%d.%d", l.routes[route].stage, l.routes[route].input) }
	for _, in := range p.inlets {
		part.Routes[in.stage], backlogs[in.stage] = name(in.route), func() int { return in.receiver.Backlog() }
	}
	for _, out := range p.outlets {
		part.Routes[out.stage], backlogs[out.stage] = name(out.branches[0].route), func() (records int) {
			for _, b := range out.branches {
				records += b.sender.Backlog()
			}
			return records
		}
	}
	part.Backlog = func(s *graph.Stage) int {
		p.node.wire.Lock()
		defer p.node.wire.Unlock()
		return backlogs[s]()
	}
	return part
}
