package smbs

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/markovpredict"
)

// An Evaluator predicts what shares would cost.
type Evaluator interface {
	// Costs returns the mean cost of a delivered message under each candidate. If it
	// samples, it should put every candidate to the same sample. The problem may be
	// a part of the one given to Optimize that shares no server with the rest.
	Costs(ctx context.Context, p Problem, candidates []Shares, t Trial) ([]float64, error)
}

// A Trial says how hard an Evaluator should work.
type Trial struct {
	Seed     uint64
	Visits   int // about how many passages of a message through a stage to sample for each candidate
	Parallel int // how many goroutines it may use; 0 means 1
}

// Replay is the default evaluator. It runs a sample of messages through the
// servers and averages their costs, so it sees what a model of means cannot: the
// tail of the delay, phases, batches and overload.
func Replay() Evaluator { return replayer{} }

// CostOfMean is the thesis's evaluator: the cost of each flow's mean delay in the
// Markov model. It is right only for linear costs. Like [Exponential] and
// [Histogram], it fails on an overloaded server, which has no mean delay.
func CostOfMean() Evaluator { return modeller{atMean} }

// Exponential takes the mean delay from the Markov model, and averages the cost
// over an exponential distribution of that mean.
func Exponential() Evaluator { return modeller{exponentially} }

// Histogram takes the mean delay from the Markov model, and averages the cost over
// a histogram of delays, replayed once under equal shares and stretched to that mean.
func Histogram() Evaluator { return modeller{asReplayed} }

type replayer struct{}

func (replayer) Costs(ctx context.Context, p Problem, candidates []Shares, t Trial) ([]float64, error) {
	n, err := newNetwork(p)
	if err != nil {
		return nil, err
	}
	w := newWorkload(n, t)
	return each(candidates, t, func(shares Shares) (float64, error) {
		costs, counts := make([]float64, len(n.stages)), make([]float64, len(n.stages))
		err := n.replay(ctx, w, n.weights(shares), func(stage int, delay, count float64) {
			costs[stage] += count * n.stages[stage].cost.Cost(duration(delay))
			counts[stage] += count
		})
		return n.meanCost(func(stage int) float64 {
			if counts[stage] == 0 {
				return 0
			}
			return costs[stage] / counts[stage]
		}), err
	})
}

// meanCost weights each sink's mean cost by the rate at which it delivers.
func (n *network) meanCost(atSink func(stage int) float64) (mean float64) {
	total := n.delivered()
	for i := range n.stages {
		if rate := n.stages[i].delivered(); rate > 0 {
			mean += rate / total * atSink(i)
		}
	}
	return mean
}

// modeller spreads the Markov model's mean delays out, by stage, in some shape.
type modeller struct {
	spreads func(context.Context, *network, Trial) ([]spread, error)
}

func (m modeller) Costs(ctx context.Context, p Problem, candidates []Shares, t Trial) ([]float64, error) {
	n, err := newNetwork(p)
	if err != nil {
		return nil, err
	}
	spreads, err := m.spreads(ctx, n, t)
	if err != nil {
		return nil, err
	}
	// About the time that a replay would take.
	visits := max(t.Visits/len(n.servers), 1000)
	options := markovpredict.Options{MaxStates: min(visits/25, 200_000), Transitions: 2 * visits, Seed: t.Seed}
	return each(candidates, t, func(shares Shares) (float64, error) {
		_, ages, err := n.predict(ctx, n.weights(shares), options)
		if err != nil {
			return 0, err
		}
		return n.meanCost(func(stage int) float64 { return spreads[stage].cost(n.stages[stage].cost, ages[stage]) }), nil
	})
}

func each(candidates []Shares, t Trial, cost func(Shares) (float64, error)) ([]float64, error) {
	costs := make([]float64, len(candidates))
	var group errgroup.Group
	group.SetLimit(max(t.Parallel, 1))
	for i, shares := range candidates {
		group.Go(func() (err error) {
			if err = shares.check(); err == nil {
				costs[i], err = cost(shares)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return costs, nil
}

func duration(seconds float64) time.Duration {
	if ns := seconds * 1e9; ns < math.MaxInt64 {
		return time.Duration(ns)
	}
	return math.MaxInt64
}
