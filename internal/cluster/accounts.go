package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/internal/cluster/placement"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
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

// startOver follows a run that another will take up. What was on its way will be read again, and so is not lost.
func (a *accounts) startOver() {
	for part := range a.running {
		a.retire(part)
	}
	clear(a.retired.Crossing)
}

// unwind counts what was waiting on a node that has gone as never having
// arrived. It is counted where it is sent again, or else as dropped.
func (f *figures) unwind() {
	for i := range f.Stages {
		s := &f.Stages[i]
		f.Crossing[s.Name] += s.Waiting
		s.In -= s.Waiting
		s.Vacate()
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

// sum returns the accounts, and any other figures, as those of a job.
func (a *accounts) sum(name placement.Assignment, g *graph.Graph, others ...*figures) stats.Job {
	job := stats.Job{ID: name.ID, Name: name.Flow, Losses: slices.Clone(a.losses)}
	for _, part := range slices.Sorted(maps.Keys(a.running)) {
		others = append(others, a.running[part])
	}
	for _, f := range others {
		job.Partitions = append(job.Partitions, f.Partitions...)
		job.Troubles = mergeTroubles(job.Troubles, f.Troubles)
	}
	job.Partitions = partition.MostLagging(job.Partitions)
	var all figures
	all.add(append([]*figures{&a.retired}, others...)...)
	rows := map[string][]stats.Stage{}
	for _, row := range all.Stages {
		rows[row.Name] = append(rows[row.Name], row)
	}
	for _, s := range g.Stages {
		own := rows[s.Name]
		if own == nil {
			own = []stats.Stage{emptyRow(s, "")}
		}
		if lost := all.Crossing[s.Name]; lost > 0 && a.abandoned {
			own[0].In += lost
			own[0].Dropped[message.Cancelled] += lost
			own[0].Outcome.Lost += lost
		}
		job.Stages = append(job.Stages, own...)
	}
	return job
}
