package runtime

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/telemetry"
)

// WithTracerProvider has the node trace messages from source to sink, with a span
// for each stage. A span in the context given to Emit is the trace's parent, and
// a handler's context holds its stage's span. With nil, nothing is traced.
//
// The node picks the messages (see [WithTraceSampling]) and makes no call to the
// tracer for the rest, so leave the provider's own sampler at its default. Spans
// reach the provider a few milliseconds after they end, and before their job does.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return Option{apply: func(c *config) error {
		c.instruments().config.Tracers = provider
		return nil
	}}
}

// WithTraceSampling sets the part of each source's messages that is traced, from
// 0 to 1. By default all are, up to about 100 a second. A message emitted with a
// span in its context is traced if, and only if, that span is sampled.
func WithTraceSampling(ratio float64) Option {
	return Option{apply: func(c *config) error {
		if !(ratio >= 0 && ratio <= 1) {
			return fmt.Errorf("WithTraceSampling(%v): the ratio runs from 0 to 1", ratio)
		}
		c.instruments().config.Ratio = &ratio
		return nil
	}}
}

// WithMeterProvider has the node report its metrics. With nil, it reports none.
//
// Counters are exact. Histograms get every message of a stage up to about 1,000
// a second and a sample beyond that, since recording a value costs more than a
// fast stage does. Those of [Monitor.Metrics] count every message.
//
// Counters are brought up to date when the gauges are collected, so the provider's
// views must keep at least one gauge.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return Option{apply: func(c *config) error {
		c.instruments().config.Meters = provider
		return nil
	}}
}

// telemetryExtension sorts after the extensions whose figures it reads.
const telemetryExtension = "telemetry"

// instruments is the extension that observes a node. Every node has it, so that
// [Node.Monitor] needs no option.
type instruments struct {
	config   telemetry.Config
	observer *telemetry.Observer
}

func newInstruments() *instruments { return new(instruments) }

func (c *config) instruments() *instruments {
	return c.extensions[telemetryExtension].(*instruments)
}

func (i *instruments) configure(engine *actors.Config) (err error) {
	i.config.Node, i.config.Policy = engine.Node, engine.Policy.Name()
	i.observer, err = telemetry.New(i.config)
	engine.Observer = i.observer
	return err
}

func (i *instruments) start(_ context.Context, n *Node) error {
	return i.observer.Open((&nodeMetrics{node: n}).read)
}

func (*instruments) report(*Report) {}

func (i *instruments) stop(context.Context) error { return i.observer.Close() }
