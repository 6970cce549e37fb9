package markovpredict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// Method is a way to find the chain's mean queue lengths.
type Method string

const (
	// Exact solves the balance equations of the chain, cut where it rarely goes.
	Exact Method = "exact"
	// Sampled averages over one long walk through the uncut chain.
	Sampled Method = "sampled"
)

// ErrTooLarge is wrapped by the error for a chain that [Exact] cannot solve within its limits.
var ErrTooLarge = errors.New("the chain is too large to solve exactly")

// Options tune [Predict]. The zero value suits most callers.
type Options struct {
	// Method forces a method. By default it is Exact where that fits, else Sampled.
	Method Method
	// MaxStates bounds the exact chain, at some 60 to 150 bytes a state, up to 100 million.
	// The default is 200,000, or 5 million when Method is Exact.
	MaxStates int
	// Transitions is the length of the sampled walk. The default is 12 million.
	Transitions int
	// Seed picks the sampled walk.
	Seed uint64
}

// Prediction is a server's long-run behaviour.
type Prediction struct {
	Method Method
	Queues []Queue // in the order of Server.Flows

	// States is the size of the exact chain, and CutMass the probability of those
	// of its states that turn an arrival away. Both are 0 when sampled.
	States  int
	CutMass float64

	// ConservationError is the relative gap between the result and a law that holds
	// whatever the shares: on one worker the mean unfinished work, on several the
	// mean number that are busy. When sampled, it is the gap before correction.
	ConservationError float64
}

// Queue is the prediction for one flow.
type Queue struct {
	MeanLength float64       // messages waiting or in service
	MeanDelay  time.Duration // from arrival to the end of service

	// StandardError is the sampling error of both means, as a fraction of them. It is 0
	// when exact, and 1 for a flow too rare to sample, whose means are rough estimates.
	StandardError float64
}

// Predict finds each flow's mean queue and delay. It returns early, with the
// context's error, if ctx ends.
func Predict(ctx context.Context, s Server, o Options) (Prediction, error) {
	c, err := newChain(s)
	if err != nil {
		return Prediction{}, err
	}
	if o.MaxStates < 0 || o.MaxStates > 100_000_000 {
		return Prediction{}, fmt.Errorf("MaxStates is %d; it must be from 0 to 100 million", o.MaxStates)
	}
	if o.Transitions < 0 {
		return Prediction{}, fmt.Errorf("a walk cannot have %d transitions", o.Transitions)
	}
	switch o.Method {
	case Exact:
		return solve(ctx, c, cmp.Or(o.MaxStates, 5_000_000))
	case "":
		if p, err := solve(ctx, c, cmp.Or(o.MaxStates, 200_000)); !errors.Is(err, ErrTooLarge) {
			return p, err
		}
		fallthrough
	case Sampled:
		return sample(ctx, c, cmp.Or(o.Transitions, 12_000_000), o.Seed)
	}
	return Prediction{}, fmt.Errorf("unknown method %q; use %q or %q", o.Method, Exact, Sampled)
}

// queueWithDelay applies Little's law to a delay in seconds.
func queueWithDelay(rate, delay float64) Queue {
	q := Queue{MeanLength: rate * delay, MeanDelay: math.MaxInt64}
	if ns := math.Round(delay * 1e9); ns < math.MaxInt64 {
		q.MeanDelay = time.Duration(ns)
	}
	return q
}
