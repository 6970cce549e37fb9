package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"
)

func increment(v int64) int64 { return v + 1 }

var threeTrivialSteps = slices.Repeat([]func(int64) int64{increment}, 3)

func sequence(n int) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(i)
	}
	return values
}

// rate runs a pipeline, checks the sum at its sink, and returns its messages a second.
func rate(on peer, p pipeline, messages int, wantSum int64) ([]float64, error) {
	var sum int64
	p.sink = func(v int64) { sum += v }
	began := time.Now()
	if err := on.run(p); err != nil {
		return nil, err
	}
	elapsed := time.Since(began)
	if sum != wantSum {
		return nil, fmt.Errorf("the sink's sum is %d, want %d", sum, wantSum)
	}
	return []float64{float64(messages) / elapsed.Seconds()}, nil
}

// trivial measures three trivial steps and a sink.
func trivial(fromSlice bool) measure {
	return func(on peer, s scale) ([]float64, error) {
		n := s.count(3_000_000)
		p := pipeline{steps: threeTrivialSteps, values: sequence(n)}
		if !fromSlice {
			p = pipeline{steps: p.steps, feed: p.each}
		}
		return rate(on, p, n, int64(n)*int64(n+5)/2)
	}
}

// windows measures keyed windows. actord reads each event's time in a stage of
// its own; unless fused, so do its peers.
func windows(fused bool) measure {
	return func(on peer, s scale) ([]float64, error) {
		n := s.count(3_000_000)
		p := pipeline{windowed: true, values: sequence(n)}
		if !fused {
			p.steps = append(p.steps, func(event int64) int64 { return time.UnixMicro(event).UnixMicro() })
		}
		return rate(on, p, n, int64(n))
	}
}

// steadyRate returns the rate of background work once it has settled.
func steadyRate(on peer, s scale, b *background, settle time.Duration) (float64, error) {
	measured := make(chan float64)
	go func() {
		time.Sleep(s.time(settle))
		measured <- b.rateDuring(func() { time.Sleep(s.time(time.Second)) })
	}()
	err := on.run(b.pipelines...)
	return <-measured, err
}

// busyCores measures a four-stage pipeline of 10 µs stages for each core.
func busyCores(step work) measure {
	return func(on peer, s scale) ([]float64, error) {
		rate, err := steadyRate(on, s, newBackground(runtime.GOMAXPROCS(0), 4, step.step, 1), 200*time.Millisecond)
		return []float64{rate}, err
	}
}

// manyFlows measures the total rate of 10 trivial pipelines, and of 1,000.
func manyFlows(on peer, s scale) ([]float64, error) {
	few, err := steadyRate(on, s, newBackground(10, 4, increment, 64), 200*time.Millisecond)
	if err != nil {
		return nil, err
	}
	many, err := steadyRate(on, s, newBackground(s.count(1000), 4, increment, 64), 1500*time.Millisecond)
	return []float64{few, many, many / max(few, 1)}, err
}
