package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/actord/actord/internal/telemetry"
)

// exactMeters is a meter provider that takes its node's histograms whole, so
// that they count every message.
type exactMeters struct {
	*sdkmetric.MeterProvider
	histograms atomic.Pointer[func() []telemetry.Histogram]
}

var _ telemetry.HistogramReader = (*exactMeters)(nil)

func (m *exactMeters) ReadHistograms(read func() []telemetry.Histogram) { m.histograms.Store(&read) }

// histogramProducer gives those histograms to one reader.
type histogramProducer struct {
	meters             *exactMeters
	delta, exponential bool

	mu       sync.Mutex
	previous map[histogramKey]telemetry.Distribution // kept only for deltas
	readAt   time.Time
}

type histogramKey struct {
	metric     *telemetry.Metric
	attributes attribute.Distinct
	since      time.Time
}

func (p *histogramProducer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	read := p.meters.histograms.Load()
	if read == nil {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	histograms, now := (*read)(), time.Now()
	temporality := metricdata.CumulativeTemporality
	if p.delta {
		histograms, temporality = p.changes(histograms, now), metricdata.DeltaTemporality
	}
	if len(histograms) == 0 {
		return nil, nil
	}

	byMetric := map[*telemetry.Metric][]telemetry.Histogram{}
	for _, h := range histograms {
		byMetric[h.Metric] = append(byMetric[h.Metric], h)
	}
	scope, aggregate := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: telemetry.Scope}}, explicit
	if p.exponential {
		aggregate = exponential
	}
	for m, histograms := range byMetric {
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: m.Name, Unit: m.Unit, Description: m.Help, Data: aggregate(histograms, temporality, now)})
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

func explicit(histograms []telemetry.Histogram, temporality metricdata.Temporality, now time.Time) metricdata.Aggregation {
	all, bounds := metricdata.Histogram[float64]{Temporality: temporality}, telemetry.Bounds()
	for _, h := range histograms {
		all.DataPoints = append(all.DataPoints, metricdata.HistogramDataPoint[float64]{
			Attributes: h.Attributes, StartTime: h.Since, Time: now, Count: h.Count, Sum: h.Sum, Bounds: bounds, BucketCounts: h.Buckets[:],
		})
	}
	return all
}

func exponential(histograms []telemetry.Histogram, temporality metricdata.Temporality, now time.Time) metricdata.Aggregation {
	all := metricdata.ExponentialHistogram[float64]{Temporality: temporality}
	for _, h := range histograms {
		all.DataPoints = append(all.DataPoints, metricdata.ExponentialHistogramDataPoint[float64]{
			Attributes: h.Attributes, StartTime: h.Since, Time: now, Count: h.Count, Sum: h.Sum, Scale: telemetry.ExponentialScale,
			PositiveBucket: metricdata.ExponentialBucket{Offset: telemetry.FirstExponential, Counts: h.Exponential[:]},
		})
	}
	return all
}

// changes returns what each histogram has gained since the last call.
func (p *histogramProducer) changes(totals []telemetry.Histogram, now time.Time) (gains []telemetry.Histogram) {
	present := make(map[histogramKey]telemetry.Distribution, len(totals))
	for _, h := range totals {
		key := histogramKey{h.Metric, h.Attributes.Equivalent(), h.Since}
		present[key] = h.Distribution
		if before, known := p.previous[key]; known {
			h.Since, h.Count, h.Sum = p.readAt, h.Count-before.Count, h.Sum-before.Sum
			for i, n := range before.Buckets {
				h.Buckets[i] -= n
			}
			for i, n := range before.Exponential {
				h.Exponential[i] -= n
			}
		}
		if h.Count > 0 {
			gains = append(gains, h)
		}
	}
	p.previous, p.readAt = present, now
	return gains
}
