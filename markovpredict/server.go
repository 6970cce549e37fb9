package markovpredict

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// ErrOverloaded is wrapped by the error for a load of 1 or more, at which
// queues grow without end and have no mean.
var ErrOverloaded = errors.New("overloaded")

// Flow is the work that one flow brings to a server.
type Flow struct {
	Rate    float64       // messages a second
	Service time.Duration // mean time a message needs of one worker
	Share   float64       // relative to the other flows'; 0 means 1
}

// Server is a pool of workers and the flows that compete for it.
type Server struct {
	Workers int // 0 means 1
	Flows   []Flow
}

// Load is the fraction of the workers' time that the flows ask for.
func (s Server) Load() float64 {
	busy := 0.0
	for _, f := range s.Flows {
		busy += f.Rate * f.Service.Seconds()
	}
	return busy / float64(max(s.Workers, 1))
}

// chain is a checked Server, in rates a second.
type chain struct {
	workers                 int
	load                    float64
	arrival, service, share []float64
}

func newChain(s Server) (chain, error) {
	c := chain{workers: max(s.Workers, 1), load: s.Load()}
	if s.Workers < 0 {
		return c, fmt.Errorf("a server cannot have %d workers", s.Workers)
	}
	if len(s.Flows) == 0 {
		return c, errors.New("the server has no flows")
	}
	largest := 0.0
	for i, f := range s.Flows {
		if f.Share == 0 {
			f.Share = 1
		}
		switch {
		case !positive(f.Rate):
			return c, fmt.Errorf("flow %d: the rate is %v; it must be positive and finite", i, f.Rate)
		case f.Service <= 0:
			return c, fmt.Errorf("flow %d: the service time is %v; it must be positive", i, f.Service)
		case !positive(f.Share):
			return c, fmt.Errorf("flow %d: the share is %v; it must be positive and finite", i, f.Share)
		}
		c.arrival = append(c.arrival, f.Rate)
		c.service = append(c.service, 1/f.Service.Seconds())
		c.share = append(c.share, f.Share)
		largest = max(largest, f.Share)
	}
	for i := range c.share {
		c.share[i] = max(c.share[i]/largest, 1e-100) // so that sums and ratios stay finite
	}
	// Ten loads of 0.1 add up to a hair under 1.
	if c.load >= 1-1e-9 {
		return c, fmt.Errorf("%w: the load is %.3g, and queues settle only below 1; add workers or lower the rates", ErrOverloaded, c.load)
	}
	return c, nil
}

func positive(x float64) bool { return x > 0 && !math.IsInf(x, 1) }

// work is the mean unfinished work, in seconds, that queues of these mean lengths hold.
func (c chain) work(queues []float64) float64 {
	sum := 0.0
	for i, q := range queues {
		sum += q / c.service[i]
	}
	return sum
}

// conservedWork is the mean unfinished work on one worker, which no choice of shares can change.
func (c chain) conservedWork() float64 {
	sum := 0.0
	for i, rate := range c.arrival {
		sum += rate / (c.service[i] * c.service[i])
	}
	return sum / (1 - c.load)
}

// conservationError holds mean queues and mean busy workers against the laws they must obey.
func (c chain) conservationError(queues []float64, busy float64) float64 {
	if c.workers == 1 {
		return math.Abs(c.work(queues)/c.conservedWork() - 1)
	}
	return math.Abs(busy/(c.load*float64(c.workers)) - 1)
}
