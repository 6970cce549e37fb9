package markovpredict

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

const (
	maxExactFlows = 12
	maxRounds     = 40
	stepsPerRound = 50    // of two sweeps each
	tolerance     = 1e-10 // on the change that a sweep makes, relative to the whole vector
)

// cutDepths are tried in turn. The last costs a mean about 0.3%.
var cutDepths = []float64{16, 12, 10, 8}

func solve(ctx context.Context, c chain, maxStates int) (Prediction, error) {
	if len(c.arrival) > maxExactFlows {
		return Prediction{}, fmt.Errorf("%w: it has %d flows, and the limit is %d", ErrTooLarge, len(c.arrival), maxExactFlows)
	}
	for i, depth := range cutDepths {
		k := newCut(c, depth)
		room := maxStates
		if i == 0 {
			room /= 4 // six digits are worth having only if they come cheap
		}
		if !k.fits(room) {
			continue
		}
		g := newGrid(c, k)
		// A chain that settles slowly may take as long as the largest allowed one usually does.
		p, err := g.stationary(ctx, k, min(3*maxStates/g.states, maxRounds))
		if err != nil {
			return Prediction{}, err
		}
		return g.summarize(p), nil
	}
	return Prediction{}, fmt.Errorf("%w: at a load of %.3g it needs more than %d states", ErrTooLarge, c.load, maxStates)
}

// stationary finds the distribution that a sweep leaves as it is.
func (g *grid) stationary(ctx context.Context, k cut, rounds int) ([]float64, error) {
	p := g.guess(k)
	if len(g.lines) == 1 {
		g.sweep(p)
		return p, rescale(p)
	}
	search := newKrylov(g.states, g.sweep)
	for range 20 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		g.sweep(p)
		g.level(p)
	}
	for range rounds + 1 { // the last only confirms
		settled, err := search.improve(ctx, p)
		if err != nil {
			return nil, err
		}
		if err := rescale(p); err != nil {
			return nil, err
		}
		if settled {
			// Rounding leaves noise in the least likely states; sweeps refill them from their neighbours.
			for i := range p {
				p[i] = max(p[i], 0)
			}
			for range 3 {
				g.sweep(p)
			}
			return p, rescale(p)
		}
	}
	return nil, fmt.Errorf("%w: its %d states were too slow to settle", ErrTooLarge, g.states)
}

func rescale(p []float64) error {
	sum := floats.Sum(p)
	if !positive(math.Abs(sum)) {
		return fmt.Errorf("%w: its probabilities span more than floating point can hold", ErrTooLarge)
	}
	floats.Scale(1/sum, p)
	return nil
}

// guess makes the queues independent and geometric, each falling by e^−16 over its range.
func (g *grid) guess(k cut) []float64 {
	p := make([]float64, g.states)
	for _, l := range g.lines {
		depth := 0.0
		for i, n := range l.queues {
			depth += float64(n) / float64(k.limit[i])
		}
		for n := range l.length {
			p[l.start+n] = math.Exp(-16 * (depth + float64(n)/float64(k.limit[g.along])))
		}
	}
	return p
}

func (g *grid) summarize(p []float64) Prediction {
	result := Prediction{Method: Exact, States: g.states}
	lengths := make([]float64, len(g.arrival))
	busy := 0.0
	for at := range g.lines {
		l := &g.lines[at]
		open := l.length
		for i, queued := range l.queues {
			open = min(open, g.admits(l, i))
			rates := l.departures[i]
			for n, mass := range l.of(p) {
				if i == g.along {
					queued = int32(n)
				}
				lengths[i] += mass * float64(queued)
				busy += mass * rates[min(n, len(rates)-1)] / g.service[i]
			}
		}
		result.CutMass += floats.Sum(l.of(p)[open:])
	}
	for i, rate := range g.arrival {
		result.Queues = append(result.Queues, queueWithDelay(rate, lengths[i]/rate))
	}
	result.ConservationError = g.conservationError(lengths, busy)
	return result
}
