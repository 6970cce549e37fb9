package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/actord/actord/actors"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// trivialPipeline is the flow of BenchmarkThroughput.
func trivialPipeline(values []int, sum *int) *flow.Flow {
	f := flow.New("pipeline", qos.Linear(1))
	stream := flow.FromSlice(f, "values", values)
	for i := range 3 {
		stream = flow.Map(stream, fmt.Sprint("map", i), mapping(func(v int) int { return v + 1 }))
	}
	flow.Sink(stream, "sum", func(_ context.Context, v int) error { *sum += v; return nil })
	return f
}

// BenchmarkTelemetry reports the part of the trivial pipeline's throughput that
// each instrument costs, against an engine with no observer at all. An operation
// is one round of them all, and each figure the median over the rounds.
func BenchmarkTelemetry(b *testing.B) {
	values := make([]int, 4_000_000)
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	// Blocking, so that no span is spared the way to the exporter.
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter(), sdktrace.WithBlocking()))
	b.Cleanup(func() { _ = tracers.Shutdown(context.Background()) })
	metrics, traces := runtime.WithMeterProvider(meters), runtime.WithTracerProvider(tracers)

	onNode := func(monitored bool, opts ...runtime.Option) func(*flow.Flow) {
		return func(f *flow.Flow) {
			node, err := runtime.Start(b.Context(), opts...)
			if err != nil {
				b.Fatal(err)
			}
			if monitored {
				node.Monitor()
			}
			runToEnd(b, node, f)
			_ = node.Shutdown(b.Context())
		}
	}
	variants := []struct {
		name string
		run  func(*flow.Flow)
	}{
		{"bare", runUnobserved},
		{"bare-again", runUnobserved}, // shows the noise
		{"no-provider", onNode(false)},
		{"metrics", onNode(false, metrics)},
		{"metrics+traces", onNode(false, metrics, traces, runtime.WithTraceSampling(0.001))},
		{"monitor", onNode(true)},
	}

	times := make([][]float64, len(variants))
	order := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		for _, i := range order.Perm(len(variants)) {
			sum := 0
			f := trivialPipeline(values, &sum)
			goruntime.GC() // so that none pays for the one before
			began := time.Now()
			variants[i].run(f)
			times[i] = append(times[i], float64(time.Since(began))/float64(len(values)))
			if sum != 3*len(values) {
				b.Fatalf("%s: the sum came to %d, want %d", variants[i].name, sum, 3*len(values))
			}
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "bare-ns/message")
	for i, variant := range variants[1:] {
		var costs []float64
		for round, bare := range times[0] {
			costs = append(costs, 100*(1-bare/times[i+1][round]))
		}
		b.ReportMetric(median(costs), variant.name+"-%")
	}
}

func runUnobserved(f *flow.Flow) {
	engine := actors.Start(actors.Config{
		Policy: policies.Lookahead(), Servers: map[string]int{graph.CPU: goruntime.GOMAXPROCS(0)},
		Logger: slog.New(slog.DiscardHandler),
	})
	job := engine.Prepare(graph.Of(f))
	job.Start()
	<-job.Done()
	_ = engine.Stop()
}

func runToEnd(tb testing.TB, node *runtime.Node, f *flow.Flow) runtime.FlowReport {
	tb.Helper()
	job, err := node.Deploy(tb.Context(), f)
	if err == nil {
		err = job.Wait(tb.Context())
	}
	if err != nil {
		tb.Fatal(err)
	}
	return job.Report()
}
