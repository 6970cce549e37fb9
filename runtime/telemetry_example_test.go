package runtime_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func ExampleWithTracerProvider() {
	ctx := context.Background()
	exporter := tracetest.NewInMemoryExporter() // in production, one for OTLP
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	defer func() { _ = tracers.Shutdown(ctx) }()

	f := flow.New("orders", qos.Linear(1))
	flow.Sink(flow.FromSlice(f, "in", []int{1}), "store", func(context.Context, int) error { return nil })
	if _, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithTracerProvider(tracers)); err != nil {
		fmt.Println(err)
	}

	_ = tracers.ForceFlush(ctx)
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name, span.SpanKind)
	}
	// Output:
	// send in producer
	// process store consumer
}
