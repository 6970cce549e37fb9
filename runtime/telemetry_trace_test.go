package runtime_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// spanLog is a tracer provider that keeps its spans, and counts the calls to start one.
type spanLog struct {
	*sdktrace.TracerProvider
	*tracetest.SpanRecorder
	starts atomic.Int64
}

func newSpanLog() *spanLog {
	l := &spanLog{SpanRecorder: tracetest.NewSpanRecorder()}
	l.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(l.SpanRecorder), sdktrace.WithSampler(l))
	return l
}

func (l *spanLog) option() runtime.Option { return runtime.WithTracerProvider(l.TracerProvider) }

func (l *spanLog) Description() string { return "counting" }

func (l *spanLog) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	l.starts.Add(1)
	return sdktrace.ParentBased(sdktrace.AlwaysSample()).ShouldSample(p)
}

func (l *spanLog) named(name string) []sdktrace.ReadOnlySpan {
	spans := slices.DeleteFunc(l.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
	slices.SortStableFunc(spans, func(a, b sdktrace.ReadOnlySpan) int { return a.EndTime().Compare(b.EndTime()) })
	return spans
}

// ancestry names a span and those above it, from the root down.
func (l *spanLog) ancestry(span sdktrace.ReadOnlySpan) string {
	for _, s := range l.Ended() {
		if s.SpanContext().SpanID() == span.Parent().SpanID() {
			return l.ancestry(s) + " > " + span.Name()
		}
	}
	return span.Name()
}

func spanAttribute(span sdktrace.ReadOnlySpan, key attribute.Key) attribute.Value {
	set := attribute.NewSet(span.Attributes()...)
	value, _ := set.Value(key)
	return value
}

func TestSpansShowWaitAndServiceApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans := newSpanLog()
		request, parent := spans.Tracer("user").Start(t.Context(), "request")
		f := flow.New("orders", qos.Deadline(50*time.Millisecond, 7))
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			return errors.Join(e.Emit(ctx, 0), e.EmitAt(request, 1, time.Now().Add(-time.Millisecond)))
		})
		flow.Sink(flow.Map(in, "parse", identity[int]), "store", func(ctx context.Context, _ int) error {
			_, query := trace.SpanFromContext(ctx).TracerProvider().Tracer("user").Start(ctx, "query")
			defer query.End()
			time.Sleep(30 * time.Millisecond)
			return nil
		}, flow.Server("db"), flow.Timeout(time.Second))
		runFlow(t, f, spans.option(), runtime.WithTraceSampling(0), runtime.WithServer("db", 1))
		parent.End()

		if got, want := spans.ancestry(spans.named("query")[0]), "request > send in > process parse > process store > query"; got != want {
			t.Errorf("the trace is %q, want %q", got, want)
		}
		if got := spans.starts.Load(); got != 5 {
			t.Errorf("%d spans were started, want the 5 of the message with a parent", got)
		}
		store := spans.named("process store")[0]
		got := map[attribute.Key]string{}
		for _, a := range store.Attributes() {
			got[a.Key] = a.Value.String()
		}
		want := map[attribute.Key]string{
			"messaging.system": "actord", "messaging.operation.name": "process", "messaging.operation.type": "process",
			"messaging.destination.name": "store", "actord.flow": "orders", "actord.policy": "lookahead", "actord.server": "db",
			"actord.wait": "0.03", "actord.service": "0.03", "actord.age": "0.061", "actord.cost": "7",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		waited, lasted := store.Events()[0].Time.Sub(store.StartTime()), store.EndTime().Sub(store.StartTime())
		if waited != 30*time.Millisecond || lasted != 60*time.Millisecond || store.SpanKind() != trace.SpanKindConsumer {
			t.Errorf("a %v span waited %v of %v, want a consumer's 30 ms of 60", store.SpanKind(), waited, lasted)
		}
	})
}

func TestUnsampledMessageMakesNoTracerCall(t *testing.T) {
	unsampled := trace.ContextWithSpanContext(t.Context(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	for ratio, ctx := range map[float64]context.Context{0: t.Context(), 1: unsampled} {
		spans, f := newSpanLog(), newFlow("quiet")
		flow.Sink(flow.Batch(flow.Source(f, "in", func(_ context.Context, e *flow.Emitter[int]) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = e.Emit(ctx, i)
			}
			return err
		}), "batch", 10, time.Hour), "out", func(ctx context.Context, _ []int) error {
			if trace.SpanContextFromContext(ctx).IsValid() {
				t.Error("a handler was given a span")
			}
			return nil
		})
		node := startNode(t, spans.option(), runtime.WithTraceSampling(ratio))
		monitor := node.Monitor() // following a message is not tracing it
		runToEnd(t, node, f)
		if calls, followed := spans.starts.Load(), len(monitor.Slowest()); calls != 0 || followed != 5 {
			t.Errorf("at ratio %v: %d calls and %d waterfalls, want 0 and 5", ratio, calls, followed)
		}
	}
}

func TestTraceSampling(t *testing.T) {
	for name, c := range map[string]struct {
		opts                  []runtime.Option
		messages, least, most int
	}{
		"all":                {[]runtime.Option{runtime.WithTraceSampling(1)}, 500, 500, 500},
		"a ratio":            {[]runtime.Option{runtime.WithTraceSampling(0.01)}, 40_000, 240, 560}, // 8 deviations
		"few, by default":    {nil, 100, 100, 100},
		"a flood by default": {nil, 40_000, 125, 400},
	} {
		synctest.Test(t, func(t *testing.T) {
			spans, f := newSpanLog(), newFlow("sampled")
			out := collect(flow.FromSlice(f, "in", upTo(c.messages)), "out")
			runFlow(t, f, append(c.opts, spans.option())...)
			traces := len(spans.named("process out"))
			if traces < c.least || traces > c.most || spans.starts.Load() != int64(2*traces) {
				t.Errorf("%s: %d traces from %d calls, want %d to %d from two each", name, traces, spans.starts.Load(), c.least, c.most)
			}
			if !slices.Equal(out.all(), upTo(c.messages)) {
				t.Errorf("%s: sampling changed the stream", name)
			}
		})
	}
	for _, ratio := range []float64{-0.1, 10, math.NaN()} {
		if _, err := runtime.Start(t.Context(), runtime.WithTraceSampling(ratio)); err == nil || !strings.Contains(err.Error(), "0 to 1") {
			t.Errorf("ratio %v: %v", ratio, err)
		}
	}
}

func TestFailuresAndRetriesAreRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans, f, attempts := newSpanLog(), newFlow("flaky"), 0
		flow.Sink(flow.FromSlice(f, "in", upTo(1)), "call", func(context.Context, int) error {
			time.Sleep(time.Millisecond)
			if attempts++; attempts == 1 {
				return errors.New("refused \xff" + strings.Repeat("x", 5000))
			}
			panic("boom")
		}, flow.Retry(1, 20*time.Millisecond), flow.OnError(flow.Skip))
		node := startNode(t, spans.option())
		runToEnd(t, node, f)

		first, second := spans.named("process call")[0], spans.named("process call")[1]
		if s := first.Status(); s.Code != codes.Error || !strings.HasPrefix(s.Description, "refused \uFFFDx") || len(s.Description) > 1100 {
			t.Errorf("the first attempt's status is %+v", s)
		}
		if got := spans.ancestry(second); got != "send in > process call > process call" ||
			spanAttribute(second, "actord.wait").AsFloat64() != 0.02 || spanAttribute(second, "actord.retries").AsInt64() != 1 {
			t.Errorf("the retry is %q, with %v", got, second.Attributes())
		}
		exception := attribute.NewSet(second.Events()[1].Attributes...)
		if stack, _ := exception.Value("exception.stacktrace"); !strings.Contains(stack.AsString(), "telemetry_trace_test.go") {
			t.Errorf("the panic was recorded as %v", second.Events())
		}
		if w := node.Monitor().Slowest(); len(w) != 1 || w[0].Outcome != "failed" || w[0].Err != "panic: boom" ||
			w[0].Delay != 22*time.Millisecond || w[0].TraceID != second.SpanContext().TraceID().String() {
			t.Errorf("the waterfalls are %+v, want one, of the last attempt", w)
		}
	})
}

func TestDropsAreRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		overflowing := newFlow("overflowing")
		flow.Sink(paced(overflowing, "in", 20, time.Millisecond), "slow", taking(time.Second), flow.Queue(2), flow.OnFull(flow.DropOldest))
		shedding := flow.New("shedding", qos.Deadline(100*time.Millisecond, 1), flow.Sheddable())
		flow.Sink(paced(shedding, "flood", 1000, 20*time.Millisecond), "work", taking(100*time.Millisecond), flow.Server("a"))
		spans := newSpanLog()
		report, err := runtime.Run(t.Context(), []*flow.Flow{overflowing, shedding}, spans.option(), runtime.WithTraceSampling(1),
			runtime.WithServer("a", 1), runtime.WithBurstControl(burst.Config{Mode: burst.React}))
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]int64{}
		for _, s := range spans.Ended() {
			if s.Status().Code == codes.Error {
				got[s.Name()+", "+s.Status().Description]++
			}
		}
		want := map[string]int64{"process slow, dropped: overflow": 17, "send flood, dropped: shed": report.Flows[1].Dropped}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff, report)
		}
	})
}

func TestBatchLinksToItsInputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans, f := newSpanLog(), newFlow("batching")
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
			for i := 0; i < 5 && err == nil; i++ {
				err = e.Emit(ctx, i)
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Minute)
			return err
		})
		collect(flow.Batch(in, "batch", 3, time.Second), "out")
		runFlow(t, f, spans.option())

		batches, outs := spans.named("process batch"), spans.named("process out")
		if len(batches) != 6 || len(outs) != 2 {
			t.Fatalf("%d spans of the batch and %d of the sink, want 6 and 2", len(batches), len(outs))
		}
		// The third value filled the first batch. A timer released the second.
		for i, c := range []struct {
			releaser int
			inputs   []int
			ancestry string
		}{{2, []int{0, 1}, "send in > process batch > process out"}, {5, []int{3, 4}, "process batch > process out"}} {
			var links []int
			for _, link := range batches[c.releaser].Links() {
				links = append(links, slices.IndexFunc(batches, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().Equal(link.SpanContext) }))
			}
			if got := spans.ancestry(outs[i]); got != c.ancestry || !slices.Equal(links, c.inputs) ||
				!outs[i].Parent().Equal(batches[c.releaser].SpanContext()) {
				t.Errorf("batch %d is %q and links to %v, want %+v", i, got, links, c)
			}
		}
	})
}

func TestTraceOfAFloodIsBoundedAndWhole(t *testing.T) {
	spans, f := newSpanLog(), newFlow("flood")
	many := flow.FlatMap(flow.FromSlice(f, "in", upTo(1)), "many", func(_ context.Context, _ int, emit func(int)) error {
		for i := range 5000 {
			emit(i)
		}
		return nil
	})
	flow.Sink(flow.Map(many, "each", identity[int]), "out", discard[int])
	report := runFlow(t, f, spans.option())
	if each, out := len(spans.named("process each")), len(spans.named("process out")); each != 1001 || out != each || report.Delivered != 5000 {
		t.Errorf("%d and %d spans for %d messages, want 1001 of each for 5000", each, out, report.Delivered)
	}
}
