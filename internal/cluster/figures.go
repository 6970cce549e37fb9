package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// Stats returns a row for each stage on each node where it has run. Those of
// other nodes are a fraction of a second old, until the job is done.
func (j *Job) Stats(histograms bool) stats.Job {
	j.node.state.Lock()
	defer j.node.state.Unlock()
	return j.stats(histograms)
}

func (j *Job) stats(histograms bool) stats.Job {
	n, placed := j.node, j.placement
	if g := n.guests[placed.Job]; g != nil && placed.Upset == "" {
		for _, p := range g.parts {
			if placed.Runs(n.self.Incarnation, p.index, p.generation) {
				j.accounts.record(p.index, p.figures(histograms))
			}
		}
	}
	job := j.accounts.sum(placed.Assignment, placed.Layout.Graph)
	if j.coordination != nil {
		job.Checkpoint, job.Stalled = j.coordination.stats(placed.Resume.Names)
	}
	if placed.Over {
		job.Stalled = ""
		return job
	}
	held := map[string]int64{}
	for _, f := range j.accounts.running {
		for stage, records := range f.Held {
			held[stage] += records
		}
	}
	markWaits(&job, placed.Layout, n.waits(placed.Layout, placed.Places), held)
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
	now, unsent := p.job.Stats(histograms), p.job.Unsent()
	f := &figures{Crossing: map[string]int64{}, Held: map[string]int64{}, Partitions: now.Partitions}
	for _, line := range now.Troubles {
		f.Troubles = append(f.Troubles, "on node "+p.node.config.Node+", "+line)
	}
	for _, out := range p.outlets {
		for _, b := range out.branches {
			f.Held[out.below.Name] += b.unfinished.Load()
		}
	}
	for i, s := range now.Stages {
		original := p.originals[i]
		f.Crossing[original.Name] += unsent[i]
		row := emptyRow(original, s.Node)
		switch s.Kind {
		case graph.Inlet:
			f.Crossing[original.Name] -= s.Out // what the queue has had no room for is still on its way
		case graph.Outlet:
			f.Crossing[original.Name] += s.Done + s.Waiting
			f.Held[original.Name] += s.Waiting + unsent[i]
			row.Counts = stats.Counts{In: s.Failed + s.AllDropped(), Failed: s.Failed, Dropped: s.Dropped}
			if row.Outcome, row.LastError, row.Classes, row.Tenants = s.Outcome, s.LastError, s.Classes, s.Tenants; row.In > 0 || row.Tenants != nil {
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

// Hosted returns the figures of what runs here of other nodes' jobs, and of those that are being restored, by flow.
func (n *Node) Hosted() (jobs []stats.Job) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, g := range n.guests {
		if g.owner == n.self || len(g.parts) == 0 || n.successions[g.assignment.Flow] != nil {
			continue
		}
		f := g.figures(true)
		job := stats.Job{ID: g.assignment.ID, Name: g.assignment.Flow, Stages: f.Stages, Partitions: f.Partitions, Troubles: f.Troubles}
		g.describeStalls(&job)
		jobs = append(jobs, job)
	}
	for _, s := range n.successions {
		if !s.deployed {
			jobs = append(jobs, s.stats(true))
		}
	}
	slices.SortFunc(jobs, func(a, b stats.Job) int { return cmp.Compare(a.Name, b.Name) })
	return jobs
}

func (g *guest) figures(histograms bool) *figures {
	var all figures
	for _, p := range g.parts {
		f := p.figures(histograms)
		all.add(f)
		all.Partitions = append(all.Partitions, f.Partitions...)
		all.Troubles = mergeTroubles(all.Troubles, f.Troubles)
	}
	return &all
}

// mergeTroubles returns each line once, in order.
func mergeTroubles(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
