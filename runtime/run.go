package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/runtime/flow"
)

// Run runs flows on a node of their own until their sources end. It starts none
// unless all are right. A flow that fails does not stop the others, and Run
// returns the errors of all that did, with the report.
//
// When ctx ends, Run stops the sources and lets the rest finish for the time
// that [WithDrainTimeout] gives. It then cancels the contexts of the flows'
// functions, counts what is left as dropped, and returns the context's error.
// The report has every flow, even one that ctx left no time to start.
func Run(ctx context.Context, flows []*flow.Flow, opts ...Option) (Report, error) {
	flows = graph.SubscribersFirst(flows)
	n, err := Start(ctx, opts...)
	if err != nil {
		return Report{Flows: unstarted(ctx, err, flows)}, err
	}
	jobs, err := n.deployAll(ctx, flows)
	if err == nil && !awaitJobs(ctx, jobs) {
		err = ctx.Err()
	}

	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), n.config.drainTimeout)
	defer cancel()
	_ = n.Shutdown(draining) // a timeout is no news beside err, and the rest is in stopErr
	errs := []error{err}
	for _, job := range jobs {
		errs = append(errs, job.failure)
	}
	report := n.report(jobs)
	report.Flows = slices.Insert(report.Flows, len(jobs), unstarted(ctx, err, flows[len(jobs):])...)
	return report, joinErrors(append(errs, n.stopErr)...)
}

// unstarted returns an empty row for each flow, if err is the end of ctx.
func unstarted(ctx context.Context, err error, flows []*flow.Flow) (rows []FlowReport) {
	if err == nil || !errors.Is(err, ctx.Err()) {
		return nil
	}
	for _, f := range flows {
		g, invalid := graphOf(f)
		if invalid != nil {
			continue
		}
		row := reportFlow(unstartedJob(g))
		row.Ended, row.Err = true, err.Error()
		rows = append(rows, row)
	}
	return rows
}

func unstartedJob(g *graph.Graph) stats.Job {
	job := stats.Job{Name: g.Name}
	for _, s := range g.Stages {
		job.Stages = append(job.Stages, stats.Stage{Name: s.Name, Kind: s.Kind})
	}
	return job
}

func (n *Node) deployAll(ctx context.Context, flows []*flow.Flow) (jobs []*Job, err error) {
	var problems []error
	named := map[string]bool{}
	for _, f := range flows {
		g, err := n.checked(f)
		if err == nil {
			if named[g.Name] {
				err = fmt.Errorf("flow %q is named twice; give each flow a name of its own", g.Name)
			}
			named[g.Name] = true
			n.companions.Store(g.StoredName(), true)
		}
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	for _, f := range flows {
		job, err := n.Deploy(ctx, f)
		if err != nil {
			return jobs, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}
