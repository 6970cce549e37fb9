package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	maxSweepLoad   = 10
	maxSweepPoints = 200
)

// A sweep is a range of loads, both ends included.
type sweep struct{ loads []float64 }

func (s *sweep) UnmarshalText(text []byte) error {
	wrong := fmt.Errorf("expected FROM:TO or FROM:TO:STEP, such as 0.5:0.95, with loads that rise from 0.001 to at most %d; found %q", maxSweepLoad, text)
	var numbers []float64
	for part := range strings.SplitSeq(string(text), ":") {
		x, err := strconv.ParseFloat(part, 64)
		if inRange := x >= 0.001 && x <= maxSweepLoad; err != nil || !inRange {
			return wrong
		}
		numbers = append(numbers, x)
	}
	if len(numbers) < 2 || len(numbers) > 3 || numbers[0] > numbers[1] {
		return wrong
	}
	from, to, step := numbers[0], numbers[1], 0.05
	if len(numbers) == 3 {
		step = numbers[2]
	}
	steps := int(math.Ceil((to-from)/step - 1e-9))
	if steps >= maxSweepPoints {
		return fmt.Errorf("%s has %d loads, and the limit is %d; take a longer step", text, steps+1, maxSweepPoints)
	}
	s.loads = nil
	for i := range steps {
		s.loads = append(s.loads, math.Round((from+float64(i)*step)*1e9)/1e9)
	}
	s.loads = append(s.loads, to)
	return nil
}
