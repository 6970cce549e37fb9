package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

const (
	ms      = time.Millisecond
	service = 10 * ms // the mean, of every stage
)

var (
	loads = []float64{0.3, 0.5, 0.6, 0.7, 0.8, 0.9}

	thesisSMBS     = setting{name: "smbs, cost of mean", policy: policies.SMBS(), evaluator: smbs.CostOfMean()}
	replaySMBS     = setting{name: "smbs", policy: policies.SMBS(), evaluator: smbs.Replay()}
	dqcNR          = setting{name: "dqc-nr", policy: policies.DQCNR()}
	lookahead      = setting{name: "lookahead", policy: policies.Lookahead()}
	dqcReordering  = setting{name: "dqc, unordered", policy: policies.DQC(), reorders: true}
	lookReordering = setting{name: "lookahead, unord.", policy: policies.Lookahead(), reorders: true}
)

// A shape is the costs of two flows.
type shape struct {
	name string
	a, b qos.Func
}

var (
	linear    = shape{"Linear", qos.Linear(1), qos.Linear(100)}
	convex    = shape{"Convex", qos.Convex(1, 2), qos.Convex(10, 2)}
	concave   = shape{"Concave", qos.Concave(2, 200, 1), qos.Concave(10, 200, 1)}
	sigmoid   = shape{"Sigmoid", qos.Sigmoid(1, 100*ms, 10*ms), qos.Sigmoid(1, 180*ms, 40*ms)}
	mixed     = shape{"Sigmoid and linear", qos.Sigmoid(1, 100*ms, 10*ms), qos.Linear(1)}
	deadlines = shape{"Deadlines", qos.Deadline(60*ms, 1), qos.Deadline(200*ms, 1)}
)

func (s shape) at(load float64) sim.Model {
	return sim.Model{Flows: []sim.Flow{flow(s.a, load/2, "a"), flow(s.b, load/2, "a")}}
}

// flow puts the given load on each of the servers, in turn.
func flow(cost qos.Func, load float64, servers ...string) sim.Flow {
	f := sim.Flow{Cost: cost, Arrivals: sim.Arrivals{Every: time.Duration(float64(service) / load)}}
	for _, server := range servers {
		f.Stages = append(f.Stages, sim.Stage{Server: server, Service: service})
	}
	return f
}

func (l lab) figures() []figure {
	return []figure{l.byLoad(), l.byFlows(), l.staticSharing(), l.costOfMean(), l.twoServers()}
}

func (l lab) byLoad() figure {
	f := figure{name: "load"}
	for _, s := range []shape{linear, convex, concave, sigmoid, mixed, deadlines} {
		f.panels = append(f.panels, l.againstFIFO(s.name, "load", loads, s.at,
			replaySMBS, thesisSMBS, dqcNR, lookahead, dqcReordering, lookReordering))
	}
	return f
}

func (l lab) byFlows() figure {
	by := func(title string, slope func(i int) int) panel {
		return l.againstFIFO(title, "flows", []float64{2, 4, 8, 16, 32}, func(n float64) (m sim.Model) {
			for i := range int(n) {
				m.Flows = append(m.Flows, flow(qos.Linear(float64(slope(i))), 0.9/n, "a"))
			}
			return m
		}, replaySMBS, dqcNR, lookahead)
	}
	return figure{"flows", []panel{
		by("Slopes 1, 2, 3 and so on", func(i int) int { return i + 1 }),
		by("Slopes 1 and 2, half each", func(i int) int { return i%2 + 1 }),
	}}
}

func (l lab) staticSharing() figure {
	p := panel{
		Lines: chart.Lines{Title: "Two flows with equal shares", XLabel: "load", YLabel: "mean delay, static / dynamic"},
		x:     []float64{0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9},
	}
	imbalances := []float64{1, 1.5, 2, 4}
	for _, times := range imbalances {
		p.Series = append(p.Series, chart.Series{Name: fmt.Sprintf("rates %v to 1", times)})
	}
	p.measure = func(ctx context.Context, load float64) (ratios []float64, err error) {
		for _, times := range imbalances {
			slow := load / (times + 1)
			if load-slow >= 0.5 { // the faster flow outgrows its half
				ratios = append(ratios, math.Inf(1))
				continue
			}
			model := sim.Model{Flows: []sim.Flow{flow(qos.Linear(1), load-slow, "a"), flow(qos.Linear(1), slow, "a")}}
			static, err := l.run(ctx, model, setting{policy: sim.StaticSharing()})
			if err != nil {
				return nil, err
			}
			dynamic, err := l.run(ctx, model, setting{policy: policies.Sharing()})
			if err != nil {
				return nil, err
			}
			ratios = append(ratios, static.MeanCost/dynamic.MeanCost)
		}
		return ratios, nil
	}
	return figure{"static", []panel{p}}
}

func (l lab) costOfMean() figure {
	f := figure{name: "evaluators"}
	evaluators := []smbs.Evaluator{smbs.Replay(), smbs.CostOfMean(), smbs.Exponential(), smbs.Histogram()}
	for _, s := range []shape{convex, concave, sigmoid, deadlines} {
		p := panel{x: loads, Lines: chart.Lines{
			Title: s.name, XLabel: "load", YLabel: "predicted / simulated cost",
			Series: []chart.Series{{Name: "replay"}, {Name: "cost of mean"}, {Name: "exponential"}, {Name: "histogram"}},
		}}
		p.measure = func(ctx context.Context, load float64) (ratios []float64, err error) {
			model := s.at(load)
			model.Flows[0].Share = 3
			truth, err := l.run(ctx, model, setting{policy: policies.Sharing()})
			if err != nil {
				return nil, err
			}
			problem, shares, err := model.Problem()
			if err != nil {
				return nil, err
			}
			for _, e := range evaluators {
				costs, err := e.Costs(ctx, problem, []smbs.Shares{shares}, smbs.Trial{Visits: int(l.messages)})
				if err != nil {
					return nil, err
				}
				ratios = append(ratios, costs[0]/truth.MeanCost)
			}
			return ratios, nil
		}
		f.panels = append(f.panels, p)
	}
	return f
}

func (l lab) twoServers() figure {
	f := figure{name: "feedback"}
	for _, through := range []struct {
		name string
		cost qos.Func
	}{{"Loose", qos.Sigmoid(100, 200*ms, 10*ms)}, {"Tight", qos.Sigmoid(100, 40*ms, 2*ms)}} {
		model := func(slope float64) sim.Model {
			local := qos.Linear(slope)
			return sim.Model{Flows: []sim.Flow{flow(through.cost, 0.45, "a", "b"), flow(local, 0.45, "a"), flow(local, 0.45, "b")}}
		}
		by := func(title string, settings ...setting) panel {
			return l.againstFIFO(through.name+" deadline, "+title, "slope of the local flows", []float64{10, 50, 100, 200}, model, settings...)
		}
		modes := func(s setting, name string) (settings []setting) {
			for _, s.feedback = range []feedback.Mode{feedback.None, feedback.Service, feedback.Queueing} {
				s.name = name + ", " + s.feedback.String()
				settings = append(settings, s)
			}
			return settings
		}
		look := lookReordering
		look.name = "lookahead"
		f.panels = append(f.panels,
			by("unordered", append(modes(dqcReordering, "dqc"), look)...),
			by("ordered", append(modes(dqcNR, "dqc-nr"), lookahead, replaySMBS, thesisSMBS)...))
	}
	return f
}
