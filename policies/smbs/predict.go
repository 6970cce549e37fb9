package smbs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/actord/actord/markovpredict"
)

// A Prediction is what the Markov model expects of a whole Problem.
type Prediction struct {
	Flows   []FlowPrediction   // in the Problem's order
	Servers []ServerPrediction // those that have work, in the order of first use
}

// A FlowPrediction holds one flow's means.
type FlowPrediction struct {
	Name      string
	MeanQueue float64       // messages waiting or in service, on all servers
	MeanDelay time.Duration // of its delivered messages
}

// A ServerPrediction is one server's chain.
type ServerPrediction struct {
	Name  string
	Load  float64
	Flows []string // whose Queues these are
	markovpredict.Prediction
}

// Predict applies the Markov model to each server in turn, and adds up the delays
// along each flow. A flow's stages on one server count as one queue. Arrivals are
// taken to be Poisson at their mean rate, service times to be exponential, and
// every stage to have a replica on each worker. The error for an overloaded
// server wraps [markovpredict.ErrOverloaded].
//
// Beyond 8 servers, the default effort for each falls in proportion, to a 32nd at least.
func Predict(ctx context.Context, p Problem, shares Shares, o markovpredict.Options) (Prediction, error) {
	n, err := newNetwork(p)
	if err != nil {
		return Prediction{}, err
	}
	if err := shares.check(); err != nil {
		return Prediction{}, err
	}
	result, _, err := n.predict(ctx, n.weights(shares), n.rationed(o))
	return result, err
}

// rationed divides the default effort of a few servers among many.
func (n *network) rationed(o markovpredict.Options) markovpredict.Options {
	const few, leastPart, transitions, states = 8, 1.0 / 32, 12_000_000, 200_000
	if part := max(few/float64(len(n.servers)), leastPart); part < 1 {
		o.Transitions = cmp.Or(o.Transitions, int(part*transitions))
		if o.Method == "" {
			o.MaxStates = cmp.Or(o.MaxStates, int(part*states))
		}
	}
	return o
}

// predict also returns the mean age, in seconds, of the messages that leave each stage.
func (n *network) predict(ctx context.Context, weights []float64, o markovpredict.Options) (Prediction, []float64, error) {
	result := Prediction{Flows: make([]FlowPrediction, len(n.flows))}
	slowdown := make([]float64, len(n.tenants)) // time on the server for each second of service
	for _, s := range n.servers {
		model := markovpredict.Server{Workers: s.workers}
		var working []int
		var names []string
		for _, i := range s.tenants {
			if t := n.tenants[i]; t.busy > 0 {
				service := max(duration(t.busy/t.entering), 1)
				// The rate takes up the rounding of the service time, so that the load is kept.
				model.Flows = append(model.Flows, markovpredict.Flow{Rate: t.busy / service.Seconds(), Service: service, Share: weights[i]})
				working, names = append(working, i), append(names, n.flows[t.flow])
			}
		}
		if len(working) == 0 {
			continue
		}
		chain, err := markovpredict.Predict(ctx, model, o)
		if err != nil {
			return Prediction{}, nil, fmt.Errorf("server %q: %w", s.name, err)
		}
		for at, i := range working {
			slowdown[i] = chain.Queues[at].MeanLength / n.tenants[i].busy
			result.Flows[n.tenants[i].flow].MeanQueue += chain.Queues[at].MeanLength
		}
		result.Servers = append(result.Servers, ServerPrediction{s.name, model.Load(), names, chain})
	}

	ages := n.ages(slowdown)
	sums, rates := make([]float64, len(n.flows)), make([]float64, len(n.flows))
	for i, s := range n.stages {
		sums[s.flow] += s.delivered() * ages[i]
		rates[s.flow] += s.delivered()
	}
	for i, name := range n.flows {
		if result.Flows[i].Name = name; rates[i] > 0 {
			result.Flows[i].MeanDelay = duration(sums[i] / rates[i])
		}
	}
	return result, ages, nil
}

// ages is the mean age of the messages that leave each stage, if each tenant's service is slowed so much.
func (n *network) ages(slowdown []float64) []float64 {
	ages := make([]float64, len(n.stages))
	for i, s := range n.stages {
		ages[i] += s.link + s.service*slowdown[s.tenant]
		for _, next := range s.next {
			if s.rate > 0 {
				ages[next] += ages[i] * s.rate * s.selectivity / n.stages[next].rate
			}
		}
	}
	return ages
}
