package smbs

import (
	"context"
	"math"
	"slices"

	"github.com/actord/actord/qos"
)

// A spread is the shape of a distribution of delays, in multiples of its mean.
type spread []bucket

type bucket struct{ delay, probability float64 }

func (s spread) cost(q qos.Func, meanDelay float64) (mean float64) {
	for _, b := range s {
		mean += b.probability * q.Cost(duration(b.delay*meanDelay))
	}
	return mean
}

// normalized makes the probabilities add up to 1, and the mean 1.
func (s spread) normalized() spread {
	s = slices.DeleteFunc(s, func(b bucket) bool { return b.probability == 0 })
	var total, sum float64
	for _, b := range s {
		total += b.probability
		sum += b.probability * b.delay
	}
	if sum == 0 {
		return spread{{1, 1}}
	}
	for i, b := range s {
		s[i] = bucket{b.delay * total / sum, b.probability / total}
	}
	return s
}

var exponentialSpread = func() (s spread) {
	// Buckets widen with the delay, out to where e^−delay no longer matters to a high power.
	for from, to := 0.0, 0.01; from < 40; from, to = to, to*1.04 {
		s = append(s, bucket{(from + to) / 2, math.Exp(-from) - math.Exp(-to)})
	}
	return s.normalized()
}()

func atMean(_ context.Context, n *network, _ Trial) ([]spread, error) {
	return slices.Repeat([]spread{{{1, 1}}}, len(n.stages)), nil
}

func exponentially(_ context.Context, n *network, _ Trial) ([]spread, error) {
	return slices.Repeat([]spread{exponentialSpread}, len(n.stages)), nil
}

func asReplayed(ctx context.Context, n *network, t Trial) ([]spread, error) {
	const perDoubling, doublings = 16, 64 // from a nanosecond up
	spreads := make([]spread, len(n.stages))
	err := n.replay(ctx, newWorkload(n, t), n.weights(nil), func(stage int, delay, count float64) {
		if spreads[stage] == nil {
			spreads[stage] = make(spread, perDoubling*doublings)
		}
		b := &spreads[stage][int(perDoubling*math.Log2(1+float64(duration(delay))))]
		b.probability += count
		b.delay += (delay - b.delay) * count / b.probability
	})
	for i, s := range spreads {
		spreads[i] = s.normalized()
	}
	return spreads, err
}
