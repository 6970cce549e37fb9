package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/markovpredict"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/runtime/sim"
)

func init() {
	register("predict", "Predict each flow's mean queue and delay under a scenario's shares.", &predictCommand{})
}

type predictCommand struct {
	Scenario string `arg:"" help:"A scenario file, or the name of a built-in one."`
	Method   string `enum:"auto,exact,sampled" default:"auto" help:"How to solve each server's chain: exact, sampled, or auto, which is exact where that is quick."`
	Seed     uint64 `default:"1" help:"Seed for the sampled method."`
	JSON     bool   `help:"Print the result as JSON."`
}

type prediction struct {
	Method  markovpredict.Method `json:"method"` // sampled, if any server was
	Flows   []flowPrediction     `json:"flows"`
	Servers []serverPrediction   `json:"servers"`
}

type flowPrediction struct {
	Name        string  `json:"name"`
	MeanQueue   float64 `json:"mean_queue"`
	MeanDelayMS float64 `json:"mean_delay_ms"`
}

type serverPrediction struct {
	Name              string               `json:"name"`
	Load              float64              `json:"load"`
	Method            markovpredict.Method `json:"method"`
	States            int                  `json:"states"`
	CutMass           float64              `json:"cut_mass"`
	ConservationError float64              `json:"conservation_error"`
	StandardError     float64              `json:"standard_error"` // the largest of any flow
}

func (c *predictCommand) Run(ctx context.Context, con *console) error {
	model, err := scenario.Load(c.Scenario)
	if err != nil {
		return err
	}
	problem, shares, err := model.Problem()
	if err != nil {
		return err
	}
	options := markovpredict.Options{Seed: c.Seed}
	if c.Method != "auto" {
		options.Method = markovpredict.Method(c.Method)
	}
	found, err := smbs.Predict(ctx, problem, shares, options)
	if err != nil {
		return err
	}
	if ignored := beyondMarkov(model.Model); len(ignored) > 0 {
		con.notef(`the model takes arrivals as Poisson and service as exponential, and so ignores this scenario's %s; "actord sim --policy sharing" does not`,
			strings.Join(ignored, ", "))
	}

	result := prediction{Method: markovpredict.Exact}
	flows := table.New("flow", "mean queue", "mean delay")
	for _, f := range found.Flows {
		result.Flows = append(result.Flows, flowPrediction{f.Name, f.MeanQueue, milliseconds(f.MeanDelay)})
		flows.Add(f.Name, table.Number(f.MeanQueue), table.Duration(f.MeanDelay))
	}
	servers := table.New("server", "method", "load", "states", "mass at cut", "sampling error", "conservation error").Labels(2)
	for _, s := range found.Servers {
		worst := 0
		for i, q := range s.Queues {
			if q.StandardError > s.Queues[worst].StandardError {
				worst = i
			}
		}
		noise := s.Queues[worst].StandardError
		result.Servers = append(result.Servers, serverPrediction{s.Name, s.Load, s.Method, s.States, s.CutMass, s.ConservationError, noise})
		states, cutMass, sampling := table.Count(int64(s.States)), fmt.Sprintf("%.1e", s.CutMass), table.None
		if s.Method == markovpredict.Sampled {
			result.Method = s.Method
			states, cutMass, sampling = table.None, table.None, table.Percent(noise)
		}
		servers.Add(s.Name, string(s.Method), table.Percent(s.Load), states, cutMass, sampling, fmt.Sprintf("%.1e", s.ConservationError))
		if noise > 0.1 {
			con.notef("the figures of flow %q on server %q are rough: the sample was too short for so rare a flow or so high a load", s.Flows[worst], s.Name)
		}
	}
	if c.JSON {
		return con.printJSON(result)
	}
	return con.print(flows.String() + "\n" + servers.String())
}

// beyondMarkov lists what a model has that the Markov chain does not.
func beyondMarkov(model sim.Model) (features []string) {
	note := func(has bool, feature string) {
		if has && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	for _, f := range model.Flows {
		note(f.Arrivals.Regular, "regular arrivals")
		note(f.Arrivals.Batch > 1, "batches")
		note(len(f.Arrivals.Phases) > 0, "phases")
		note(len(f.Arrivals.Bursts) > 0, "bursts")
		note(len(f.Classes)+len(f.Tenants) > 0, "classes and tenants")
		note(f.Patience > 0 || f.DropExpired, "drops")
		note(f.Subscribes != "", "subscriptions")
		for _, s := range f.Stages {
			note(s.Distribution != sim.Exponential, "service distributions")
			note(s.Fails > 0, "failures")
		}
	}
	note(slices.ContainsFunc(model.Servers, func(s sim.Server) bool { return s.Rate > 0 }), "rate limits")
	return features
}
