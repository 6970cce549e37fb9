package actors

import (
	"maps"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
)

// Part says how a job on this engine fits into one on several nodes. Its slices
// have an element for each of the job's stages.
type Part struct {
	Job string // the same on every node
	// Originals has each stage's place in the whole flow. That of an inlet or an
	// outlet is the place of the stage that it leads to.
	Originals []int
	Edges     []Edge
}

// Edge is an inlet or an outlet, and zero for any other stage.
type Edge struct {
	Name string // the same at both ends
	// Backlog returns the records that wait in the link.
	Backlog func() int
	// Below, on an outlet, returns the latest feedback from beyond it.
	Below func() feedback.Report
	// Above, on an inlet, is given each report of the stages below it. It must not block.
	Above func(feedback.Report)
}

// SetPart is called between Prepare and Start. Release must follow Done.
func (j *Job) SetPart(part *Part) { j.part = part }

// Core is for whoever takes the checkpoints of a part.
func (j *Job) Core() *engine.Job { return j.core }

// Partitions returns those of the part's logs.
func (j *Job) Partitions() *partition.Set { return j.partitions }

// Busy reports whether a stage, or any above it, holds messages or is held back.
func (j *Job) Busy(of *graph.Stage) bool {
	return j.stages[slices.Index(j.core.Graph.Stages, of)].Busy()
}

// Unsent returns, for each stage, how many messages the stages above have emitted
// for it that it has yet to take.
func (j *Job) Unsent() []int64 { return j.core.Unsent() }

// survey measures this node.
func (e *Engine) survey() stats.Survey {
	own := stats.Survey{
		Node: e.config.Node, At: e.clock.Now(), Servers: e.ServerStats(), Policy: e.config.Policy.Name(), Optimizes: e.optimizes(),
	}
	for _, job := range e.running() {
		own.Jobs, own.Shared = append(own.Jobs, job.survey()), own.Shared || job.part != nil
	}
	return own
}

func (j *Job) survey() stats.JobSurvey {
	g := j.core.Graph
	job := stats.JobSurvey{ID: j.id, Flow: g.Name, Share: g.Share, NeverHeld: g.DropExpired && !g.Sheddable, Costs: j.presentCosts()}
	for i, counted := range j.Stats(false).Stages {
		counted.Classes, counted.Tenants = nil, nil // a survey is of load
		r := stats.Row{Stage: counted, Order: i, Fan: max(len(j.stages[i].Outputs), 1)}
		if j.part != nil {
			job.ID = j.part.Job
			j.part.place(&r, j.stages[i].Stage.Stage)
		}
		if counted.Kind != graph.Inlet {
			job.Rows = append(job.Rows, r)
		}
	}
	return job
}

// presentCosts has the objectives of this node's sinks at their present penalties.
func (j *Job) presentCosts() stats.Costs {
	costs := j.costs
	for _, s := range j.stages {
		if s.Kind == graph.Sink && len(s.calculator.pursuits) > 0 {
			costs = maps.Clone(costs)
			costs[s.Name] = s.calculator.report().Paths[0].Cost
		}
	}
	return costs
}

// place makes a row one of the whole flow.
func (p *Part) place(r *stats.Row, s *plan.Stage) {
	r.Order, r.Inputs = 2*p.Originals[s.Index], nil
	for _, above := range s.Above {
		if edge := p.Edges[above.Index]; above.Kind != graph.Inlet {
			r.Inputs = append(r.Inputs, above.Name)
		} else if r.Waiting += int64(edge.Backlog()); !slices.Contains(r.Inputs, edge.Name) {
			r.Inputs = append(r.Inputs, edge.Name)
		}
	}
	if edge := p.Edges[s.Index]; s.Kind == graph.Outlet {
		r.Name, r.Kind, r.Order, r.Out = edge.Name, graph.Operator, r.Order-1, r.Done
		r.Waiting += int64(edge.Backlog())
		r.Link = edge.Below().Paths[0].Stages[0].Link
	}
}
