package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// carried is the trace context and the baggage with which a message was emitted. Stages get them
// whether or not the message is traced, so that a client in one goes on with its caller's trace, sampled or not.
type carried struct {
	span    trace.SpanContext
	baggage baggage.Baggage
}

// Carried implements engine.Sampler.
func (*sampler) Carried(ctx context.Context) message.Carried { return carriedBy(ctx) }

func carriedBy(ctx context.Context) message.Carried {
	span, members := trace.SpanContextFromContext(ctx), baggage.FromContext(ctx)
	if !span.IsValid() && members.Len() == 0 {
		return nil
	}
	return &carried{span, members}
}

func (c *carried) Into(ctx context.Context) context.Context {
	if c.span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, c.span)
	}
	if c.baggage.Len() > 0 {
		ctx = baggage.ContextWithBaggage(ctx, c.baggage)
	}
	return ctx
}

// headers is how they cross between nodes, and so with the limits of the W3C's.
var headers = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

func (c *carried) Export(to []byte) []byte {
	fields := propagation.MapCarrier{}
	headers.Inject(c.Into(context.Background()), fields)
	encoded, _ := codec.Marshal(map[string]string(fields)) // plain data cannot fail
	return append(to, encoded...)
}

// ImportCarried implements engine.Observer.
func (*Observer) ImportCarried(exported []byte) message.Carried {
	fields, _ := codec.Unmarshal[map[string]string](exported) // damaged ones carry nothing
	return carriedBy(headers.Extract(context.Background(), propagation.MapCarrier(fields)))
}
