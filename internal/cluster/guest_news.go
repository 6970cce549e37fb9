package cluster

import (
	"fmt"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/graph"
)

// tick sends feedback and idleness, and the figures if they are due.
func (g *guest) tick(figuresDue bool) {
	if g.share != nil {
		g.tickShare()
	}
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
			if caller, ok := news.Gone[in.route]; ok {
				in.abandon(farCaller{caller[0], caller[1]})
			}
			if busy, ok := news.Busy[in.route]; busy {
				in.idleUntil = 0
			} else if ok {
				in.idleUntil = g.node.clock.Now() + 2*tickInterval
			}
		}
		for _, out := range p.outlets {
			for _, b := range out.branches {
				if paths, ok := news.Feedback[b.route]; ok {
					b.hear(paths, g)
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
			report.Paths = append(report.Paths, feedback.Path{Sink: s.Name, Cost: s.Cost, Classes: g.layout.Graph.ClassCosts(s)})
		}
		return len(report.Paths) < enough
	}
	add(from)
	from.Below(add)
	return report.Through(feedback.Stage{Server: fmt.Sprintf("part %d/%s", g.layout.Homes[g.layout.Index[from]][0], from.Server)})
}
