package telemetry

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/qos"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	goleak.VerifyTestMain(m)
}

const ms = time.Millisecond

var orders = &graph.Graph{Name: "orders"}

func newStage(name string, kind graph.Kind) *graph.Stage {
	return &graph.Stage{Name: name, Kind: kind, Settings: graph.Settings{Cost: qos.Linear(1), Server: graph.CPU}}
}

func watching(node string, tracers trace.TracerProvider) *Observer {
	o, _ := New(Config{Node: node, Tracers: tracers})
	o.Watch()
	return o
}

// pass has a stage work on a message, from begun to ended.
func pass(from message.Trace, stage *graph.Stage, begun, ended time.Duration) message.Trace {
	_, next := from.Enter(context.Background(), stage, message.Header{Queued: begun}, begun)
	next.Leave(ended, nil)
	return next
}

// leaving returns a message as it leaves node a, 10 ms old.
func leaving(ctx context.Context, a *Observer) []byte {
	first := a.Sampler(orders, newStage("in", graph.Source), message.StartClock()).Sample(ctx, 1, 0, 1*ms, false)
	parsed := pass(first, newStage("parse", graph.Operator), 3*ms, 6*ms)
	_, outlet := parsed.Enter(ctx, newStage("", graph.Outlet), message.Header{Queued: 6 * ms}, 10*ms)
	defer outlet.Leave(11*ms, nil)
	defer a.reporter.flush()
	return outlet.Export(nil)
}

func TestTraceCrossesToAClockThatDisagrees(t *testing.T) {
	const born = -7 * time.Hour
	b := watching("b", nil)
	arrived := b.Import(orders, message.StartClock(), leaving(t.Context(), watching("a", nil)), born, born+15*ms, message.Opening{At: born})
	pass(arrived, newStage("store", graph.Sink), born+21*ms, born+28*ms)
	want := []Step{
		{Stage: "in", Kind: "source", Node: "a", Wait: 1 * ms},
		{Stage: "parse", Kind: "operator", Node: "a", Start: 1 * ms, Wait: 2 * ms, Service: 3 * ms},
		{Stage: "a → b", Kind: "link", Node: "b", Start: 6 * ms, Wait: 4 * ms, Link: 5 * ms},
		{Stage: "store", Kind: "sink", Node: "b", Start: 15 * ms, Wait: 6 * ms, Service: 7 * ms},
	}
	if diff := cmp.Diff(want, b.Slowest(born + time.Second)[0].Steps); diff != "" {
		t.Error(diff)
	}
}

func TestTraceStaysWholeThroughANodeWithNoTracer(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	state, _ := trace.ParseTraceState("vendor=1")
	request := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled, TraceState: state,
	}))
	b, c := watching("b", nil), watching("c", tracers)
	atB := b.Import(orders, message.StartClock(), leaving(request, watching("a", tracers)), 0, 12*ms, message.Opening{})
	outlet := pass(pass(atB, newStage("enrich", graph.Operator), 13*ms, 14*ms), newStage("", graph.Outlet), 15*ms, 16*ms)
	b.reporter.flush()
	c.Import(orders, message.StartClock(), outlet.Export(nil), 0, 20*ms, message.Opening{})
	c.reporter.flush()

	parent, names := trace.SpanID{1}, ""
	for _, s := range spans.Ended() {
		if s.Parent().SpanID() != parent || s.SpanContext().TraceState().String() != "vendor=1" {
			t.Errorf("%q has the wrong parent or state", s.Name())
		}
		parent, names = s.SpanContext().SpanID(), names+s.Name()+"; "
	}
	if want := "send in; process parse; receive b → c; "; names != want {
		t.Errorf("the spans are %q, want %q", names, want)
	}
}

