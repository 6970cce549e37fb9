package runtime_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestLinkTimesAreThoseOfTheNetwork(t *testing.T) {
	const ms = time.Millisecond
	build := func(string) *flow.Flow {
		f := newFlow("orders")
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
			time.Sleep(time.Second) // for the links to open
			return errors.Join(e.Emit(ctx, 0), e.Emit(ctx, 1))
		})
		enriched := flow.Map(in, "enrich", working(20*ms), flow.On("b"))
		flow.Sink(flow.Map(enriched, "score", working(5*ms), flow.On("c")), "store", taking(2*ms))
		return f
	}
	atSite(t, build, func(s *site) {
		spans := newSpanLog()
		s.options, s.Latency = []runtime.Option{spans.option()}, 3*ms
		for _, name := range []string{"a", "b", "c"} {
			s.start(name)
			time.Sleep(7 * time.Second) // so that no two clocks agree
		}
		report, monitor := s.finish(s.deploy()), s.nodes["a"].Monitor()
		metrics := scrapeMetrics(s.t, monitor)
		s.stop("a", "b", "c")

		want := []runtime.Step{
			{Stage: "in", Kind: "source", Node: "a"},
			{Stage: "a → b", Kind: "link", Node: "b", Link: 3 * ms},
			{Stage: "enrich", Kind: "operator", Node: "b", Start: 3 * ms, Wait: 20 * ms, Service: 20 * ms},
			{Stage: "b → c", Kind: "link", Node: "c", Start: 43 * ms, Link: 3 * ms},
			{Stage: "score", Kind: "operator", Node: "c", Start: 46 * ms, Service: 5 * ms},
			{Stage: "c → a", Kind: "link", Node: "a", Start: 51 * ms, Link: 3 * ms},
			{Stage: "store", Kind: "sink", Node: "a", Start: 54 * ms, Service: 2 * ms},
		}
		slowest := monitor.Slowest()[0]
		if diff := cmp.Diff(want, slowest.Steps); diff != "" {
			s.t.Error(diff)
		}
		var total float64
		for _, span := range spans.Ended() {
			if span.SpanContext().TraceID().String() == slowest.TraceID {
				total += spanAttribute(span, "actord.wait").AsFloat64() +
					spanAttribute(span, "actord.service").AsFloat64() + spanAttribute(span, "actord.link").AsFloat64()
			}
		}
		metrics["the spans' sum"] = total
		metrics.expect(s.t, readings{
			"the spans' sum": report.Max.Seconds(), "actord_link_peers a": 2,
			"actord_link_round_trip_seconds a b": 0.006, "actord_link_resent_total a c": 0,
		})
	})
}

func TestWhatIsLostBeforeALinkIsShown(t *testing.T) {
	build := func(string) *flow.Flow {
		f := flow.New("orders", qos.Deadline(time.Second, 1))
		in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[string]) error {
			time.Sleep(time.Second) // for the links to open
			for range 100 {
				if err := e.EmitAt(ctx, strings.Repeat("x", 100<<10), time.Now().Add(-time.Hour)); err != nil {
					return err
				}
			}
			return nil
		})
		flow.Sink(in, "store", discard[string], flow.On("b"), flow.Queue(1), flow.OnFull(flow.DropNewest))
		return f
	}
	atSite(t, build, func(s *site) {
		s.start("a", "b")
		a, b := s.nodes["a"].Monitor(), s.nodes["b"].Monitor()
		report := s.finish(s.deploy())
		slowest := a.Slowest()
		s.stop("a", "b")

		here, there := scrapeMetrics(s.t, a), scrapeMetrics(s.t, b)
		unsent := here["actord_stage_dropped_total orders a overflow in -> store"]
		if dropped := unsent + there["actord_stage_dropped_total orders b overflow store"]; unsent == 0 || dropped != float64(report.Dropped) {
			s.t.Errorf("the metrics count %v drops, %v of them before the link; the report counts %d", dropped, unsent, report.Dropped)
		}
		here.expect(s.t, readings{"actord_flow_cost_total orders a in -> store": unsent})
		want := runtime.Step{Stage: "in -> store", Kind: "link", Node: "a", Start: time.Hour}
		if diff := cmp.Diff(want, slowest[0].Steps[1]); diff != "" {
			s.t.Error(diff)
		}
	})
}
