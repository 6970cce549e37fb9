package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/graph"
)

// An operation is a kind of span, in the words of the messaging conventions.
type operation struct {
	name string
	kind trace.SpanStartOption
}

var (
	sending    = operation{"send", trace.WithSpanKind(trace.SpanKindProducer)}
	receiving  = operation{"receive", trace.WithSpanKind(trace.SpanKindClient)}
	processing = operation{"process", trace.WithSpanKind(trace.SpanKindConsumer)}
)

func (h *hop) operation() operation {
	switch {
	case h.stage == nil:
		return receiving
	case h.stage.Kind == graph.Source:
		return sending
	}
	return processing
}

// spanContext is a handler's context. Most handlers never look for a span in it,
// so the span starts only when one might be.
type spanContext struct {
	context.Context
	hop *hop
}

func (c *spanContext) Value(key any) any {
	return trace.ContextWithSpan(c.Context, c.hop.started()).Value(key)
}

// beginTrace starts the span of a journey's first hop, below the one in ctx.
func (h *hop) beginTrace(ctx context.Context, options ...trace.SpanStartOption) {
	h.starting.Do(func() { h.startSpan(ctx, options...) })
	h.origin = h.span.SpanContext()
}

// started returns the hop's span, which it starts, after those above, if need be.
func (h *hop) started() trace.Span {
	h.starting.Do(func() { h.startSpan(trace.ContextWithSpan(context.Background(), h.parent.started())) })
	return h.span
}

// ownsSpan is false of a hop that passes its parent's span on, which keeps the
// trace whole. An outlet's wait is in the span of its link, on the other node.
func (h *hop) ownsSpan() bool {
	return h.observer.tracer != nil && (h.stage == nil || h.stage.Kind != graph.Outlet || h.failure != nil)
}

// maxBackdating keeps the span of a message with an old birth, as in a replay,
// where a search of recent traces finds it.
const maxBackdating = time.Hour

// startSpan starts a span that covers the hop's wait and its service.
func (h *hop) startSpan(parent context.Context, options ...trace.SpanStartOption) {
	if !h.ownsSpan() {
		h.span, h.borrowed = trace.SpanFromContext(parent), true
		return
	}
	op := h.operation()
	options = append(options, op.kind, trace.WithTimestamp(h.epoch.Add(max(h.Ready, h.Begun-maxBackdating))))
	options = append(options, trace.WithAttributes( // here, so that samplers see them
		attribute.String("messaging.system", "actord"),
		attribute.String("messaging.operation.name", op.name),
		attribute.String("messaging.operation.type", op.name),
		attribute.String("messaging.destination.name", h.Stage)))
	_, h.span = h.observer.tracer.Start(parent, op.name+" "+h.Stage, options...)
}

func (h *hop) endSpan() {
	span, end := h.started(), h.end()
	if h.borrowed || !span.IsRecording() {
		return
	}
	buffer := attributeBuffers.Get().(*attributeBuffer)
	span.SetAttributes(h.appendAttributes(buffer[:0])...) // in one call, since each more copies them all
	attributeBuffers.Put(buffer)
	if h.Ready < h.Begun && h.Begun < end {
		span.AddEvent("wait ended", trace.WithTimestamp(h.epoch.Add(h.Begun)))
	}
	if f := h.failure; f != nil && f.dropped {
		span.SetStatus(codes.Error, "dropped: "+f.text)
	} else if f != nil {
		details := []attribute.KeyValue{attribute.String("exception.type", f.kind), attribute.String("exception.message", f.text)}
		if f.stack != "" {
			details = append(details, attribute.String("exception.stacktrace", f.stack))
		}
		span.AddEvent("exception", trace.WithTimestamp(h.epoch.Add(end)), trace.WithAttributes(details...))
		span.SetStatus(codes.Error, f.text)
	}
	span.End(trace.WithTimestamp(h.epoch.Add(end)))
}

// A span copies its attributes, which are a fifth of all that tracing allocates.
type attributeBuffer [16]attribute.KeyValue

var attributeBuffers = sync.Pool{New: func() any { return new(attributeBuffer) }}

func (h *hop) appendAttributes(all []attribute.KeyValue) []attribute.KeyValue {
	end := h.end()
	all = append(all,
		attribute.String("actord.flow", h.flow),
		attribute.String("actord.policy", h.observer.config.Policy),
		attribute.Float64("actord.age", seconds(h.age(end))),
		attribute.Float64("actord.wait", seconds(h.Begun-h.Ready)))
	if h.stage == nil {
		all = append(all, attribute.Float64("actord.link", seconds(end-h.Begun)))
	} else {
		all = append(all, attribute.Float64("actord.service", seconds(end-h.Begun)), attribute.Float64("actord.cost", h.cost()))
		if h.stage.Server != graph.CPU {
			all = append(all, attribute.String("actord.server", valid(h.stage.Server)))
		}
	}
	if h.Node != "" {
		all = append(all, attribute.String("actord.node", h.Node))
	}
	if h.retries > 0 {
		all = append(all, attribute.Int("actord.retries", h.retries))
	}
	if h.failure != nil {
		all = append(all, attribute.String("error.type", h.failure.kind))
	}
	return all
}
