package cluster

import (
	"fmt"
	"math/rand/v2"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// build makes the part's own graph: its stages, between inlets and outlets.
func (p *part) build(again bool, saved *partState) {
	l := p.guest.layout
	planned := l.Parts[p.index]
	p.graph = *l.Graph
	p.graph.Stages, p.graph.Whole = nil, l.Graph
	if p.node.session != nil {
		p.graph.TakeOver = p.node.config.FailAfter
	}
	add := func(s, original *graph.Stage) {
		p.graph.Stages, p.originals = append(p.graph.Stages, s), append(p.originals, original)
	}
	inward := map[int][]int{} // routes, by stage
	for _, number := range planned.Routes {
		if r := l.Routes[number]; r.To == p.index {
			inward[r.Stage] = append(inward[r.Stage], number)
		}
	}
	belowDealt := map[*graph.Stage]bool{}
	for i, s := range l.Graph.Stages {
		if dealt := l.Parts[l.Homes[i][0]]; dealt.Dealt && dealt.Shards > 1 || belowDealt[s] {
			for _, reader := range s.Readers {
				belowDealt[reader] = true
			}
		}
	}
	copies := map[*graph.Stage]*graph.Stage{}
	for _, i := range planned.Stages {
		original := l.Graph.Stages[i]
		s := new(*original)
		copies[original], s.Inputs, s.Shard, s.Shards = s, nil, planned.Shard, planned.Shards
		s.Dealt, s.BelowDealt = planned.Dealt, belowDealt[original]
		for _, edge := range original.Inputs {
			if edge.From = copies[edge.From]; edge.From != nil {
				s.Inputs = append(s.Inputs, edge)
			}
		}
		for _, number := range inward[i] {
			in := newInlet(p, number, original)
			s.Inputs, p.inlets = append(s.Inputs, graph.Edge{From: in.stage}), append(p.inlets, in)
			add(in.stage, original)
		}
		switch states := saved.Stages[i]; {
		case again && s.Kind == graph.Source:
			s.Code = engine.Spent{}
		case again && !planned.Fed:
			s.Server = graph.CPU // it will get no input, and the owner may lack its server
		case states != nil && s.Parallel == 0:
			s.Parallel = len(states) // on a named server, that depended on the last node
		}
		add(s, original)
	}

	for _, number := range planned.Routes {
		r := l.Routes[number]
		if r.From != p.index {
			continue
		}
		if below := l.Graph.Stages[r.Stage]; len(p.outlets) == 0 || !p.outlets[len(p.outlets)-1].carries(r) {
			out, edge := newOutlet(p, r, below), below.Inputs[r.Input]
			edge.From = copies[edge.From]
			out.stage.Inputs, p.outlets = []graph.Edge{edge}, append(p.outlets, out)
			add(out.stage, below)
		}
		p.outlets[len(p.outlets)-1].addBranch(number, link.NewSender(rand.Uint64()|1))
	}

	// A flow's own stages may have any names, so number those that clash.
	taken := map[string]int{}
	for _, s := range copies {
		taken[s.Name] = 1
	}
	for _, s := range p.graph.Stages {
		for base := s.Name; (s.Kind == graph.Inlet || s.Kind == graph.Outlet) && taken[s.Name] > 0; {
			taken[base]++
			s.Name = fmt.Sprintf("%s #%d", base, taken[base])
		}
		taken[s.Name] = max(taken[s.Name], 1)
	}
}

// describe tells the engine how the part fits into its job.
func (p *part) describe() *actors.Part {
	l, edges := p.guest.layout, map[*graph.Stage]actors.Edge{}
	edge := func(route int, backlog func() int) actors.Edge {
		return actors.Edge{Name: fmt.Sprintf("\x00%d.%d", l.Routes[route].Stage, l.Routes[route].Input), Backlog: func() int {
			p.node.wire.Lock()
			defer p.node.wire.Unlock()
			return backlog()
		}}
	}
	for _, in := range p.inlets {
		e := edge(in.route, func() int { return in.receiver.Backlog() })
		e.Above = func(r feedback.Report) { in.report.Store(&r) }
		edges[in.stage] = e
	}
	for _, out := range p.outlets {
		e := edge(out.branches[0].route, out.backlog)
		e.Below = out.feedback
		edges[out.stage] = e
	}
	part := &actors.Part{Job: p.guest.assignment.ID}
	for i, s := range p.graph.Stages {
		part.Originals, part.Edges = append(part.Originals, l.Index[p.originals[i]]), append(part.Edges, edges[s])
	}
	return part
}
