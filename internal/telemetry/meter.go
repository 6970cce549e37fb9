package telemetry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// meter passes an observer's metrics to a meter provider.
//
// Its counters are ordinary ones, topped up at each collection and on closing.
// Observable ones would vanish with the node, before the provider's last export.
// Only the gauges' callback tells of a collection.
type meter struct {
	observer *Observer
	api      metric.Meter
	exact    HistogramReader // nil if histograms are recorded value by value

	delay, wait, service metric.Float64Histogram
	counters             map[*Metric]metric.Float64Counter
	gauges               map[*Metric]metric.Float64ObservableGauge
	registration         metric.Registration
	closed               atomic.Bool

	mu    sync.Mutex
	added map[series]float64 // what each counter has been given
}

func newMeter(o *Observer, provider metric.MeterProvider) (*meter, error) {
	m := &meter{
		observer: o, api: provider.Meter(Scope),
		counters: map[*Metric]metric.Float64Counter{}, gauges: map[*Metric]metric.Float64ObservableGauge{},
	}
	m.exact, _ = provider.(HistogramReader)
	histograms := map[*Metric]metric.Float64Histogram{}
	var problems []error
	for _, d := range catalogue {
		var err error
		unit, help := metric.WithUnit(d.Unit), metric.WithDescription(d.Help)
		switch {
		case d.kind == counterKind:
			m.counters[d], err = m.api.Float64Counter(d.Name, unit, help)
		case d.kind == gaugeKind:
			m.gauges[d], err = m.api.Float64ObservableGauge(d.Name, unit, help)
		case m.exact == nil:
			help = metric.WithDescription(fmt.Sprintf("%s Sampled above %d messages a second.", d.Help, recordsPerSecond))
			histograms[d], err = m.api.Float64Histogram(d.Name, unit, help, metric.WithExplicitBucketBoundaries(Bounds()...))
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("the meter provider refused %s: %w", d.Name, err))
		}
	}
	m.delay, m.wait, m.service = histograms[flowDelay], histograms[stageWait], histograms[stageService]
	return m, errors.Join(problems...)
}

func (m *meter) open() (err error) {
	if m.exact != nil {
		m.exact.ReadHistograms(m.observer.accounts.histograms)
	}
	var gauges []metric.Observable
	for _, gauge := range m.gauges {
		gauges = append(gauges, gauge)
	}
	m.registration, err = m.api.RegisterCallback(func(_ context.Context, gauges metric.Observer) error {
		m.collect(gauges)
		return nil
	}, gauges...)
	return err
}

func (m *meter) close() error {
	m.closed.Store(true)
	m.collect(nil)
	return m.registration.Unregister()
}

// collect brings the counters up to date, and reports the gauges unless that is nil.
func (m *meter) collect(gauges metric.Observer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	added := make(map[series]float64, len(m.added))
	for _, p := range m.observer.accounts.points() {
		if p.metric.kind == gaugeKind {
			if gauges != nil {
				gauges.ObserveFloat64(m.gauges[p.metric], p.value, metric.WithAttributeSet(m.observer.attributes(p.series)))
			}
			continue
		}
		// A series begins at zero, so that its first rise shows as a rate.
		before, known := m.added[p.series]
		if p.value < before && p.metric.restarts() {
			before = 0
		}
		if !known || p.value > before {
			attributes := metric.WithAttributeSet(m.observer.attributes(p.series))
			m.counters[p.metric].Add(context.Background(), max(p.value-before, 0), attributes)
		}
		added[p.series] = max(p.value, before)
	}
	m.added = added
}

func (o *Observer) attributes(s series) attribute.Set {
	var attributes []attribute.KeyValue
	for i, label := range s.metric.labels {
		attributes = append(attributes, attribute.String(label, s.labels[i]))
	}
	if o.config.Node != "" {
		attributes = append(attributes, attribute.String("node", o.config.Node))
	}
	return attribute.NewSet(attributes...)
}
