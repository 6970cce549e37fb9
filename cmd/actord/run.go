package main

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/planning"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/sim"
)

const defaultRunLength = 10 * time.Second

func init() {
	register("run", "Run a scenario live, on real CPU work, under each policy in turn.", &runCommand{})
}

type runCommand struct {
	trialFlags
	For *time.Duration `placeholder:"TIME" help:"For how long messages arrive under each policy. The default is the file's \"for\", or else its messages for up to 10s."`
}

func (c *runCommand) Run(ctx context.Context, con *console) error {
	chosen, err := c.policies(livePolicies())
	if err != nil {
		return err
	}
	if c.For != nil && *c.For <= 0 {
		return usageError{errors.New("--for must be above zero")}
	}
	s, err := c.load()
	if err != nil {
		return err
	}
	loads, err := s.Loads()
	if err != nil {
		return err
	}
	model := s.Model
	if c.For != nil {
		model.Messages, model.For = 0, *c.For
	} else if model.For == 0 {
		model.For = defaultRunLength
	}
	overloaded := warnOfLoad(con, model.Servers, loads)
	stages, _ := s.StageLoads() // it fails as Loads does
	for _, stage := range stages {
		if stage.Load >= 1 && loads[stage.Server] < 1 {
			overloaded = true
			con.notef("stage %q of flow %q is overloaded: the load of its replicas is %s", stage.Stage, stage.Flow, table.Percent(stage.Load))
		}
	}

	var outcomes []outcome
	for i, policy := range chosen {
		stop := showTime(con.progress(fmt.Sprintf("%s (%d of %d)", policy.Name(), i+1, len(chosen))), model.For)
		start := time.Now()
		report, runErr := c.runLive(ctx, model, s.Burst, policy)
		stop()
		if runErr != nil {
			err = fmt.Errorf("%s under %s: %w", c.File, policy.Name(), runErr)
			break
		}
		o := liveOutcome(model, policy, report)
		o.Overloaded = overloaded
		if report.Burst != nil {
			o.addDecisions(report.Burst.Decisions, start)
			o.Reactions = report.Burst.Counts[burst.Limit] // the report lists only the latest
		}
		outcomes = append(outcomes, o)
	}
	if len(outcomes) == 0 {
		return err
	}
	// After an interrupt, the policies that had finished are still worth seeing.
	return errors.Join(c.show(con, outcomes), err)
}

func (c *runCommand) runLive(ctx context.Context, model sim.Model, control burst.Config, policy policies.Policy) (runtime.Report, error) {
	live := scenario.Live{Model: model, Seed: c.Seed}
	options := append(live.Options(), runtime.WithPolicy(policy), runtime.WithFeedback(c.feedback()), runtime.WithDrainTimeout(100*time.Millisecond))
	options = append(options, runtime.WithBurstControl(control))
	return runtime.Run(ctx, live.Flows(), options...)
}

// warnOfLoad says before a run what will distort it, and reports whether a server is overloaded.
func warnOfLoad(con *console, servers []sim.Server, loads map[string]float64) (overloaded bool) {
	workers := 0
	for _, server := range servers {
		load := loads[server.Name]
		if load > 0 {
			workers += server.Workers
		}
		if load >= 1 {
			overloaded = true
			con.notef("server %q is overloaded: at a load of %s its queues grow, and must drain after the arrivals end", server.Name, table.Percent(load))
		}
	}
	if cores := goruntime.GOMAXPROCS(0); workers >= cores {
		con.notef("the scenario has %d workers and this machine %d cores; without a core for each and one to spare, delays are longer than simulated", workers, cores)
	}
	return overloaded
}

// showTime moves a bar along with the clock, until stop is called.
func showTime(bar progress, length time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var moving sync.WaitGroup
	moving.Go(func() {
		defer bar.finish()
		for start, ticks := time.Now(), time.Tick(250*time.Millisecond); ; {
			select {
			case <-ticks:
				bar.set(float64(time.Since(start)) / float64(length))
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		moving.Wait()
	}
}

func liveOutcome(model sim.Model, policy policies.Policy, report runtime.Report) outcome {
	o := outcome{Policy: policy.Name(), MeanCost: report.MeanCost}
	for _, spec := range model.Flows {
		f, _ := report.Flow(spec.Name)
		whole := flowOutcome{
			Name: f.Name, Delivered: f.Delivered, Dropped: f.Dropped, Failed: f.Failed, OnTime: f.OnTime, MeanCost: f.MeanCost, Unmet: f.Objective.Unmet,
		}.withDelays(spec.Cost, f.Mean, f.P99)
		for _, c := range f.Classes {
			whole.Parts = append(whole.Parts, flowOutcome{
				Name: c.Name, Delivered: c.Delivered, Dropped: c.Dropped, Failed: c.Failed, OnTime: c.OnTime, MeanCost: c.MeanCost, Unmet: c.Objective.Unmet,
			}.withDelays(planning.CostOf(spec, c.Name, ""), c.Mean, c.P99))
		}
		o.Flows = append(o.Flows, whole)
	}
	return o
}
