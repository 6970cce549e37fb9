package markovpredict

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

const (
	stretches      = 64 // few enough that each is nearly independent of the last
	fewestArrivals = 30 // below this a flow's own messages say too little
)

// sample estimates the means from a walk, then corrects them by a control
// variate. Most of a walk's error is that it happened to meet more work, or less,
// than is usual. The usual amount is known, and comparing stretches of the walk
// shows how each flow's delay moves with it.
func sample(ctx context.Context, c chain, transitions int, seed uint64) (Prediction, error) {
	w := newWalk(c, seed)
	steps := max(transitions/stretches, 2)
	w.run(steps / 2) // away from the empty start
	seen := make([]stretch, stretches)
	excess := make([]float64, stretches) // of the control over its known mean, times the stretch's time
	total := stretch{area: make([]float64, len(c.arrival)), arrived: make([]float64, len(c.arrival))}
	for at := range seen {
		if err := ctx.Err(); err != nil {
			return Prediction{}, err
		}
		s := w.run(steps)
		seen[at] = s
		if c.workers == 1 {
			excess[at] = c.work(s.area) - c.conservedWork()*s.time
		} else {
			excess[at] = s.busy - c.load*float64(c.workers)*s.time
		}
		total.time += s.time
		total.busy += s.busy
		total.shares += s.shares
		floats.Add(total.area, s.area)
		floats.Add(total.arrived, s.arrived)
	}
	lengths := floats.ScaleTo(make([]float64, len(total.area)), 1/total.time, total.area)
	result := Prediction{Method: Sampled, ConservationError: c.conservationError(lengths, total.busy/total.time)}

	surplus := make([]float64, stretches)
	for i, rate := range c.arrival {
		if total.arrived[i] < fewestArrivals {
			// As if its one message shared the server with the flows that usually have work.
			slowdown := max(1, (1+total.shares/total.time/c.share[i])/float64(c.workers))
			q := queueWithDelay(rate, min(slowdown, 1/((1-c.load)*(1-c.load)))/c.service[i])
			q.StandardError = 1
			result.Queues = append(result.Queues, q)
			continue
		}
		delay := total.area[i] / total.arrived[i]
		for at, s := range seen {
			surplus[at] = s.area[i] - delay*s.arrived[i]
		}
		// A walk that missed the known mean by far never met some rare, heavy flow,
		// and cannot tell how that flow bears on the others.
		doubt := result.ConservationError
		if _, slope := stat.LinearRegression(excess, surplus, nil, false); doubt < 0.3 && !math.IsNaN(slope) {
			delay -= slope * floats.Sum(excess) / total.arrived[i]
			floats.AddScaled(surplus, -slope, excess)
			doubt = 0
		}
		delay = max(delay, 1/c.service[i])
		q := queueWithDelay(rate, delay)
		q.StandardError = min(1, max(doubt, stat.StdDev(surplus, nil)*math.Sqrt(stretches)/total.arrived[i]/delay))
		result.Queues = append(result.Queues, q)
	}
	return result, nil
}
