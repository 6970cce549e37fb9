package markovpredict

import (
	"math/rand/v2"
	"slices"

	"github.com/actord/actord/internal/model/waterfill"
)

// A walk follows the chain from state to state. It stays in each for the mean
// holding time, not a random one, which gives the same averages with less noise.
// A step's cost depends on the queues that have work, not on all of them.
type walk struct {
	chain
	random   rand.PCG
	arrivals float64   // the sum of all arrival rates
	upTo     []float64 // running sums of the arrival rates
	guide    []int32   // where in upTo to start looking, for each equal part of arrivals

	length  []int
	changed []float64 // when each length last changed
	active  []int     // the queues with work
	claims  []waterfill.Claim
}

// A stretch is what a walk saw over some of its steps. All but arrived are integrals over time.
type stretch struct {
	time, busy, shares float64
	area, arrived      []float64
}

func newWalk(c chain, seed uint64) *walk {
	n := len(c.arrival)
	w := &walk{chain: c, length: make([]int, n), changed: make([]float64, n)}
	w.random.Seed(seed, 0x9e3779b97f4a7c15)
	for _, rate := range c.arrival {
		w.arrivals += rate
		w.upTo = append(w.upTo, w.arrivals)
	}
	parts := 8 * n
	for part := range parts + 1 {
		first, _ := slices.BinarySearch(w.upTo, w.arrivals*float64(part)/float64(parts))
		w.guide = append(w.guide, int32(min(first, n-1)))
	}
	return w
}

func (w *walk) run(steps int) stretch {
	s := stretch{area: make([]float64, len(w.length)), arrived: make([]float64, len(w.length))}
	toPart := float64(len(w.guide)-1) / w.arrivals
	departures, busy, shares := w.divide()
	stay := 1 / (w.arrivals + departures)
	for range steps {
		s.time += stay
		s.busy += stay * busy
		s.shares += stay * shares
		pick := float64(w.random.Uint64()>>11) * 0x1p-53 * (w.arrivals + departures)

		var i, before int
		if pick < w.arrivals || len(w.active) == 0 {
			i = int(w.guide[int(pick*toPart)])
			for i < len(w.upTo)-1 && w.upTo[i] <= pick {
				i++
			}
			before = w.length[i]
			w.length[i]++
			s.arrived[i]++
			if before == 0 {
				w.active = append(w.active, i)
				w.claims = append(w.claims, waterfill.Claim{Share: w.share[i]})
			}
		} else {
			at, last := 0, len(w.active)-1
			for pick -= w.arrivals; at < last; at++ {
				if pick -= w.claims[at].Got * w.service[w.active[at]]; pick < 0 {
					break
				}
			}
			i = w.active[at]
			before = w.length[i]
			w.length[i]--
			if before == 1 {
				w.active[at], w.claims[at] = w.active[last], w.claims[last]
				w.active, w.claims = w.active[:last], w.claims[:last]
			}
		}
		s.area[i] += float64(before) * (s.time - w.changed[i])
		w.changed[i] = s.time
		if min(before, w.length[i]) < w.workers {
			departures, busy, shares = w.divide()
			stay = 1 / (w.arrivals + departures)
		}
	}
	for i, n := range w.length {
		s.area[i] += float64(n) * (s.time - w.changed[i])
		w.changed[i] = 0
	}
	return s
}

// divide shares out the workers, and sums the active queues' departure rates, workers and shares.
func (w *walk) divide() (departures, busy, shares float64) {
	for _, claim := range w.claims {
		shares += claim.Share
	}
	if w.workers == 1 && shares > 0 { // no queue can be given more than it can use
		level := 1 / shares
		for at, i := range w.active {
			got := w.claims[at].Share * level
			w.claims[at].Got = got
			departures += got * w.service[i]
		}
		return departures, 1, shares
	}
	for at, i := range w.active {
		w.claims[at].Limit = float64(w.length[i])
	}
	waterfill.Divide(float64(w.workers), w.claims)
	for at, i := range w.active {
		departures += w.claims[at].Got * w.service[i]
		busy += w.claims[at].Got
	}
	return departures, busy, shares
}
