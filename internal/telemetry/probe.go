package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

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

// Probe implements engine.Observer.
func (o *Observer) Probe(flow *graph.Graph, stage *graph.Stage) engine.Probe {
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

func (p *probe) Served(now time.Duration, n int, wait, service time.Duration, deliveries []stats.Deliveries) {
	m := p.observer.meter
	if m == nil && !p.observer.watched.Load() {
		return
	}
	recording := m != nil && m.exact == nil
	meanWait, meanService := seconds(max(wait, 0)), seconds(service)/float64(max(n, 1))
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
