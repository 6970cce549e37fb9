package capture

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/runtime/sim"
)

const (
	// together is the longest gap within a batch.
	together = 50 * time.Microsecond
	// Changes of rate are placed to within a bin, of a few batches. The time taken is the square of their number.
	fewestBins, mostBins = 1000, 6000
	// fewestToFit is the number of batches that it takes to tell anything of their pattern.
	fewestToFit = 8
)

// fit describes the pattern of the births in a length of time. It leaves Every unset, and its factors have a mean of 1.
func fit(tape stats.Tape, length time.Duration) (a sim.Arrivals) {
	births := slices.SortedFunc(slices.Values(tape.Births), func(a, b stats.Births) int { return cmp.Compare(a.At, b.At) })
	if len(births) < 2 {
		return a
	}
	// Stamped births need not lie in the time that they were emitted in.
	if span := births[len(births)-1].At - births[0].At; tape.Full || span > length {
		length = span
	}
	batches := inBatches(births, min(together, length/time.Duration(10*len(births))))
	// A fixed size of this mean makes the same queues as the sizes that were seen.
	var count, squares float64
	for _, b := range batches {
		count, squares = count+float64(b.Count), squares+float64(b.Count)*float64(b.Count)
	}
	if a.Batch = int(min(math.Round(squares/count), 1e6)); len(batches) >= fewestToFit && length >= mostBins {
		a.Regular, a.Phases = isRegular(batches), phasesOf(batches, length)
	}
	return a
}

func inBatches(births []stats.Births, gap time.Duration) (batches []stats.Births) {
	for i, b := range births {
		if i > 0 && b.At-births[i-1].At <= gap {
			batches[len(batches)-1].Count += b.Count
		} else {
			batches = append(batches, b)
		}
	}
	return batches
}

// isRegular compares each gap with the next, which changes of rate hardly disturb. In a Poisson process
// their difference, as a part of their sum, is uniform from 0 to 1.
func isRegular(batches []stats.Births) bool {
	alike := 0
	for i := 2; i < len(batches); i++ {
		first, second := batches[i-1].At-batches[i-2].At, batches[i].At-batches[i-1].At
		if 4*(first-second).Abs() < first+second {
			alike++
		}
	}
	return 10*alike > 6*(len(batches)-2)
}

// phasesOf cuts the time into the stretches of even rate that are likeliest, at a price for each
// cut that chance alone seldom pays. This is the method of Bayesian blocks (Scargle and others, 2013).
func phasesOf(batches []stats.Births, length time.Duration) (phases []sim.Phase) {
	bins := min(max(len(batches)/4, fewestBins), mostBins)
	before, messages := make([]float64, bins+1), make([]float64, bins+1) // up to each bin
	for _, b := range batches {
		bin := 1 + min(int(float64(b.At-batches[0].At)/float64(length)*float64(bins)), bins-1)
		before[bin], messages[bin] = before[bin]+1, messages[bin]+float64(b.Count)
	}
	price := 4 + math.Log(float64(bins))/2
	best, cut := make([]float64, bins+1), make([]int, bins+1)
	for end := 1; end <= bins; end++ {
		before[end], messages[end], best[end] = before[end]+before[end-1], messages[end]+messages[end-1], math.Inf(-1)
		for start := range end {
			likelihood := best[start] - price
			if n := before[end] - before[start]; n > 0 {
				likelihood += n * math.Log(n/float64(end-start))
			}
			if likelihood > best[end] {
				best[end], cut[end] = likelihood, start
			}
		}
	}
	for end := bins; cut[bins] > 0 && end > 0; end = cut[end] {
		width := end - cut[end]
		phases = append(phases, sim.Phase{For: length / time.Duration(bins) * time.Duration(width), Factor: (messages[end] - messages[cut[end]]) / messages[bins] * float64(bins) / float64(width)})
	}
	slices.Reverse(phases)
	return phases
}
