package telemetry

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/actord/actord/internal/graph"
)

// bounds are the upper ends of the buckets, in seconds.
var bounds = [...]float64{
	1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
	0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
	1, 2.5, 5, 10, 25, 50, 100,
}

// Bounds returns the upper ends of every histogram's buckets, but for the last, which has none.
func Bounds() []float64 { return slices.Clone(bounds[:]) }

// Distribution counts every message, each in one bucket.
type Distribution struct {
	Buckets [len(bounds) + 1]uint64
	Count   uint64
	Sum     float64
}

func (d *Distribution) add(seconds float64, n int) {
	bucket := 0
	for bucket < len(bounds) && seconds > bounds[bucket] {
		bucket++
	}
	d.Buckets[bucket] += uint64(n)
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

// recordsPerSecond is how many of a stage's messages go to the histograms of a
// meter provider, which take one value a call.
const recordsPerSecond = 1000

// probe holds the histograms of one stage, over all the jobs of its flow.
type probe struct {
	observer   *Observer
	attributes attribute.Set
	options    []metric.RecordOption
	since      time.Time

	mu                   sync.Mutex
	wait, service, delay Distribution
	served, delivered    pacer
}

// Probe implements graph.Observer.
func (o *Observer) Probe(flow *graph.Graph, stage *graph.Stage, _ graph.Clock) graph.Probe {
	if stage.Kind == graph.Outlet {
		return nil
	}
	o.accounts.mu.Lock()
	defer o.accounts.mu.Unlock()
	probes := o.accounts.flow(flow.Name).probes
	if probes[stage.Name] == nil {
		attributes := o.attributes(newSeries(stageWait, flow.Name, stage.Name))
		probes[stage.Name] = &probe{
			observer: o, attributes: attributes, options: []metric.RecordOption{metric.WithAttributeSet(attributes)},
			since: time.Now(), served: budgetPacer(recordsPerSecond), delivered: budgetPacer(recordsPerSecond),
		}
	}
	return probes[stage.Name]
}

func (p *probe) Served(now time.Duration, n int, wait, service time.Duration, deliveries []graph.Deliveries) {
	m := p.observer.meter
	if m == nil && !p.observer.watched.Load() {
		return
	}
	recording := m != nil && m.exact == nil
	meanWait, meanService := seconds(max(wait, 0)), seconds(service)/float64(n)
	records, delays := 0, make([]float64, 0, 8)

	p.mu.Lock()
	p.wait.add(meanWait, n)
	p.service.add(meanService, n)
	if recording {
		records = p.served.pick(now, n)
	}
	for _, d := range deliveries {
		p.delay.add(seconds(d.Delay), d.Count)
		if recording {
			for range p.delivered.pick(now, d.Count) {
				delays = append(delays, seconds(d.Delay))
			}
		}
	}
	p.mu.Unlock()

	for range records {
		m.wait.Record(context.Background(), meanWait, p.options...)
		m.service.Record(context.Background(), meanService, p.options...)
	}
	for _, delay := range delays {
		m.delay.Record(context.Background(), delay, p.options...)
	}
}

// seconds is Duration.Seconds without its integer divisions.
func seconds(d time.Duration) float64 { return float64(d) / 1e9 }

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
