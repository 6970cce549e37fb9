package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// maxLosses bounds the list of a job that outlives many nodes. It keeps the latest.
const maxLosses = 100

// accounts gather the figures of a job's parts.
type accounts struct {
	running   map[int]*figures // the latest of each part
	retired   figures          // of the runs that are over
	losses    []string
	abandoned bool // what was on its way will never arrive
}

func (a *accounts) record(part int, f *figures) {
	if a.running == nil {
		a.running = map[int]*figures{}
	}
	a.running[part] = f
}

// retire closes the figures of a part's run.
func (a *accounts) retire(part int) {
	if f := a.running[part]; f != nil {
		delete(a.running, part)
		f.unwind()
		for i := range f.Stages {
			f.Stages[i].Replicas, f.Stages[i].Capacity = 0, 0
		}
		a.retired.add(f)
	}
}

// close ends the job's figures. Those of a node that never answered are its last.
func (a *accounts) close(abandoned bool) {
	a.abandoned = abandoned
	for _, f := range a.running {
		f.unwind()
	}
}

// unwind counts what was waiting on a node that has gone as never having
// arrived. It is counted where it is sent again, or else as dropped.
func (f *figures) unwind() {
	for i := range f.Stages {
		s := &f.Stages[i]
		f.Crossing[s.Name] += s.Waiting
		s.In, s.Waiting = s.In-s.Waiting, 0
	}
}

func (a *accounts) service(part int) (total time.Duration) {
	if f := a.running[part]; f != nil {
		for _, s := range f.Stages {
			if s.Server == graph.CPU {
				total += s.Service
			}
		}
	}
	return total
}

func (a *accounts) note(losses []string) {
	a.losses = append(a.losses, losses...)
	a.losses = a.losses[max(len(a.losses)-maxLosses, 0):]
}

// add keeps one row for each stage on each node.
func (f *figures) add(others ...*figures) {
	if f.Crossing == nil {
		f.Crossing = map[string]int64{}
	}
	for _, other := range others {
		f.Stages = append(f.Stages, other.Stages...)
		for stage, n := range other.Crossing {
			f.Crossing[stage] += n
		}
	}
	f.Stages = stats.MergeRows(f.Stages, func(s *stats.Stage) *stats.Stage { return s })
}

// Stats returns a row for each stage on each node where it has run. Those of
// other nodes are a fraction of a second old, until the job is done.
func (j *Job) Stats(histograms bool) stats.Job {
	n := j.node
	n.state.Lock()
	defer n.state.Unlock()
	if g := n.guests[j.placement.Job]; g != nil {
		for _, p := range g.parts {
			if j.placement.Runs(n.self.Incarnation, p.index, p.generation) {
				j.accounts.record(p.index, p.figures(histograms))
			}
		}
	}
	var all figures
	runs := []*figures{&j.accounts.retired}
	for _, part := range slices.Sorted(maps.Keys(j.accounts.running)) {
		runs = append(runs, j.accounts.running[part])
	}
	all.add(runs...)
	rows := map[string][]stats.Stage{}
	for _, row := range all.Stages {
		rows[row.Name] = append(rows[row.Name], row)
	}
	job := stats.Job{ID: j.placement.ID, Name: j.placement.Flow, Losses: slices.Clone(j.accounts.losses)}
	for _, s := range j.placement.Layout.Graph.Stages {
		own := rows[s.Name]
		if own == nil {
			own = []stats.Stage{emptyRow(s, "")}
		}
		if lost := all.Crossing[s.Name]; lost > 0 && j.accounts.abandoned {
			own[0].In += lost
			own[0].Dropped[message.Cancelled] += lost
			own[0].Outcome.Lost += lost
		}
		job.Stages = append(job.Stages, own...)
	}
	return job
}

func emptyRow(s *graph.Stage, node string) stats.Stage {
	row := stats.Stage{Name: s.Name, Kind: s.Kind, Node: node}
	if !s.Kind.First() {
		row.Server = s.Server
	}
	for _, edge := range s.Inputs {
		row.Inputs = append(row.Inputs, edge.From.Name)
	}
	return row
}

// figures returns a part's statistics in terms of the flow as its user wrote
// it. What an outlet dropped or failed to send counts at the stage it was for.
func (p *part) figures(histograms bool) *figures {
	f := &figures{Crossing: map[string]int64{}}
	stages, unsent := p.job.Stats(histograms).Stages, p.job.Unsent()
	for i, s := range stages {
		original := p.originals[i]
		f.Crossing[original.Name] += unsent[i]
		row := emptyRow(original, s.Node)
		switch s.Kind {
		case graph.Inlet:
			f.Crossing[original.Name] -= s.Out // what the queue has had no room for is still on its way
		case graph.Outlet:
			f.Crossing[original.Name] += s.Done + s.Waiting
			row.Counts = stats.Counts{In: s.Failed + s.AllDropped(), Failed: s.Failed, Dropped: s.Dropped}
			if row.Outcome, row.LastError = s.Outcome, s.LastError; row.In > 0 {
				f.Stages = append(f.Stages, row)
			}
		default:
			s.Inputs = row.Inputs
			f.Stages = append(f.Stages, s)
		}
	}
	f.add()
	return f
}

// FarServers returns the servers of the other nodes that have run this node's jobs, by node.
func (n *Node) FarServers() (all []stats.Server) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, name := range slices.Sorted(maps.Keys(n.farServers)) {
		all = append(all, n.farServers[name]...)
	}
	return all
}

// Hosted returns the figures of what runs here of other nodes' jobs, by flow.
func (n *Node) Hosted() (jobs []stats.Job) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, g := range n.guests {
		if g.owner == n.self || len(g.parts) == 0 {
			continue
		}
		var all figures
		for _, p := range g.parts {
			all.add(p.figures(true))
		}
		jobs = append(jobs, stats.Job{ID: g.assignment.ID, Name: g.assignment.Flow, Stages: all.Stages})
	}
	slices.SortFunc(jobs, func(a, b stats.Job) int { return cmp.Compare(a.Name, b.Name) })
	return jobs
}
