package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/graph"
)

// maxLosses bounds the list of a job that outlives many nodes. It keeps the latest.
const maxLosses = 100

// A ledger gathers the figures of a job's parts.
type ledger struct {
	running   map[int]*figures // the latest of each part
	retired   figures          // of the runs that are over
	losses    []string
	abandoned bool // what was on its way will never arrive
}

func (l *ledger) record(part int, f *figures) {
	if l.running == nil {
		l.running = map[int]*figures{}
	}
	l.running[part] = f
}

// retire closes the figures of a part's run.
func (l *ledger) retire(part int) {
	if f := l.running[part]; f != nil {
		delete(l.running, part)
		f.unwind()
		for i := range f.Stages {
			f.Stages[i].Replicas, f.Stages[i].Capacity = 0, 0
		}
		l.retired.add(f)
	}
}

// close ends the job's figures. Those of a node that never answered are its last.
func (l *ledger) close(abandoned bool) {
	l.abandoned = abandoned
	for _, f := range l.running {
		f.unwind()
	}
}

// unwind counts what was waiting on a node that has gone as never having
// arrived. It is counted where it is sent again, or else as dropped.
func (f *figures) unwind() {
	for i := range f.Stages {
		s := &f.Stages[i]
		f.add(&figures{Crossing: map[string]int64{s.Name: s.Waiting}})
		s.In, s.Waiting = s.In-s.Waiting, 0
	}
}

func (l *ledger) service(part int) (total time.Duration) {
	if f := l.running[part]; f != nil {
		for _, s := range f.Stages {
			if s.Server == graph.CPU {
				total += s.Service
			}
		}
	}
	return total
}

func (l *ledger) note(format string, args ...any) {
	l.losses = append(l.losses[max(len(l.losses)+1-maxLosses, 0):], fmt.Sprintf(format, args...))
}

// noteLoss records what went with a node that did not hand a part over.
func (l *ledger) noteLoss(of *layout, part int, node string, stopped, sourcesLive bool) {
	how := "died"
	if stopped {
		how = "stopped without handing over"
	}
	for _, i := range of.parts[part].stages {
		switch s := of.graph.Stages[i]; {
		case s.Kind == graph.Source && sourcesLive:
			l.note("node %q %s: source %q was lost", node, how, s.Name)
		case stateOf(s) != nil:
			l.note("node %q %s: the state that stage %q kept there was lost", node, how, s.Name)
		}
	}
}

// noteStop records the sources that ended because their node left.
func (l *ledger) noteStop(of *layout, part int, node string) {
	for _, i := range of.parts[part].stages {
		if s := of.graph.Stages[i]; s.Kind == graph.Source {
			l.note("node %q left: source %q has ended", node, s.Name)
		}
	}
}

func (f *figures) add(other *figures) {
	for _, s := range other.Stages {
		f.addStage(s)
	}
	if f.Crossing == nil {
		f.Crossing = map[string]int64{}
	}
	for stage, n := range other.Crossing {
		f.Crossing[stage] += n
	}
}

// addStage keeps one row for each stage on each node.
func (f *figures) addStage(s graph.StageStats) {
	i := slices.IndexFunc(f.Stages, func(row graph.StageStats) bool { return row.Name == s.Name && row.Node == s.Node })
	if i < 0 {
		f.Stages = append(f.Stages, s)
		return
	}
	f.Stages[i].Merge(s)
}

// Stats returns a row for each stage on each node where it has run. Those of
// other nodes are a fraction of a second old, until the job is done.
func (j *Job) Stats(histograms bool) graph.JobStats {
	n := j.node
	n.state.Lock()
	defer n.state.Unlock()
	if g := n.guests[j.plan.Job]; g != nil {
		for _, p := range g.parts {
			if p.index < len(j.seats) && j.seats[p.index].host == n.self && j.plan.Places[p.index].Generation == p.generation {
				j.ledger.record(p.index, p.figures(histograms))
			}
		}
	}
	var all figures
	all.add(&j.ledger.retired)
	for _, part := range slices.Sorted(maps.Keys(j.ledger.running)) {
		all.add(j.ledger.running[part])
	}
	rows := map[string][]graph.StageStats{}
	for _, row := range all.Stages {
		rows[row.Name] = append(rows[row.Name], row)
	}
	stats := graph.JobStats{ID: j.plan.ID, Name: j.plan.Flow, Losses: slices.Clone(j.ledger.losses)}
	for _, s := range j.layout.graph.Stages {
		own := rows[s.Name]
		if own == nil {
			own = []graph.StageStats{emptyRow(s, "")}
		}
		if lost := all.Crossing[s.Name]; lost > 0 && j.ledger.abandoned {
			own[0].In += lost
			own[0].Dropped[graph.Cancelled] += lost
			own[0].Outcome.Lost += lost
		}
		stats.Stages = append(stats.Stages, own...)
	}
	return stats
}

func emptyRow(s *graph.Stage, node string) graph.StageStats {
	row := graph.StageStats{Name: s.Name, Kind: s.Kind, Node: node}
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
			row.Counts = graph.Counts{In: s.Failed + s.AllDropped(), Failed: s.Failed, Dropped: s.Dropped}
			if row.Outcome, row.LastError = s.Outcome, s.LastError; row.In > 0 {
				f.addStage(row)
			}
		default:
			s.Inputs = row.Inputs
			f.addStage(s)
		}
	}
	return f
}

func (n *Node) servers() *Servers { return &Servers{n.engine.ServerStats(), n.engine.Elapsed()} }

// FarServers returns the servers of the other nodes that have run this node's jobs, by node.
func (n *Node) FarServers() (all []Servers) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, name := range slices.Sorted(maps.Keys(n.farServers)) {
		all = append(all, n.farServers[name])
	}
	return all
}

// Hosted returns the figures of what runs here of other nodes' jobs, by flow.
func (n *Node) Hosted() (jobs []graph.JobStats) {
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
		jobs = append(jobs, graph.JobStats{ID: g.plan.ID, Name: g.plan.Flow, Stages: all.Stages})
	}
	slices.SortFunc(jobs, func(a, b graph.JobStats) int { return cmp.Compare(a.Name, b.Name) })
	return jobs
}
