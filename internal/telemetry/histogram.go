package telemetry

import (
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// bounds are the upper ends of the buckets, in seconds.
var bounds = [...]float64{
	1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
	0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
	1, 2.5, 5, 10, 25, 50, 100,
}

// Bounds returns the upper ends of every histogram's buckets, but for the last, which has none.
func Bounds() []float64 { return slices.Clone(bounds[:]) }

// The exponential buckets each end √2 times as high as the one before, from 240 ns to 17 minutes.
const (
	ExponentialScale = 1
	FirstExponential = -44
)

// Distribution counts every message, each in one bucket.
type Distribution struct {
	Buckets [len(bounds) + 1]uint64
	// Exponential has them again, in OpenTelemetry's buckets from the index FirstExponential on. Those at the ends take any beyond.
	Exponential [64]uint64
	Count       uint64
	Sum         float64
}

func (d *Distribution) add(seconds float64, n int) {
	bucket := 0
	for bucket < len(bounds) && seconds > bounds[bucket] {
		bucket++
	}
	d.Buckets[bucket] += uint64(n)
	fraction, exponent := math.Frexp(max(seconds, 1e-9))
	if bucket = 2*exponent - 2 - FirstExponential; fraction > math.Sqrt2/2 {
		bucket++
	} else if fraction == 0.5 {
		bucket--
	}
	d.Exponential[min(max(bucket, 0), len(d.Exponential)-1)] += uint64(n)
	d.Count += uint64(n)
	d.Sum += seconds * float64(n)
}

// Histogram is one reading of the distribution of one stage.
type Histogram struct {
	Metric     *Metric
	Attributes attribute.Set
	Since      time.Time
	Distribution

	flow, stage string
}

// HistogramReader is a meter provider that takes histograms whole, which the
// OpenTelemetry API has no call for. It is given no samples.
type HistogramReader interface {
	ReadHistograms(read func() []Histogram)
}

// histograms reads those that have counted anything.
func (a *accounts) histograms() (all []Histogram) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for flow, account := range a.flows {
		for stage, p := range account.probes {
			add := func(metric *Metric, d Distribution) {
				if d.Count > 0 {
					all = append(all, Histogram{metric, p.attributes, p.since, d, valid(flow), valid(stage)})
				}
			}
			p.mu.Lock()
			add(flowDelay, p.delay)
			add(stageWait, p.wait)
			add(stageService, p.service)
			p.mu.Unlock()
		}
	}
	return all
}
