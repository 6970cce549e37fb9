package sim

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/policies/smbs"
)

const (
	minShare = 1e-9
	maxShare = 1e9
)

// StaticSharing gives each flow its share of a server even while the others
// are idle, and lets the rest go to waste. It is a baseline for the simulator;
// anywhere else it acts as [policies.Sharing].
func StaticSharing() policies.Policy { return staticSharing{} }

type staticSharing struct{}

func (staticSharing) Name() string { return "static-sharing" }

func (staticSharing) NewPicker(s policies.Server) policies.Picker {
	return policies.Sharing().NewPicker(s)
}

// Problem returns the model as package smbs sees it, which is without its
// bursts, and the flows' own shares. It fails as Resolve does.
func (m Model) Problem() (smbs.Problem, smbs.Shares, error) {
	m, err := m.Resolve()
	if err != nil {
		return smbs.Problem{}, nil, err
	}
	problem, shares := m.problem()
	return problem, shares, nil
}

func (m Model) problem() (smbs.Problem, smbs.Shares) {
	problem, shares := smbs.Problem{Workers: map[string]int{}}, smbs.Shares{}
	for _, server := range m.Servers {
		problem.Workers[server.Name] = server.Workers
	}
	for _, flow := range m.Flows {
		a := flow.Arrivals
		source := smbs.Source{Rate: 1 / a.Every.Seconds(), Regular: a.Regular, Batch: a.Batch}
		for _, phase := range a.Phases {
			source.Phases = append(source.Phases, smbs.Phase(phase))
		}
		stages := make([]smbs.Stage, len(flow.Stages))
		for i, s := range flow.Stages {
			// The model has no edge that takes a part, so such a stage does that part of the work for each message.
			service := max(chance.Duration(float64(s.Service)*s.Takes), 1)
			stages[i] = smbs.Stage{Server: s.Server, Service: service, Shape: s.shape(), Selectivity: s.Selectivity * s.Takes, Link: s.Link}
			for _, above := range s.After {
				if above == Source {
					source.Next = append(source.Next, i)
				} else {
					stages[above].Next = append(stages[above].Next, i)
				}
			}
			if shares[s.Server] == nil {
				shares[s.Server] = map[string]float64{}
			}
			shares[s.Server][flow.Name] = flow.Share
		}
		problem.Flows = append(problem.Flows, smbs.Flow{Name: flow.Name, Cost: flow.Cost, Sources: []smbs.Source{source}, Stages: stages})
	}
	return problem, shares
}

// shape is the squared mean of the service times, over their variance.
func (s Stage) shape() float64 {
	if len(s.Measured) == 0 {
		return [...]float64{Exponential: 1, Constant: math.Inf(1), Erlang: 4, Hyperexponential: 0.25}[s.Distribution]
	}
	var count, sum, squares float64
	for _, m := range s.Measured {
		n, x := float64(m.Count), m.Service.Seconds()
		count, sum, squares = count+n, sum+n*x, squares+n*x*x
	}
	return 1 / max(squares*count/(sum*sum)-1, 0)
}

func checkShares(model Model, shares smbs.Shares) error {
	_, known := model.problem()
	for _, server := range slices.Sorted(maps.Keys(shares)) {
		for _, flow := range slices.Sorted(maps.Keys(shares[server])) {
			if _, ok := known[server][flow]; !ok {
				return fmt.Errorf("shares: there is no flow %q on a server %q", flow, server)
			}
			if share := shares[server][flow]; !(share >= 0 && share <= maxShare) {
				return fmt.Errorf("shares: flow %q has %v of server %q; a share is from 0 to 1e9", flow, share, server)
			}
		}
	}
	return nil
}

// withBestShares runs the search, which takes the first part of the progress.
func withBestShares(ctx context.Context, model Model, config Config) (Config, error) {
	const searchPart = 0.8
	report := config.Progress
	problem, current := model.problem()
	options := smbs.Options{Current: current, Seed: config.Seed, Progress: func(done float64) { report(searchPart * done) }}
	if !slices.ContainsFunc(model.Servers, func(s Server) bool { return len(current[s.Name]) > 1 }) {
		options.Visits = 1 // there is nothing to choose, and the predicted cost is not needed
	}
	best, err := smbs.Optimize(ctx, problem, options)
	if err != nil {
		return config, fmt.Errorf("searching for shares: %w", err)
	}
	config.Shares = best.Shares
	config.Progress = func(done float64) { report(searchPart + (1-searchPart)*done) }
	return config, nil
}
