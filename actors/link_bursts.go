package actors

import (
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// horizon is what a predictor keeps of a panorama from one slot to the next.
// Each node that has sources checks the whole picture, and limits its own.
type horizon struct {
	at   map[string]time.Duration // of each node's survey
	rows map[string]map[rowKey]row
}

type rowKey struct{ name, node string }

// widen replaces a measurement of this node with one of the flows that have
// sources here, on all their nodes, and of the flows that share servers with
// them. It returns the part of each flow's rate that its sources here offered.
func (p *Predictor) widen(m *burst.Measurement, limiters map[string][]*limiter) (portions map[string]float64) {
	s := p.engine.surveyor.Load()
	if s == nil {
		return nil
	}
	view, ok := s.look()
	if !ok {
		p.horizon = horizon{}
		return nil
	}
	before, here, local := p.horizon, p.engine.config.Node, m.Flows
	p.horizon = horizon{map[string]time.Duration{}, map[string]map[rowKey]row{}}
	m.Servers, m.Flows, portions = nil, nil, map[string]float64{}
	scales := map[string]float64{}
	for _, node := range view.nodes {
		for _, server := range node.Servers {
			m.Servers = append(m.Servers, burst.Server{Name: serverKey(node.Node, server.Name), Workers: server.Workers, Policy: node.Policy})
		}
		// Surveys do not keep step with slots. An idle node sends none, so a long
		// gap between two says nothing of the rate.
		p.horizon.at[node.Node], scales[node.Node] = node.At, 1
		if gap := node.At - before.at[node.Node]; gap > m.Length/2 && gap < 2*m.Length {
			scales[node.Node] = float64(m.Length) / float64(gap)
		}
	}

	var foreign []burst.Flow
	for _, job := range view.jobs {
		p.horizon.rows[job.ID] = map[rowKey]row{}
		for _, r := range job.Rows {
			p.horizon.rows[job.ID][rowKey{r.Name, r.Node}] = r
		}
		first := slices.IndexFunc(job.Rows, func(r row) bool { return r.Kind == graph.Source })
		if before.rows[job.ID] == nil || first < 0 {
			continue
		}
		f, offeredHere := job.measure(before.rows[job.ID], scales, here)
		own := slices.IndexFunc(local, func(l burst.Flow) bool { return l.Name == job.Flow })
		switch elsewhere := f.Offered - offeredHere; {
		case own < 0 || !slices.ContainsFunc(job.Rows, func(r row) bool { return r.Kind == graph.Source && r.Node == here }):
			f.Name += "@" + job.Rows[first].Node
			foreign = append(foreign, f)
			continue
		case elsewhere > 0:
			portions[f.Name] = max(float64(offeredHere)/float64(f.Offered), 0.01)
		case len(limiters[f.Name]) == 1: // it saw them all, with their birth times
			f.Offered, f.BornAgo = local[own].Offered, local[own].BornAgo
		}
		f.Held = f.Held || local[own].Held
		m.Flows = appendNamed(m.Flows, f)
	}
	own := m.Flows
	for _, f := range foreign {
		if slices.ContainsFunc(own, func(o burst.Flow) bool { return shareServer(o, f) }) {
			m.Flows = appendNamed(m.Flows, f)
		}
	}
	return portions
}

// appendNamed keeps the first flow of each name, since history goes by name.
func appendNamed(flows []burst.Flow, f burst.Flow) []burst.Flow {
	if slices.ContainsFunc(flows, func(other burst.Flow) bool { return other.Name == f.Name }) {
		return flows
	}
	return append(flows, f)
}

func shareServer(a, b burst.Flow) bool {
	return slices.ContainsFunc(a.Stages, func(s burst.Stage) bool {
		return s.Server != "" && slices.ContainsFunc(b.Stages, func(t burst.Stage) bool { return t.Server == s.Server })
	})
}

// measure returns what a job has done since its earlier rows.
func (w wholeJob) measure(before map[rowKey]row, scales map[string]float64, here string) (f burst.Flow, offeredHere int) {
	f = burst.Flow{Name: w.Flow, Share: w.Share, Cost: w.tightest()}
	change := func(r row, count func(row) int64) int {
		was, ok := before[rowKey{r.Name, r.Node}]
		if !ok { // it has just moved, or its node has just been heard from
			return 0
		}
		return int(float64(max(count(r)-count(was), 0))*scales[r.Node] + 0.5)
	}
	arrived := func(r row) int { return change(r, func(r row) int64 { return r.In }) }
	places, totals, shards := map[string][]int{}, map[string]int{}, map[string]int{}
	for _, r := range w.Rows {
		totals[r.Name] += arrived(r)
		shards[r.Name]++
	}
	for _, r := range w.Rows {
		stage := burst.Stage{Replicas: r.Replicas, Waiting: int(r.Waiting), Delay: r.Link}
		for _, name := range r.Inputs {
			stage.Inputs = append(stage.Inputs, places[name]...)
		}
		switch {
		case r.Kind == graph.Source:
			stage.Out = arrived(r)
			f.Offered += stage.Out
			f.Held = f.Held || change(r, func(r row) int64 { return r.HeldBack }) > 0
			if r.Node == here {
				offeredHere += stage.Out
			}
		case stage.Inputs == nil: // the node above has not been heard from
			continue
		default:
			if shards[r.Name] > 1 { // a stage that takes no time picks out this node's part
				f.Stages = append(f.Stages, burst.Stage{Inputs: stage.Inputs, In: totals[r.Name], Out: arrived(r)})
				stage.Inputs = []int{len(f.Stages) - 1}
			}
			stage.Server = serverKey(r.Node, r.Server)
			stage.In = change(r, func(r row) int64 { return r.Served })
			stage.Out = change(r, func(r row) int64 { return r.Out }) / max(r.Fan, 1)
			stage.Busy = time.Duration(change(r, func(r row) int64 { return int64(r.Service) }))
			f.Late += change(r, func(r row) int64 { return r.Outcome.Delivered - r.Outcome.OnTime })
		}
		places[r.Name], f.Stages = append(places[r.Name], len(f.Stages)), append(f.Stages, stage)
	}
	return f, offeredHere
}

// tightest returns the cost of the sink with the shortest deadline.
func (w wholeJob) tightest() qos.Func {
	g := graph.Graph{Cost: qos.Linear(0)}
	for _, sink := range slices.Sorted(maps.Keys(w.costs)) {
		g.Cost = w.costs[sink]
		g.Stages = append(g.Stages, &graph.Stage{Kind: graph.Sink, Settings: graph.Settings{Cost: g.Cost}})
	}
	return tightestCost(&g)
}
