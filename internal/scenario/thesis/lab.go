package main

import (
	"context"
	"slices"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/runtime/sim"
)

// A lab runs simulations of one length, all on the same seed.
type lab struct{ messages int64 }

// A setting is one way to schedule.
type setting struct {
	name      string
	policy    policies.Policy
	feedback  feedback.Mode
	reorders  bool
	evaluator smbs.Evaluator // if set, it chooses the shares
}

func (l lab) run(ctx context.Context, model sim.Model, s setting) (sim.Result, error) {
	model.Messages, model.Flows = l.messages, slices.Clone(model.Flows)
	for i := range model.Flows {
		model.Flows[i].Unordered = s.reorders
	}
	config := sim.Config{Policy: s.policy, Feedback: s.feedback, Seed: 1}
	if s.evaluator != nil {
		problem, _, err := model.Problem()
		if err != nil {
			return sim.Result{}, err
		}
		visits := 3 * int(l.messages) * min(len(model.Flows)-1, 6)
		best, err := smbs.Optimize(ctx, problem, smbs.Options{Evaluator: s.evaluator, Visits: visits, Parallel: 1})
		if err != nil {
			return sim.Result{}, err
		}
		config.Shares = best.Shares
	}
	return sim.Run(ctx, model, config)
}

// againstFIFO plots each setting's mean cost over FIFO's. Those that reorder are dashed.
func (l lab) againstFIFO(title, xLabel string, x []float64, model func(x float64) sim.Model, settings ...setting) panel {
	p := panel{Lines: chart.Lines{Title: title, XLabel: xLabel, YLabel: "mean cost / FIFO's"}, x: x}
	for _, s := range settings {
		p.Series = append(p.Series, chart.Series{Name: s.name, Dashed: s.reorders})
	}
	p.measure = func(ctx context.Context, x float64) (ratios []float64, err error) {
		fifo, err := l.run(ctx, model(x), setting{policy: policies.FIFO()})
		if err != nil {
			return nil, err
		}
		for _, s := range settings {
			result, err := l.run(ctx, model(x), s)
			if err != nil {
				return nil, err
			}
			ratios = append(ratios, result.MeanCost/fifo.MeanCost)
		}
		return ratios, nil
	}
	return p
}
