package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/markovpredict"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/runtime/sim"
)

func init() {
	register("optimize", "Find the shares of each server that make a scenario cheapest.", &optimizeCommand{})
}

type optimizeCommand struct {
	Scenario  string `arg:"" help:"A scenario file, or the name of a built-in one."`
	Evaluator string `enum:"replay,cost-of-mean,exponential,histogram" default:"replay" help:"How to predict the cost of shares: ${enum}."`
	Visits    int    `placeholder:"N" help:"Sample about N passages of a message through a stage. The default is up to 30 million."`
	Seed      uint64 `default:"1" help:"Seed for the search."`
	JSON      bool   `help:"Print the result as JSON."`
}

var evaluators = map[string]smbs.Evaluator{
	"replay":       smbs.Replay(),
	"cost-of-mean": smbs.CostOfMean(),
	"exponential":  smbs.Exponential(),
	"histogram":    smbs.Histogram(),
}

type optimum struct {
	MeanCost    float64     `json:"mean_cost"`
	CurrentCost float64     `json:"current_cost"`
	EqualCost   float64     `json:"equal_cost"`
	Shares      smbs.Shares `json:"shares"`
	Overloaded  []string    `json:"overloaded,omitempty"`
}

func (c *optimizeCommand) Run(ctx context.Context, con *console) error {
	if c.Visits < 0 {
		return usageError{errors.New("--visits must not be negative")}
	}
	model, err := scenario.Load(c.Scenario)
	if err != nil {
		return err
	}
	problem, current, err := model.Problem()
	if err != nil {
		return err
	}
	bar := con.progress("optimizing")
	found, err := smbs.Optimize(ctx, problem, smbs.Options{
		Current: current, Evaluator: evaluators[c.Evaluator], Visits: c.Visits, Seed: c.Seed, Progress: bar.set,
	})
	bar.finish()
	if errors.Is(err, markovpredict.ErrOverloaded) {
		return fmt.Errorf("%w, or use --evaluator replay", err)
	} else if err != nil {
		return err
	}
	if math.IsInf(max(found.CurrentCost, found.EqualCost), 1) {
		return errors.New("the costs are too large to add up; scale the cost functions down")
	}
	for _, server := range found.Overloaded {
		con.notef("server %q is overloaded: the shares decide who falls behind, and the cost may grow without bound", server)
	}
	if slices.ContainsFunc(model.Flows, func(f sim.Flow) bool { return len(f.Arrivals.Bursts) > 0 }) {
		con.notef("the shares are for the long run, and ignore bursts that happen once")
	}
	if c.JSON {
		return con.printJSON(optimum{found.MeanCost, found.CurrentCost, found.EqualCost, found.Shares, found.Overloaded})
	}

	shares := table.New("server", "flow", "share").Labels(2)
	for _, server := range model.Servers {
		for _, flow := range model.Flows {
			if share, ok := found.Shares[server.Name][flow.Name]; ok {
				shares.Add(server.Name, flow.Name, fmt.Sprintf("%.3f%%", 100*share))
			}
		}
	}
	costs := table.New("shares", "predicted mean cost")
	costs.Add("these", table.Number(found.MeanCost))
	costs.Add("the scenario's", table.Number(found.CurrentCost))
	costs.Add("equal", table.Number(found.EqualCost))
	return con.print(shares.String() + "\n" + costs.String())
}
