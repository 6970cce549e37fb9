package runtime_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestAnObjectiveIsJudgedByItsOwnSink(t *testing.T) {
	slo := qos.SLO(0.99, 50*time.Millisecond)
	firstFive := func(in flow.Stream[int]) flow.Stream[int] {
		return flow.Filter(in, "over", func(n int) bool { return n < 5 })
	}
	failBelow := func(limit int) func(context.Context, int) (int, error) {
		return func(_ context.Context, n int) (int, error) {
			if n < limit {
				return 0, errors.New("no good")
			}
			return n, nil
		}
	}
	ofFlow := func(r runtime.FlowReport) runtime.ObjectiveReport { return r.Objective }
	cases := map[string]struct {
		build func(in flow.Stream[int], at flow.Option)
		pick  func(runtime.FlowReport) runtime.ObjectiveReport
		want  float64
	}{
		"late alerts beside bulk work": {func(in flow.Stream[int], at flow.Option) {
			flow.Sink(in, "totals", discard)
			flow.Sink(firstFive(in), "alerts", taking(100*time.Millisecond), flow.Cost(slo), at)
		}, ofFlow, 0},
		"late alerts beside another objective": {func(in flow.Stream[int], at flow.Option) {
			flow.Sink(in, "totals", discard, flow.Cost(slo))
			flow.Sink(firstFive(in), "alerts", taking(100*time.Millisecond), flow.Cost(slo), at)
		}, ofFlow, 0},
		"another branch's losses": {func(in flow.Stream[int], at flow.Option) {
			flow.Sink(flow.Map(in, "check", failBelow(500), flow.OnError(flow.Skip)), "totals", discard)
			flow.Sink(firstFive(in), "alerts", discard, flow.Cost(slo), at)
		}, ofFlow, 1},
		"losses above it": {func(in flow.Stream[int], at flow.Option) {
			flow.Sink(in, "totals", discard)
			flow.Sink(flow.Map(firstFive(in), "check", failBelow(1), flow.OnError(flow.Skip)), "alerts", discard, flow.Cost(slo), at)
		}, ofFlow, 0.8},
		"a batch that is lost": {func(in flow.Stream[int], at flow.Option) {
			flow.Sink(flow.Batch(in, "batch", 250, time.Second), "alerts", func(_ context.Context, all []int) error {
				_, err := failBelow(1)(context.Background(), all[0])
				return err
			}, flow.Cost(slo), flow.OnError(flow.Skip), at)
		}, ofFlow, 0.75},
		"a class that two sinks get": {func(in flow.Stream[int], at flow.Option) {
			in = flow.Classes(in, func(int) string { return "gold" }, map[string]qos.Func{"gold": slo})
			flow.Sink(in, "totals", discard)
			flow.Sink(firstFive(in), "alerts", taking(100*time.Millisecond), at)
		}, func(r runtime.FlowReport) runtime.ObjectiveReport { return classRow(r, "gold").Objective }, 0},
	}
	for name, c := range cases {
		inEachPlace(t, name, func(t *testing.T, at flow.Option) {
			atSite(t, func(string) *flow.Flow {
				f := newFlow("f")
				c.build(flow.FromSlice(f, "in", upTo(1000)), at)
				return f
			}, func(s *site) {
				s.start("a", "b")
				report := s.finish(s.deploy())
				got := c.pick(report)
				if report.Classes == nil && !slices.Contains(report.Objectives, got) {
					s.t.Errorf("the flow's objective is not among those of its sinks: %v", report.Objectives)
				}
				if got.Achieved != c.want || got.Sink != "alerts" || !strings.Contains(got.String(), `"alerts"`) {
					s.t.Errorf("got %#v, want %v achieved at alerts", got, c.want)
				}
			})
		})
	}
}