// The age on arrival may be anything, and a byte may be wrong.
func TestWhateverIsImportedAddsUp(t *testing.T) {
	sent := leaving(t.Context(), watching("a", nil))
	rapid.Check(t, func(t *rapid.T) {
		received, damaged := append([]byte{}, sent...), rapid.Bool().Draw(t, "damaged")
		if damaged {
			received[rapid.IntRange(0, len(sent)-1).Draw(t, "position")] = rapid.Byte().Draw(t, "byte")
		}
		b, age := watching("b", nil), time.Duration(rapid.IntRange(-5, 20).Draw(t, "age"))*ms
		arrived := b.Import(orders, message.StartClock(), received, time.Second-age, time.Second, message.Opening{})
		if arrived == nil && damaged {
			return
		}
		pass(arrived, newStage("store", graph.Sink), time.Second+ms, time.Second+2*ms)
		b.reporter.flush()
		var total time.Duration
		w := b.Slowest(time.Second)[0]
		for _, step := range w.Steps {
			if step.Start != total || min(step.Wait, step.Service, step.Link) < 0 {
				t.Fatalf("a step is out of place: %+v", w)
			}
			total += step.Wait + step.Service + step.Link
		}
		if total != w.Delay || total != max(age+2*ms, 0) {
			t.Fatalf("the steps add up to %v: %+v", total, w)
		}
	})
}

func TestPacerFollowsTheRate(t *testing.T) {
	p, now := budgetPacer(1000), time.Duration(0)
	// The bounds are 8 deviations wide or more. A second that follows a change has looser ones.
	for _, second := range []struct{ perMillisecond, least, most int }{
		{1, 1000, 1000}, {20_000, 1250, 3000}, {20_000, 740, 1400}, {20_000, 740, 1400}, {1, 0, 10}, {1, 1000, 1000},
	} {
		picked := 0
		for range 1000 {
			picked += p.pick(now, second.perMillisecond)
			now += ms
		}
		if picked < second.least || picked > second.most {
			t.Errorf("by %v: picked %d, want %+v", now, picked, second)
		}
	}
}

func TestPacerPicksItsRatioOfAnyRhythm(t *testing.T) {
	p, picked := fixedPacer(0.25), [4]float64{}
	for i := range 400_000 {
		picked[i%4] += float64(p.pick(0, 1))
	}
	for _, n := range picked {
		if math.Abs(n-25_000) > 1100 { // 8 deviations
			t.Fatalf("picked %v, want 25000 of each", picked)
		}
	}
}

func TestOnlyRecentFlowsAndRunningOnesAreKept(t *testing.T) {
	o := watching("", nil)
	o.Probe(orders, newStage("out", graph.Sink)).Served(0, 1, 0, 0, nil)
	o.JobStarted("running", func(bool) stats.Job { return stats.Job{Name: orders.Name} })
	for i := range 3 * keptFlows {
		o.JobEnded(stats.Job{Name: fmt.Sprint(i)})
	}
	flows := o.accounts.flows
	if len(flows) > keptFlows*1.2 || flows[fmt.Sprint(2*keptFlows)] == nil || len(o.accounts.histograms()) != 2 {
		t.Errorf("%d flows are kept, with %d histograms", len(flows), len(o.accounts.histograms()))
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/telemetry.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range catalogue {
		if !strings.Contains(string(page), "`"+m.prometheusName()+"`") {
			t.Errorf("%s is missing", m.prometheusName())
		}
	}
}

func TestASpanLastsUntilItsOutputIsReady(t *testing.T) {
	stage := func(name string) *graph.Stage {
		return &graph.Stage{Name: name, Kind: graph.Operator, Settings: graph.Settings{Cost: qos.Linear(1)}}
	}
	above := (&journey{observer: new(Observer)}).newHop(stage("above"), 0, ms)
	below := above.next(stage("below"), 40*ms, 41*ms)
	above.Leave(2*ms, nil) // it read the clock, and was then descheduled
	if above.end() != 40*ms || below.Ready != 40*ms {
		t.Errorf("the span ends at %v, and the next begins at %v", above.end(), below.Ready)
	}
}
