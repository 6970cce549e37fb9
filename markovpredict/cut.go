package markovpredict

import (
	"math"
	"slices"
)

// A cut keeps the states n with n[i] ≤ limit[i] and Σ weight[i]·n[i] ≤ budget.
// The second bound drops the corners of the box, where several queues are long
// at once: most of its states, and almost none of its probability.
type cut struct {
	limit  []int
	weight []float64
	budget float64
}

// newCut leaves out states of total probability about e^−depth.
//
// The tail of the unfinished work decays at a rate θ that does not depend on the
// shares, which bounds Σ n[i]·ln(μ[i]/(μ[i]−θ)). And a flow whose share alone
// would carry its load is no worse off than an M/M/1 queue of that speed.
func newCut(c chain, depth float64) cut {
	workers := float64(c.workers)
	decay := workDecay(c)
	shares := 0.0
	for _, share := range c.share {
		shares += share
	}
	var k cut
	for _, service := range c.service {
		// However rare a flow is, keep room for a few of its messages.
		k.weight = append(k.weight, min(-math.Log1p(-decay/(workers*service)), depth/4))
	}
	k.budget = depth + (workers-1)*slices.Max(k.weight)
	for i, weight := range k.weight {
		limit := k.budget / weight
		if alone := c.arrival[i] / (workers * c.service[i] * c.share[i] / shares); alone < 1 {
			limit = min(limit, workers+1-depth/math.Log(alone))
		}
		k.limit = append(k.limit, int(min(limit, math.MaxInt32)))
	}
	return k
}

// workDecay solves Σ λ[i]/(workers·μ[i] − θ) = 1 for θ, by bisection.
func workDecay(c chain) float64 {
	workers := float64(c.workers)
	low, high := 0.0, workers*slices.Min(c.service)
	for range 50 {
		mid, sum := (low+high)/2, 0.0
		for i, rate := range c.arrival {
			sum += rate / (workers*c.service[i] - mid)
		}
		if sum < 1 {
			low = mid
		} else {
			high = mid
		}
	}
	return low
}

// lines visits, in lexicographic order, each combination of the queues other than
// `along`, with how many lengths that queue can take beside them. It stops, and
// returns false, when visit does.
func (k cut) lines(along int, visit func(queues []int32, length int) bool) bool {
	queues := make([]int32, len(k.limit))
	most := func(i int, spent float64) int {
		return int(min(float64(k.limit[i]), max(k.budget-spent, 0)/k.weight[i]))
	}
	var descend func(i int, spent float64) bool
	descend = func(i int, spent float64) bool {
		switch i {
		case len(queues):
			return visit(queues, most(along, spent)+1)
		case along:
			return descend(i+1, spent)
		}
		for n := range most(i, spent) + 1 {
			queues[i] = int32(n)
			if !descend(i+1, spent+float64(n)*k.weight[i]) {
				return false
			}
		}
		return true
	}
	return descend(0, 0)
}

// longest is the queue with the highest limit.
func (k cut) longest() int { return slices.Index(k.limit, slices.Max(k.limit)) }

// fits says whether the cut keeps at most maxStates states.
func (k cut) fits(maxStates int) bool {
	return k.lines(k.longest(), func(_ []int32, length int) bool {
		maxStates -= length
		return maxStates >= 0
	})
}
