package daemon

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// A telemetrySender stands between the SDK and an exporter.
//
// It makes the exporter on first use, because a node that joins a cluster replaces
// gRPC's logger, which races with any client that exists by then. And it logs
// failures itself, where the SDK would give them to a global handler.
type telemetrySender[E interface{ Shutdown(context.Context) error }] struct {
	open    func(context.Context) (E, error)
	sending context.Context
	logger  *slog.Logger

	mu                       sync.Mutex
	exporter                 E
	opened, failing, advised bool
}

// nothingRejected is a partial success with no loss. The exporters keep its type to themselves.
var nothingRejected = regexp.MustCompile(`(?s)OTLP partial success: .*\(0 [a-z ]+ rejected\)$`)

// send logs only the first of a run of failures, and its end.
func (s *telemetrySender[E]) send(ctx context.Context, export func(context.Context, E) error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.sending, cancel)()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sending.Err() != nil {
		return
	}
	var err error
	if !s.opened {
		s.exporter, err = s.open(ctx)
		s.opened = err == nil
	}
	if err == nil {
		err = export(ctx, s.exporter)
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled): // by the exit, which is no news of the collector
		return
	case err != nil && nothingRejected.MatchString(err.Error()):
		if !s.advised {
			s.logger.Info("the collector took everything, and has a remark", "remark", err)
		}
		s.advised, err = true, nil
	case err != nil && !s.failing:
		s.logger.Warn("telemetry is not getting through, and is discarded until it does", "error", err)
	case err == nil && s.failing:
		s.logger.Info("telemetry is getting through again")
	}
	s.failing = err != nil
}

func (s *telemetrySender[E]) Shutdown(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened {
		_ = s.exporter.Shutdown(s.sending) // it has nothing left to send
	}
	return nil
}

type spanSender struct {
	telemetrySender[sdktrace.SpanExporter]
}

func (e *exporters) newSpanSender(name string, signal otelSignal) *spanSender {
	s := new(spanSender)
	s.sending, s.logger = e.sending, e.config.logger.With("signal", "traces", "exporter", name)
	s.open = func(ctx context.Context) (sdktrace.SpanExporter, error) {
		switch {
		case name == "console":
			return stdouttrace.New(stdouttrace.WithWriter(e.config.console))
		case signal.protocol == "grpc":
			return otlptracegrpc.New(ctx, append(optionIf(signal.target != "", otlptracegrpc.WithEndpoint(signal.target)), optionIf(signal.insecure, otlptracegrpc.WithInsecure())...)...)
		}
		return otlptracehttp.New(ctx, optionIf(signal.insecure, otlptracehttp.WithInsecure())...)
	}
	return s
}

func (s *spanSender) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	s.send(ctx, func(ctx context.Context, to sdktrace.SpanExporter) error { return to.ExportSpans(ctx, spans) })
	return nil
}

type metricSender struct {
	telemetrySender[sdkmetric.Exporter]
	delta bool
}

func (e *exporters) newMetricSender(name string, signal otelSignal, delta bool) *metricSender {
	s := &metricSender{delta: delta}
	s.sending, s.logger = e.sending, e.config.logger.With("signal", "metrics", "exporter", name)
	s.open = func(ctx context.Context) (sdkmetric.Exporter, error) {
		switch {
		case name == "console":
			return stdoutmetric.New(stdoutmetric.WithWriter(e.config.console))
		case signal.protocol == "grpc":
			return otlpmetricgrpc.New(ctx, append(optionIf(signal.target != "", otlpmetricgrpc.WithEndpoint(signal.target)), optionIf(signal.insecure, otlpmetricgrpc.WithInsecure())...)...)
		case signal.protocol == "http/json":
			return newJSONMetricExporter(ctx, optionIf(signal.insecure, otlpmetrichttp.WithInsecure()))
		}
		return otlpmetrichttp.New(ctx, optionIf(signal.insecure, otlpmetrichttp.WithInsecure())...)
	}
	return s
}

func (s *metricSender) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if len(metrics.ScopeMetrics) > 0 {
		s.send(ctx, func(ctx context.Context, to sdkmetric.Exporter) error { return to.Export(ctx, metrics) })
	}
	return nil
}

func (s *metricSender) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if s.delta {
		return sdkmetric.DeltaTemporalitySelector(kind)
	}
	return metricdata.CumulativeTemporality
}

func (*metricSender) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

func (*metricSender) ForceFlush(context.Context) error { return nil }

func optionIf[Option any](wanted bool, option Option) []Option {
	if !wanted {
		return nil
	}
	return []Option{option}
}
