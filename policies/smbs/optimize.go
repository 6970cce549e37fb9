package smbs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
)

// Options tune [Optimize]. The zero value suits most callers.
type Options struct {
	// Current holds the shares in force. They and equal shares are always candidates,
	// and they are kept unless others cost less.
	Current Shares
	// Evaluator is [Replay] by default.
	Evaluator Evaluator
	// Visits bounds the search: about how many passages of a message through a stage
	// it samples in all. The default is 10 million for each share that is free to vary,
	// up to 30 million. Among hundreds of stages, or where many messages run side by
	// side, a passage takes more work and counts as several.
	Visits int
	// Parallel is how many goroutines evaluate; the default is GOMAXPROCS. It has no bearing on the result.
	Parallel int
	Seed     uint64
	// Progress, if set, is told now and then what part of the search is done, from 0 to 1.
	Progress func(done float64)
}

// A Result is the best shares found. Its costs are the evaluator's, for a delivered
// message, on one sample that was used for nothing but the final choice.
type Result struct {
	Shares                           Shares // each server's add up to 1
	MeanCost, CurrentCost, EqualCost float64
	// Overloaded names the servers that are asked for more than they can do. Shares
	// still decide who suffers there, but the costs grow with the length of the sample.
	Overloaded []string
}

// Optimize searches for the shares with the least mean cost. No share is less than
// 1/10,000 of another on its server, unless it was so in Options.Current. It returns
// early, with the context's error, if ctx ends.
func Optimize(ctx context.Context, p Problem, o Options) (Result, error) {
	whole, err := newNetwork(p)
	if err != nil {
		return Result{}, err
	}
	if err := o.Current.check(); err != nil {
		return Result{}, err
	}
	if o.Visits < 0 || o.Parallel < 0 {
		return Result{}, fmt.Errorf("the options ask for %d visits on %d goroutines; neither can be negative", o.Visits, o.Parallel)
	}
	if o.Evaluator == nil {
		o.Evaluator = Replay()
	}
	o.Parallel = cmp.Or(o.Parallel, runtime.GOMAXPROCS(0))
	o.Visits = cmp.Or(o.Visits, 10_000_000*min(max(whole.freedom(), 1), 3))

	result := Result{Shares: Shares{}}
	for _, s := range whole.servers {
		if whole.load(s) >= 1-1e-9 {
			result.Overloaded = append(result.Overloaded, s.name)
		}
	}
	// A part with nothing to choose still needs a little of the budget, for its cost.
	parts := whole.split(p)
	const idlePart = 0.05
	efforts, done := float64(whole.freedom())+idlePart*float64(len(parts)), 0.0
	delivered := whole.delivered()
	for _, part := range parts {
		n, err := newNetwork(part)
		if err != nil {
			return Result{}, err
		}
		effort := (float64(n.freedom()) + idlePart) / efforts
		s := search{network: n, problem: part, options: o, random: newRandom(o.Seed, 0), budget: effort * float64(o.Visits)}
		s.report = func() {
			if o.Progress != nil {
				o.Progress(min(1, done+effort*min(1, s.spent/s.budget)))
			}
		}
		found, err := s.run(ctx)
		if err != nil {
			return Result{}, err
		}
		done += effort
		maps.Copy(result.Shares, found.Shares)
		if rate := n.delivered(); rate > 0 {
			weight := rate / delivered
			result.MeanCost += weight * found.MeanCost
			result.CurrentCost += weight * found.CurrentCost
			result.EqualCost += weight * found.EqualCost
		}
	}
	if o.Progress != nil {
		o.Progress(1)
	}
	return result, nil
}

// freedom is how many shares can vary independently.
func (n *network) freedom() int { return len(n.tenants) - len(n.servers) }

// split parts the problem into groups of flows that have no server in common,
// since several small searches go much further than one large one.
func (n *network) split(p Problem) []Problem {
	leader := make([]int, len(n.flows))
	for i := range leader {
		leader[i] = i
	}
	find := func(i int) int {
		for leader[i] != i {
			leader[i] = leader[leader[i]]
			i = leader[i]
		}
		return i
	}
	for _, t := range n.tenants {
		leader[find(t.flow)] = find(n.tenants[n.servers[t.server].tenants[0]].flow)
	}
	var parts []Problem
	partOf := map[int]int{} // by leader
	for i, f := range p.Flows {
		at, ok := partOf[find(i)]
		if !ok {
			at, parts = len(parts), append(parts, Problem{Workers: p.Workers})
			partOf[find(i)] = at
		}
		parts[at].Flows = append(parts[at].Flows, f)
	}
	return parts
}
