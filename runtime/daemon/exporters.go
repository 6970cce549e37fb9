package daemon

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/actord/actord/runtime"
)

// flushLimit is how long a collector can hold up the exit.
const flushLimit = 2 * time.Second

type exporterConfig struct {
	service string // unless OTEL_SERVICE_NAME says otherwise
	node    string
	console io.Writer
	logger  *slog.Logger
}

// exporters are the providers that the OTEL_* variables ask for, if any.
type exporters struct {
	config  exporterConfig
	ratio   *float64
	tracers *sdktrace.TracerProvider
	meters  *exactMeters

	// sending ends when the flush has had its time.
	sending context.Context
	abandon context.CancelFunc
}

// newExporters reads the process's environment.
func newExporters(config exporterConfig) *exporters {
	env := readOTelEnv(config.logger)
	config.console = &consoleWriter{to: config.console}
	e := &exporters{config: config, ratio: env.ratio}
	if len(env.traces.exporters)+len(env.metrics.exporters) == 0 {
		return e
	}
	process := describeProcess(config)
	e.sending, e.abandon = context.WithCancel(context.Background())
	if len(env.traces.exporters) > 0 {
		e.tracers = e.newTracers(env.traces, process)
	}
	if len(env.metrics.exporters) > 0 {
		e.meters = e.newMeters(env, process)
	}
	return e
}

func describeProcess(config exporterConfig) *resource.Resource {
	defaults := []attribute.KeyValue{attribute.String("service.name", config.service)}
	if config.node != "" {
		defaults = append(defaults, attribute.String("service.instance.id", config.node))
	}
	process, err := resource.New(context.Background(),
		resource.WithAttributes(defaults...), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		config.logger.Warn("OTEL_RESOURCE_ATTRIBUTES has a part that is not key=value, and is ignored", "error", err)
	}
	return process
}

func (e *exporters) newTracers(s otelSignal, process *resource.Resource) *sdktrace.TracerProvider {
	// The node applies OTEL_TRACES_SAMPLER, which spares the tracer the messages that it would refuse.
	options := []sdktrace.TracerProviderOption{
		sdktrace.WithResource(process), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.AlwaysSample())),
	}
	for _, name := range s.exporters {
		options = append(options, sdktrace.WithBatcher(e.newSpanSender(name, s)))
	}
	return sdktrace.NewTracerProvider(options...)
}

func (e *exporters) newMeters(env otelEnv, process *resource.Resource) *exactMeters {
	meters, s, delta := new(exactMeters), env.metrics, env.delta
	options := []sdkmetric.Option{sdkmetric.WithResource(process)}
	for _, name := range s.exporters {
		histograms := &histogramProducer{meters: meters, delta: delta, exponential: env.exponential}
		options = append(options, sdkmetric.WithReader(
			sdkmetric.NewPeriodicReader(e.newMetricSender(name, s, delta), sdkmetric.WithProducer(histograms))))
	}
	meters.MeterProvider = sdkmetric.NewMeterProvider(options...)
	return meters
}

// options returns what a node needs in order to use the exporters.
func (e *exporters) options() (opts []runtime.Option) {
	if e.tracers != nil {
		opts = append(opts, runtime.WithTracerProvider(e.tracers))
		if e.ratio != nil {
			opts = append(opts, runtime.WithTraceSampling(*e.ratio))
		}
	}
	if e.meters != nil {
		opts = append(opts, runtime.WithMeterProvider(e.meters))
	}
	return opts
}

// stop sends what is left, for flushLimit at most. The senders log what fails.
func (e *exporters) stop() {
	if e.sending == nil {
		return
	}
	defer e.abandon()
	var flushing sync.WaitGroup
	if e.tracers != nil {
		flushing.Go(func() { _ = e.tracers.Shutdown(context.Background()) })
	}
	if e.meters != nil {
		flushing.Go(func() { _ = e.meters.Shutdown(context.Background()) })
	}
	flushed := make(chan struct{})
	go func() {
		flushing.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(flushLimit):
		e.config.logger.Warn("gave up sending the last telemetry", "after", flushLimit)
	}
}

// consoleWriter keeps the lines of spans and of metrics apart.
type consoleWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *consoleWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(line)
}
