package stats

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/graph"
)

// surveyLife is how long a node's last rates stand while it sends no survey.
// After that it is taken to be idle.
const surveyLife = time.Second

// A Meter turns each view into what has happened since the last. The zero value is ready.
type Meter struct {
	nodes map[string]heard
	rows  map[string]map[rowKey]*Row // by job
	bases map[string]map[rowKey]*Row // what those were compared with
}

// heard is a node's latest survey.
type heard struct {
	at    time.Duration // on its clock
	here  time.Duration // on this node's
	scale float64       // from its counts to a slot's
}

// Load is what happened in a slot.
type Load struct {
	Servers []burstcontrol.Server
	// Flows are those that have sources on this node, over all their nodes, and
	// then those that share servers with them. A job counts from its first whole slot.
	Flows []burstcontrol.Flow
	// Portions has, for each flow that was also fed elsewhere, the part that its sources here offered.
	Portions map[string]float64
}

// Measure takes the view from a node at the end of a slot.
func (m *Meter) Measure(view View, here string, now, slot time.Duration) Load {
	before, load := *m, Load{Portions: map[string]float64{}}
	*m = Meter{map[string]heard{}, map[string]map[rowKey]*Row{}, map[string]map[rowKey]*Row{}}
	repeated := map[string]bool{}
	for _, node := range view.Nodes {
		for _, server := range node.Servers {
			load.Servers = append(load.Servers, burstcontrol.Server{Name: ServerKey(node.Node, server.Name), Workers: server.Workers, Policy: node.Policy})
		}
		// Surveys do not keep step with slots. An idle node sends none, so a long
		// gap between two says nothing of the rate.
		was, is := before.nodes[node.Node], heard{node.At, now, 1}
		switch gap := is.at - was.at; {
		case node.Node == here:
		case gap == 0: // a slot of nothing and then one of double would look like a burst
			is, repeated[node.Node] = was, now-was.here < surveyLife
		case gap > slot/2 && gap < max(2*slot, surveyLife):
			is.scale = float64(slot) / float64(gap)
		}
		m.nodes[node.Node] = is
	}

	var foreign []burstcontrol.Flow
	for _, job := range view.Jobs {
		rows, bases := make(map[rowKey]*Row, len(job.Rows)), make(map[rowKey]*Row, len(job.Rows))
		for i, r := range job.Rows {
			key, earlier := rowKey{r.Name, r.Node}, before.rows
			if rows[key] = &job.Rows[i]; repeated[r.Node] {
				earlier = before.bases
			}
			if base := earlier[job.ID][key]; base != nil {
				bases[key] = base
			}
		}
		m.rows[job.ID], m.bases[job.ID] = rows, bases
		first := slices.IndexFunc(job.Rows, func(r Row) bool { return r.Kind == graph.Source })
		if len(bases) == 0 || first < 0 {
			continue
		}
		f, offered := job.Load(func(i int) (*Row, float64) {
			return bases[rowKey{job.Rows[i].Name, job.Rows[i].Node}], m.nodes[job.Rows[i].Node].scale
		})
		if own, fedHere := offered[here]; !fedHere {
			f.Name += "@" + job.Rows[first].Node
			foreign = append(foreign, f)
		} else if load.Flows = append(load.Flows, f); own < f.Offered {
			load.Portions[f.Name] = max(float64(own)/float64(f.Offered), 0.01)
		}
	}
	load.Flows = withNeighbours(load.Flows, foreign)
	return load
}

// withNeighbours adds the foreign flows that share a server with own. It keeps
// the first flow of each name, since history goes by name.
func withNeighbours(own, foreign []burstcontrol.Flow) (flows []burstcontrol.Flow) {
	named, used := map[string]bool{}, map[string]bool{}
	for i, f := range slices.Concat(own, foreign) {
		shares := i < len(own)
		for _, s := range f.Stages {
			used[s.Server] = used[s.Server] || i < len(own) && s.Server != ""
			shares = shares || used[s.Server]
		}
		if shares && !named[f.Name] {
			named[f.Name], flows = true, append(flows, f)
		}
	}
	return flows
}

// Load returns what a job has done, and what its sources on each node offered.
// Base gives what each row was before, or nil, and the factor for its change.
func (j JobSurvey) Load(base func(row int) (*Row, float64)) (f burstcontrol.Flow, offered map[string]int) {
	f, offered = burstcontrol.Flow{Name: j.Flow, Share: j.Share, NeverHeld: j.NeverHeld, Cost: j.Costs.Tightest()}, map[string]int{}
	change := func(row int, count func(*Row) int64) int64 {
		was, scale := base(row)
		if was == nil { // it has just moved, or its node has just been heard from
			return 0
		}
		return int64(float64(max(count(&j.Rows[row])-count(was), 0))*scale + 0.5)
	}
	arrived := func(row int) int { return int(change(row, func(r *Row) int64 { return r.In })) }
	places, totals, shards := map[string][]int{}, map[string]int{}, map[string]int{}
	for i, r := range j.Rows {
		totals[r.Name] += arrived(i)
		shards[r.Name]++
	}
	for i, r := range j.Rows {
		stage := burstcontrol.Stage{Replicas: r.Replicas, Waiting: int(r.Waiting), Delay: r.Link}
		for _, name := range r.Inputs {
			stage.Inputs = append(stage.Inputs, places[name]...)
		}
		switch {
		case r.Kind == graph.Source:
			stage.Out = arrived(i) // before shedding
			f.Offered += stage.Out
			offered[r.Node] += stage.Out
			f.Held = f.Held || r.Stalled || change(i, func(r *Row) int64 { return r.HeldBack }) > 0
		case stage.Inputs == nil: // the node above has not been heard from
			continue
		default:
			if shards[r.Name] > 1 { // a stage that takes no time picks out this node's part
				f.Stages = append(f.Stages, burstcontrol.Stage{Inputs: stage.Inputs, In: totals[r.Name], Out: arrived(i)})
				stage.Inputs = []int{len(f.Stages) - 1}
			}
			stage.Server = ServerKey(r.Node, r.Server)
			stage.In = int(change(i, func(r *Row) int64 { return r.Served }))
			stage.Out = int(change(i, func(r *Row) int64 { return r.Out })) / max(r.Fan, 1)
			stage.Busy = time.Duration(change(i, func(r *Row) int64 { return int64(r.Service) }))
			f.Late += int(change(i, func(r *Row) int64 { return r.Outcome.Delivered - r.Outcome.OnTime }))
		}
		places[r.Name], f.Stages = append(places[r.Name], len(f.Stages)), append(f.Stages, stage)
	}
	return f, offered
}

// Still reports whether nothing happened or waited.
func (l Load) Still() bool {
	return !slices.ContainsFunc(l.Flows, func(f burstcontrol.Flow) bool {
		return f.Offered > 0 || f.Held || f.Late > 0 || slices.ContainsFunc(f.Stages, func(s burstcontrol.Stage) bool {
			return s.In > 0 || s.Out > 0 || s.Busy > 0 || s.Waiting > 0
		})
	})
}

// HasSeen reports whether the last view had these surveys of other nodes, and no more.
func (m *Meter) HasSeen(others []Survey) bool {
	others = slices.DeleteFunc(slices.Clone(others), func(s Survey) bool { return !s.Shared })
	return len(others) == len(m.nodes)-1 && !slices.ContainsFunc(others, func(s Survey) bool { return s.At != m.nodes[s.Node].at })
}
