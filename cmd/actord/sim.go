package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/planning"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

func init() {
	register("sim", "Simulate a scenario, and compare the policies on it.", &simCommand{})
}

type simCommand struct {
	trialFlags
	Messages *int64 `placeholder:"N" help:"How many messages arrive in all, instead of the file's length."`
	Sweep    sweep  `placeholder:"FROM:TO[:STEP]" help:"Scale all rates so that the busiest server's load goes through this range, such as 0.5:0.95."`
}

// A simRun is one policy on one model.
type simRun struct {
	model  sim.Model
	policy policies.Policy
	load   float64 // 0 unless it is part of a sweep
	result sim.Result
}

func (c *simCommand) Run(ctx context.Context, con *console) error {
	chosen, err := c.policies(simPolicies())
	if err != nil {
		return err
	}
	if c.Messages != nil && *c.Messages < 1 {
		return usageError{errors.New("--messages must be 1 or more")}
	}
	s, err := c.load()
	if err != nil {
		return err
	}
	model := s.Model
	if c.Messages != nil {
		model.Messages, model.For = *c.Messages, 0
	}

	var runs []simRun
	for _, load := range c.Sweep.loads {
		scaled, err := model.AtLoad(load)
		if err != nil {
			return fmt.Errorf("%s: %w", c.File, err)
		}
		for _, policy := range chosen {
			runs = append(runs, simRun{model: scaled, policy: policy, load: load})
		}
	}
	if len(runs) == 0 {
		for _, policy := range chosen {
			runs = append(runs, simRun{model: model, policy: policy})
		}
	}
	if err := c.simulate(ctx, con, s.Burst, runs); err != nil {
		return err
	}

	outcomes := make([]outcome, len(runs))
	for i, run := range runs {
		outcomes[i] = run.outcome()
	}
	err = c.show(con, outcomes)
	for _, note := range overloadNotes(runs) {
		con.notef("%s", note)
	}
	return err
}

// simPolicies returns the live policies, and the one that only the simulator has.
func simPolicies() []policies.Policy {
	all := livePolicies()
	return slices.Insert(all, slices.Index(all, policies.Sharing()), sim.StaticSharing())
}

// simulate fills in the results, on all cores.
func (c *simCommand) simulate(ctx context.Context, con *console, control burst.Config, runs []simRun) error {
	bar := con.progress("simulating")
	defer bar.finish()
	var mu sync.Mutex
	var done float64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		group.Go(func() (err error) {
			run, counted := &runs[i], 0.0
			config := sim.Config{Policy: run.policy, Feedback: c.feedback(), Seed: c.Seed, Burst: &control}
			config.Progress = func(part float64) {
				mu.Lock()
				defer mu.Unlock()
				done, counted = done+part-counted, part
				bar.set(done / float64(len(runs)))
			}
			if run.result, err = sim.Run(ctx, run.model, config); err != nil {
				return fmt.Errorf("%s under %s: %w", c.File, run.policy.Name(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (r simRun) outcome() outcome {
	o := outcome{Policy: r.policy.Name(), Load: r.load, MeanCost: r.result.MeanCost}
	o.addDecisions(r.result.Decisions, time.Unix(0, 0))
	figures := func(name string, f sim.FlowResult, cost qos.Func) flowOutcome {
		return flowOutcome{
			Name: name, Delivered: f.Delivered, Dropped: f.Dropped, Failed: f.Failed, OnTime: f.OnTime, MeanCost: f.MeanCost, Unmet: f.Unmet,
		}.withDelays(cost, f.Mean, f.P99)
	}
	for i, f := range r.result.Flows {
		whole := figures(f.Name, f, r.model.Flows[i].Cost)
		for _, part := range r.result.Parts {
			if part.Name == f.Name {
				name := cmp.Or(part.Stage, strings.Trim(part.Class+"/"+part.Tenant, "/"))
				whole.Parts = append(whole.Parts, figures(name, part.FlowResult, planning.CostOf(r.model.Flows[i], part.Class, part.Stage)))
			}
		}
		o.Flows = append(o.Flows, whole)
	}
	for _, server := range r.result.Servers {
		o.Overloaded = o.Overloaded || server.Overloaded
		if r.policy == policies.SMBS() && len(server.Shares) > 0 {
			if o.Shares == nil {
				o.Shares = map[string]map[string]float64{}
			}
			o.Shares[server.Name] = server.Shares
		}
	}
	return o
}

// overloadNotes explains each kind of overload of each server once.
func overloadNotes(runs []simRun) []string {
	var notes []string
	noted := map[[2]string]bool{}
	for _, run := range runs {
		stages, _ := run.model.StageLoads() // it has run
		for _, server := range run.result.Servers {
			var kind, reason string
			short := slices.IndexFunc(stages, func(s sim.StageLoad) bool { return s.Server == server.Name && s.Load > max(server.Load, 1-1e-9) })
			switch load := table.Percent(server.Load); {
			case server.Load < 1 && short >= 0:
				s := stages[short]
				reason = fmt.Sprintf("its load is %s, but that of the replicas of stage %q of flow %q is %s", load, s.Stage, s.Flow, table.Percent(s.Load))
			case server.Overloaded && server.Load < 1 && run.policy == sim.StaticSharing():
				kind, reason = " under static-sharing", "at a load of "+load+", a flow needs more than its share"
			case server.Overloaded && slices.ContainsFunc(run.model.Flows, func(f sim.Flow) bool { return f.DropExpired || f.Patience > 0 }):
				reason = "at a load of " + load + " it cannot serve all that is offered"
			case server.Overloaded:
				reason = "at a load of " + load + " its queues grow without bound, and a longer run would cost more"
			case server.PeakLoad > 1:
				kind, reason = " at times", "its load is "+load+" on average, and up to "+table.Percent(server.PeakLoad)
			default:
				continue
			}
			if key := [2]string{server.Name, kind}; !noted[key] {
				noted[key] = true
				notes = append(notes, fmt.Sprintf("server %q is overloaded%s: %s", server.Name, kind, reason))
			}
		}
	}
	return notes
}
