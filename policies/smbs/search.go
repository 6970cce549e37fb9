package smbs

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// widest is the logarithm of the greatest ratio of two shares: enough for a
	// few ranks of what is in effect strict priority.
	widest = 4 * math.Ln10

	// The budget goes to the founders, the generations and the final.
	foundersPart, generationsPart, finalPart = 0.1, 0.65, 0.25

	// Mutation starts wide enough to reverse a ranking, and narrows for fine tuning.
	firstMutation, lastMutation = 1.5, 0.25

	// A trial shorter than fewestVisits says nothing; one longer than mostVisits only takes memory.
	fewestVisits, mostVisits = 500, 4_000_000

	// A visit counts once more for each usualCrowd messages that run beside it, as
	// seen in a pilot of a hundredth of the budget, and at most pilotVisits.
	usualCrowd, pilotVisits = 6, 20_000
	// And once more for each cachedStages stages, which no longer fit a core's cache.
	cachedStages = 500
)

// A genome holds the logarithm of each tenant's share.
type genome []float64

// A search evolves shares for one connected network.
//
// Each generation meets a fresh sample, so that no genome can live on by fitting
// one sample's luck. That makes rankings noisy; breeding from the average of the
// fittest cancels much of the noise.
type search struct {
	*network
	problem       Problem
	options       Options
	random        *rand.Rand
	budget, spent float64
	report        func()
}

func (s *search) run(ctx context.Context) (Result, error) {
	crowd, err := s.crowd(ctx, Trial{Seed: s.options.Seed, Visits: int(min(s.budget/100, pilotVisits))})
	if err != nil {
		return Result{}, err
	}
	s.budget /= 1 + math.Floor(crowd/usualCrowd) + float64(len(s.stages)/cachedStages)

	// Those in force come first, to win ties.
	finalists := []Shares{s.shares(s.weights(s.options.Current)), s.shares(s.weights(nil))}
	if s.freedom() == 0 {
		costs, err := s.evaluate(ctx, finalists[:1], 1)
		if err != nil {
			return Result{}, err
		}
		return Result{Shares: finalists[0], MeanCost: costs[0], CurrentCost: costs[0], EqualCost: costs[0]}, nil
	}
	evolved, err := s.evolve(ctx)
	if err != nil {
		return Result{}, err
	}
	finalists = append(finalists, s.express(evolved)...)
	costs, err := s.evaluate(ctx, finalists, finalPart)
	if err != nil {
		return Result{}, err
	}
	best := slices.Index(costs, slices.Min(costs))
	return Result{Shares: finalists[best], MeanCost: costs[best], CurrentCost: costs[0], EqualCost: costs[1]}, nil
}

// evolve returns the genomes that deserve a long trial.
func (s *search) evolve(ctx context.Context) ([]genome, error) {
	size := min(10+2*s.freedom(), 24)
	generations := min(6+3*s.freedom(), 60)
	generations = max(3, min(generations, int(generationsPart*s.budget)/(size*200*len(s.tenants))))

	population := s.founders()
	if err := s.rank(ctx, population, foundersPart); err != nil {
		return nil, err
	}
	founder := population[0]
	var centres []genome
	for age := range generations {
		mutation := firstMutation * math.Pow(lastMutation/firstMutation, float64(age)/float64(generations-1))
		parents := population[:size/3]
		if age == 0 {
			parents = parents[:2] // founders differ in kind, and the average of many is like none
		}
		population = s.breed(parents, size, mutation)
		if err := s.rank(ctx, population, generationsPart/float64(generations)); err != nil {
			return nil, err
		}
		centres = append(centres, s.average(population[:size/3]))
	}
	return []genome{founder, population[0], centres[generations-1], s.average(centres[generations*2/3:])}, nil
}

// breed keeps the best parent and the parents' average, and adds mutants of that average and of crosses.
func (s *search) breed(parents []genome, size int, mutation float64) []genome {
	centre := s.average(parents)
	children := []genome{centre, parents[0]}
	for len(children) < size {
		base := centre
		if s.random.IntN(3) == 0 {
			base = s.cross(parents[s.random.IntN(len(parents))], parents[s.random.IntN(len(parents))])
		}
		// Twins mutate in opposite directions: one of them is nearly always a step downhill.
		step := s.mutation(mutation)
		for _, sign := range []float64{1, -1} {
			children = append(children, s.confine(floats.AddScaledTo(make(genome, len(base)), base, sign, step)))
		}
	}
	return children
}

// cross takes each flow's shares from one parent or the other.
func (s *search) cross(a, b genome) genome {
	from := make([]genome, len(s.flows))
	for i := range from {
		from[i] = [2]genome{a, b}[s.random.IntN(2)]
	}
	child := make(genome, len(a))
	for i, t := range s.tenants {
		child[i] = from[t.flow][i]
	}
	return child
}

// mutation moves a flow's shares partly together, since a flow that is urgent on one server tends to be so on all.
func (s *search) mutation(size float64) genome {
	together := make([]float64, len(s.flows))
	for i := range together {
		together[i] = s.random.NormFloat64()
	}
	step := make(genome, len(s.tenants))
	for i, t := range s.tenants {
		step[i] = size * (together[t.flow] + s.random.NormFloat64()) / math.Sqrt2
	}
	return step
}

func (s *search) average(genomes []genome) genome {
	mean := make(genome, len(s.tenants))
	for _, g := range genomes {
		floats.AddScaled(mean, 1/float64(len(genomes)), g)
	}
	return s.confine(mean)
}

// confine centres each server's genes on 0, and clips them to the widest ratio.
func (s *search) confine(g genome) genome {
	for _, server := range s.servers {
		low, high := math.Inf(1), math.Inf(-1)
		for _, t := range server.tenants {
			low, high = min(low, g[t]), max(high, g[t])
		}
		for _, t := range server.tenants {
			g[t] = min(max(g[t]-(low+high)/2, -widest/2), widest/2)
		}
	}
	return g
}

func (s *search) express(genomes []genome) []Shares {
	candidates := make([]Shares, len(genomes))
	weights := make([]float64, len(s.tenants))
	for i, g := range genomes {
		for t, gene := range g {
			weights[t] = math.Exp(gene)
		}
		candidates[i] = s.shares(weights)
	}
	return candidates
}

// rank sorts the population, cheapest first.
func (s *search) rank(ctx context.Context, population []genome, part float64) error {
	costs, err := s.evaluate(ctx, s.express(population), part)
	if err != nil {
		return err
	}
	order := make([]int, len(population))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(costs[a], costs[b]) })
	unsorted := slices.Clone(population)
	for at, i := range order {
		population[at] = unsorted[i]
	}
	return nil
}

// evaluate spends a part of the budget on one trial.
func (s *search) evaluate(ctx context.Context, candidates []Shares, part float64) ([]float64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	visits := min(max(part*s.budget/float64(len(candidates)), fewestVisits), mostVisits)
	costs, err := s.options.Evaluator.Costs(ctx, s.problem, candidates, Trial{s.random.Uint64(), int(visits), s.options.Parallel})
	if err != nil {
		return nil, err
	}
	if len(costs) != len(candidates) {
		return nil, fmt.Errorf("the evaluator returned %d costs for %d candidates", len(costs), len(candidates))
	}
	for i, cost := range costs {
		if math.IsNaN(cost) {
			costs[i] = math.Inf(1)
		}
	}
	s.spent += part * s.budget
	s.report()
	return costs, nil
}
