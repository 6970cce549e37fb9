package telemetry

import (
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/stats"
)

// Scope is the instrumentation scope of every span and metric.
const Scope = "github.com/actord/actord"

// Config is what an observer is made of. Either provider may be nil.
type Config struct {
	Node, Policy string
	Tracers      trace.TracerProvider
	// Ratio is the part of the messages that get spans. If it is nil, some
	// hundred a second do at each source.
	Ratio  *float64
	Meters metric.MeterProvider
}

// Observer is the engine.Observer of one node. It is safe for concurrent use.
type Observer struct {
	config Config
	tracer trace.Tracer // nil without a provider
	meter  *meter       // likewise

	watched  atomic.Bool
	accounts accounts
	slowest  slowest
	reporter reporter
}

var _ engine.Observer = (*Observer)(nil)

// New returns an observer, which must be closed if it is opened.
func New(config Config) (*Observer, error) {
	o := &Observer{config: config}
	if config.Tracers != nil {
		o.tracer = config.Tracers.Tracer(Scope)
	}
	if config.Meters == nil {
		return o, nil
	}
	var err error
	o.meter, err = newMeter(o, config.Meters)
	return o, err
}

// Open starts reporting metrics. Each collection calls node, for those that
// belong to no stage.
func (o *Observer) Open(node func(*Points)) error {
	o.accounts.node = node
	if o.meter == nil {
		return nil
	}
	return o.meter.open()
}

// Close gives the meter provider its last counts, and lets go of it.
func (o *Observer) Close() error {
	if o.meter == nil {
		return nil
	}
	return o.meter.close()
}

// Watch has the observer keep histograms and waterfalls from now on, whatever its providers.
func (o *Observer) Watch() { o.watched.Store(true) }

// JobStarted implements engine.Observer.
func (o *Observer) JobStarted(id string, stats func(histograms bool) stats.Job) {
	o.accounts.start(id, stats)
}

// JobEnded implements engine.Observer.
func (o *Observer) JobEnded(final stats.Job) {
	o.accounts.end(final)
	o.reporter.flush()
	// The stages that a node hosts for others may end after Close.
	if o.meter != nil && o.meter.closed.Load() {
		o.meter.collect(nil)
	}
}
