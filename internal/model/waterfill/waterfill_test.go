package waterfill

import (
	"math"
	"testing"
)

func TestDivide(t *testing.T) {
	for name, c := range map[string]struct {
		workers float64
		claims  []Claim
		want    []float64
	}{
		"by share":            {1, []Claim{{1, 1, 0}, {3, 1, 0}}, []float64{0.25, 0.75}},
		"surplus passes on":   {4, []Claim{{100, 1, 0}, {1, 4, 0}, {2, 4, 0}}, []float64{1, 1, 2}},
		"and passes on again": {4, []Claim{{100, 1, 0}, {1, 4, 0}, {9, 2, 0}}, []float64{1, 1, 2}},
		"room for all":        {8, []Claim{{1, 2, 0}, {5, 1, 0}}, []float64{2, 1}},
		"an empty queue":      {1, []Claim{{9, 0, 0}, {1, 1, 0}}, []float64{0, 1}},
	} {
		Divide(c.workers, c.claims)
		for i, want := range c.want {
			if got := c.claims[i].Got; math.Abs(got-want) > 1e-12 {
				t.Errorf("%s: claim %d got %v, want %v", name, i, got, want)
			}
		}
	}
}
