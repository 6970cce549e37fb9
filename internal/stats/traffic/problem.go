package traffic

import (
	"slices"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
)

const (
	// heldBackDemand is how much more than it got a source that had to wait is taken to want.
	heldBackDemand = 1.1
	// A flow that raises one alert in a million readings must be on time for that one, which no
	// sample would show. So an edge is taken to pass at least rarelyPassed of its messages,
	// as far as that adds no more than inventedLoad workers of work below it.
	rarelyPassed, inventedLoad = 0.01, 0.01
)

// A Plan is measured traffic as a problem for the search. It is plain data.
type Plan struct {
	Problem smbs.Problem
	Current smbs.Shares
	Servers map[string]stats.Server // by their names in the problem
}

// NewPlan returns the plan of recent Traffic on the servers.
func NewPlan(recent Traffic, servers []stats.Server) Plan {
	p := Plan{smbs.Problem{Workers: map[string]int{}}, smbs.Shares{}, map[string]stats.Server{}}
	for _, s := range servers {
		key := stats.ServerKey(s.Node, s.Name)
		p.Problem.Workers[key], p.Current[key], p.Servers[key] = s.Workers, s.Shares, s
	}
	for _, job := range recent {
		// Several jobs may be parts of one flow, which has one share.
		at := slices.IndexFunc(p.Problem.Flows, func(f smbs.Flow) bool { return f.Name == job.Flow })
		if at < 0 {
			at, p.Problem.Flows = len(p.Problem.Flows), append(p.Problem.Flows, smbs.Flow{Name: job.Flow, Cost: qos.Linear(0)})
		}
		job.addTo(&p.Problem.Flows[at])
	}
	p.Problem.Flows = slices.DeleteFunc(p.Problem.Flows, func(f smbs.Flow) bool { return len(f.Sources) == 0 })
	return p
}

// Contested reports whether any server has two flows to choose between.
func (p Plan) Contested() bool {
	user := map[string]string{}
	for _, f := range p.Problem.Flows {
		for _, s := range f.Stages {
			if other, used := user[s.Server]; used && other != f.Name {
				return true
			}
			user[s.Server] = f.Name
		}
	}
	return false
}

// An edgeTraffic is how many messages went down an edge for each that its upper stage handled.
type edgeTraffic struct {
	to    int
	ratio float64
}

func (t jobTraffic) addTo(f *smbs.Flow) {
	place := make([]int, len(t.Rows))
	for i, s := range t.Rows {
		if s.Kind.First() {
			continue
		}
		stage := smbs.Stage{Server: stats.ServerKey(s.Node, s.Server), Service: t.service(i), Replicas: s.Replicas, Link: s.Link}
		if cost, ok := t.Costs[s.Name]; ok {
			stage.Cost = &cost
		}
		place[i], f.Stages = len(f.Stages), append(f.Stages, stage)
	}
	for i, edges := range t.edges() {
		most := 0.0
		for _, e := range edges {
			most = max(most, e.ratio)
		}
		var next []int
		for _, e := range edges {
			to := place[e.to]
			if e.ratio < 0.95*most { // a side output, or one node's part: thin it out by a stage that takes no time
				f.Stages = append(f.Stages, smbs.Stage{Server: f.Stages[to].Server, Selectivity: e.ratio / most, Next: []int{to}})
				to = len(f.Stages) - 1
			}
			next = append(next, to)
		}
		switch {
		case len(next) == 0:
		case t.Rows[i].Kind.First():
			rate := most * float64(t.recent[i].In) / t.seconds
			if t.recent[i].HeldBack > 0 {
				rate *= heldBackDemand
			}
			f.Sources = append(f.Sources, smbs.Source{Rate: rate, Next: next})
		default:
			f.Stages[place[i]].Selectivity, f.Stages[place[i]].Next = min(most, 1e6), next
		}
	}
}

// edges lists the edges out of each stage. Edges have no counters of their own, so
// what a stage took in is put down to its inputs in proportion to what they put out.
func (t jobTraffic) edges() [][]edgeTraffic {
	inputs, outputs := make([][]int, len(t.Rows)), make([]float64, len(t.Rows))
	named := map[string][]int{}
	for i, s := range t.Rows {
		for _, name := range s.Inputs {
			for _, above := range named[name] {
				inputs[i] = append(inputs[i], above)
				outputs[above]++
			}
		}
		named[s.Name] = append(named[s.Name], i)
	}
	edges := make([][]edgeTraffic, len(t.Rows))
	work := make([]float64, len(t.Rows)) // seconds that a message needs, from each stage down
	for i := range slices.Backward(t.Rows) {
		work[i] += t.service(i).Seconds()
		offered := 0.0
		for _, above := range inputs[i] {
			offered += float64(t.recent[above].Out) / outputs[above]
		}
		for _, above := range inputs[i] {
			handled := float64(max(t.recent[above].Served, 1))
			if t.Rows[above].Kind.First() {
				handled = float64(max(t.recent[above].In, 1))
			}
			ratio := min(rarelyPassed, inventedLoad*t.seconds/(handled*work[i]))
			if offered > 0 {
				ratio = max(ratio, float64(t.recent[i].In)*float64(t.recent[above].Out)/outputs[above]/offered/handled)
			}
			edges[above] = append(edges[above], edgeTraffic{i, ratio})
			work[above] += ratio * work[i]
		}
	}
	return edges
}
