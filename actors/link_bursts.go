package actors

import (
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
)

// horizon is what a predictor keeps of a panorama from one slot to the next.
// Each node that has sources checks the whole picture, and limits its own.
type horizon struct {
	nodes map[string]sighted
	rows  map[string]map[rowKey]row // by job
	bases map[string]map[rowKey]row // what those were compared with

	// still is the last measurement, if nothing moved in it, and active the
	// predictor's then. It stands until something happens.
	still  *burstcontrol.Measurement
	active time.Duration
}

// surveyLife is how long a node's last rates stand while it sends no survey.
// After that it is taken to be idle.
const surveyLife = time.Second

// sighted is a node's latest survey.
type sighted struct {
	at    time.Duration // on its clock
	heard time.Duration // on this node's
	scale float64       // from its counts to a slot's
}

type rowKey struct{ name, node string }

// widen replaces a measurement of this node with one of the flows that have
// sources here, on all their nodes, and of the flows that share servers with
// them. It returns the part of each flow's rate that its sources here offered.
func (p *Predictor) widen(m *burstcontrol.Measurement, limiters map[string][]*limiter) (portions map[string]float64) {
	s := p.engine.surveyor.Load()
	if s == nil {
		return nil
	}
	if h := p.horizon; h.still != nil && h.active == p.active && isStill(m.Flows) && h.hasSeen(s.others()) {
		m.Servers, m.Flows = h.still.Servers, h.still.Flows
		return nil
	}
	view, ok := s.look()
	if !ok {
		p.horizon = horizon{}
		return nil
	}
	before, here, local := p.horizon, p.engine.config.Node, m.Flows
	p.horizon = horizon{nodes: map[string]sighted{}, rows: map[string]map[rowKey]row{}, bases: map[string]map[rowKey]row{}, active: p.active}
	m.Servers, m.Flows, portions = nil, nil, map[string]float64{}
	scales, repeated := map[string]float64{}, map[string]bool{}
	for _, node := range view.nodes {
		for _, server := range node.Servers {
			m.Servers = append(m.Servers, burstcontrol.Server{Name: serverKey(node.Node, server.Name), Workers: server.Workers, Policy: node.Policy})
		}
		// Surveys do not keep step with slots. An idle node sends none, so a long
		// gap between two says nothing of the rate.
		was, is := before.nodes[node.Node], sighted{node.At, p.measured, 1}
		switch gap := is.at - was.at; {
		case gap == 0: // a slot of nothing and then one of double would look like a burst
			is, repeated[node.Node] = was, p.measured-was.heard < surveyLife
		case gap > m.Length/2 && gap < max(2*m.Length, surveyLife):
			is.scale = float64(m.Length) / float64(gap)
		}
		p.horizon.nodes[node.Node], scales[node.Node] = is, is.scale
	}

	var foreign []burstcontrol.Flow
	for _, job := range view.jobs {
		rows, bases := map[rowKey]row{}, map[rowKey]row{}
		for _, r := range job.Rows {
			key, earlier := rowKey{r.Name, r.Node}, before.rows
			if rows[key] = r; repeated[r.Node] {
				earlier = before.bases
			}
			if base, ok := earlier[job.ID][key]; ok {
				bases[key] = base
			}
		}
		p.horizon.rows[job.ID], p.horizon.bases[job.ID] = rows, bases
		first := slices.IndexFunc(job.Rows, func(r row) bool { return r.Kind == graph.Source })
		if len(bases) == 0 || first < 0 {
			continue
		}
		f, offeredHere := job.measure(bases, scales, here)
		own := slices.IndexFunc(local, func(l burstcontrol.Flow) bool { return l.Name == job.Flow })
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
		if slices.ContainsFunc(own, func(o burstcontrol.Flow) bool { return shareServer(o, f) }) {
			m.Flows = appendNamed(m.Flows, f)
		}
	}
	if before.active == p.active && isStill(m.Flows) {
		p.horizon.still = new(*m)
	}
	return portions
}

func isStill(flows []burstcontrol.Flow) bool { return !slices.ContainsFunc(flows, moved) }

func (h horizon) hasSeen(others []survey) bool {
	others = slices.DeleteFunc(others, func(s survey) bool { return !s.Shared })
	return len(others) == len(h.nodes)-1 && !slices.ContainsFunc(others, func(s survey) bool { return s.At != h.nodes[s.Node].at })
}

// appendNamed keeps the first flow of each name, since history goes by name.
func appendNamed(flows []burstcontrol.Flow, f burstcontrol.Flow) []burstcontrol.Flow {
	if slices.ContainsFunc(flows, func(other burstcontrol.Flow) bool { return other.Name == f.Name }) {
		return flows
	}
	return append(flows, f)
}

func shareServer(a, b burstcontrol.Flow) bool {
	return slices.ContainsFunc(a.Stages, func(s burstcontrol.Stage) bool {
		return s.Server != "" && slices.ContainsFunc(b.Stages, func(t burstcontrol.Stage) bool { return t.Server == s.Server })
	})
}

// measure returns what a job has done since its earlier rows.
func (w wholeJob) measure(before map[rowKey]row, scales map[string]float64, here string) (f burstcontrol.Flow, offeredHere int) {
	f = burstcontrol.Flow{Name: w.Flow, Share: w.Share, Cost: w.tightest()}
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
		stage := burstcontrol.Stage{Replicas: r.Replicas, Waiting: int(r.Waiting), Delay: r.Link}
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
				f.Stages = append(f.Stages, burstcontrol.Stage{Inputs: stage.Inputs, In: totals[r.Name], Out: arrived(r)})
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
