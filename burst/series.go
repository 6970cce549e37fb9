package burst

import (
	"math"
	"slices"
)

// series is the latest part of a flow's rates, by slot. A gap is NaN.
type series struct {
	rates    []float64
	first    int // the slot of rates[0]
	capacity int
}

// end is the slot that comes next.
func (s *series) end() int { return s.first + len(s.rates) }

func (s *series) at(slot int) float64 {
	if slot < s.first || slot >= s.end() {
		return math.NaN()
	}
	return s.rates[slot-s.first]
}

func (s *series) add(rate float64) {
	if len(s.rates) == s.capacity {
		// Shedding an eighth at a time keeps the copying cheap.
		shed := s.capacity / 8
		s.rates, s.first = slices.Delete(s.rates, 0, shed), s.first+shed
	}
	s.rates = append(s.rates, rate)
}

// samePosition appends the known rates at slot and at whole periods before it,
// as far back as the windows that are mined.
func (s *series) samePosition(rates []float64, slot, period int) []float64 {
	for n := 0; n < minedWindows && slot >= s.first; n, slot = n+1, slot-period {
		if rate := s.at(slot); !math.IsNaN(rate) {
			rates = append(rates, rate)
		}
	}
	return rates
}

// median sorts values, and returns NaN if there are none.
func median(values []float64) float64 {
	n := len(values)
	if n == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}
