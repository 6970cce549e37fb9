package smbs

import (
	"math"
	"slices"
)

// founders is the first generation: the shares in force, equal shares, and the
// rules of thumb that are right in some limit, each in several strengths.
func (s *search) founders() []genome {
	var population []genome
	add := func(gene func(t int) float64) {
		g := make(genome, len(s.tenants))
		for t := range g {
			g[t] = min(max(gene(t), -700), 700) // a logarithm of 0 stays in the arithmetic
		}
		population = append(population, s.confine(g))
	}
	current := s.weights(s.options.Current)
	add(func(t int) float64 { return math.Log(current[t]) })
	add(func(int) float64 { return 0 })
	// Shares by load give all flows much the same wait, as FIFO does.
	byLoad := func(t int) float64 { return math.Log(max(s.tenants[t].busy, 1e-6)) }
	add(byLoad)

	// Priority by cost saved for each second of service is best for linear costs. For
	// others it depends on the delay, so take it as if favoured, and as if not.
	for _, waiting := range []float64{0.2, 1} {
		rank := s.ranks(s.urgency(waiting))
		for _, strength := range []float64{0.15, 0.4, 1} {
			add(func(t int) float64 { return strength * widest * rank[t] })
			add(func(t int) float64 { return strength*widest*rank[t] + byLoad(t) })
		}
	}
	for range 3 {
		step := s.mutation(2 * firstMutation)
		add(func(t int) float64 { return step[t] })
	}
	return population
}

// urgency is the rate at which each tenant's cost grows with delay, for each
// second of its service, if it waits this part of what equal sharing would mean.
func (n *network) urgency(waiting float64) []float64 {
	slowdown := make([]float64, len(n.tenants))
	for _, s := range n.servers {
		load := min(n.load(s), 0.95)
		for _, t := range s.tenants {
			slowdown[t] = 1 + waiting*load/(1-load)/float64(s.workers)
		}
	}
	ages := n.ages(slowdown)
	slopes := make([]float64, len(n.flows))
	for i, s := range n.stages {
		if rate := s.delivered(); rate > 0 && ages[i] > 0 {
			rise := exponentialSpread.cost(s.cost, 1.25*ages[i]) - exponentialSpread.cost(s.cost, 0.75*ages[i])
			slopes[s.flow] += rate * rise / (0.5 * ages[i])
		}
	}
	urgency := make([]float64, len(n.tenants))
	for i, t := range n.tenants {
		urgency[i] = slopes[t.flow] / max(t.busy, 1e-12)
	}
	return urgency
}

// ranks places each tenant among those of its server, from 0 for the least value to 1 for the greatest.
func (n *network) ranks(values []float64) []float64 {
	ranks := make([]float64, len(values))
	for _, s := range n.servers {
		var sorted []float64
		for _, t := range s.tenants {
			sorted = append(sorted, values[t])
		}
		slices.Sort(sorted)
		sorted = slices.Compact(sorted)
		for _, t := range s.tenants {
			below, _ := slices.BinarySearch(sorted, values[t])
			ranks[t] = float64(below) / float64(max(len(sorted)-1, 1))
		}
	}
	return ranks
}
