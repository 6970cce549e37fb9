// Package planning_test holds plans against the running flows that they were made from.
package planning_test

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/planning"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/internal/scenario"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
	"github.com/actord/actord/runtime/sim"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func virtually[T any](t *testing.T, do func() T) (result T) {
	synctest.Test(t, func(*testing.T) {
		result = do()
		time.Sleep(time.Minute) // for the last calls and timers
	})
	return result
}

func (w workload) start(r run) (node *runtime.Node, ctx context.Context, stop func()) {
	options := []runtime.Option{runtime.WithDrainTimeout(ms)}
	for _, server := range w.servers {
		options = append(options, runtime.WithServer(server, r.sizes[server]))
	}
	ctx, cancel := context.WithCancel(context.Background())
	node = must(runtime.Start(ctx, options...))
	for _, f := range w.flows(r) {
		must(node.Deploy(ctx, f))
	}
	return node, ctx, func() {
		cancel()
		_ = node.Shutdown(context.Background()) // it may well leave messages behind
	}
}

func (w workload) capture(length time.Duration) scenario.Scenario {
	node, ctx, stop := w.start(run{1, w.sizes, 1})
	defer stop()
	answer := httptest.NewRecorder()
	admin.New(ctx, node).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/api/capture?for="+length.String(), nil))
	return must(scenario.Parse("the capture", answer.Body.Bytes()))
}

// measure runs it with other chances than those that were captured.
func (w workload) measure(scale float64, sizes map[string]int, length time.Duration) []runtime.FlowReport {
	node, _, stop := w.start(run{scale, sizes, 2})
	defer stop()
	time.Sleep(length)
	return node.Report().Flows
}

func question(s scenario.Scenario, scale float64) planning.Question {
	return planning.Question{Model: s.Model, Config: sim.Config{Policy: s.Policy, Seed: 1}, Scale: scale, OnTime: 0.99}
}

// isBehind reports whether any flow has a backlog, and no mere queue.
func isBehind(flows []runtime.FlowReport) bool {
	for _, f := range flows {
		if f.P99 > 2*time.Second {
			return true
		}
	}
	return false
}

func skipUnderTheDetector(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector would make it take minutes")
	}
}

func TestACaptureForetellsOtherLoads(t *testing.T) {
	skipUnderTheDetector(t)
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			captured := virtually(t, func() scenario.Scenario { return w.capture(time.Minute) })
			for _, scale := range []float64{2, 3, w.overloadAt} {
				got := virtually(t, func() []runtime.FlowReport { return w.measure(scale, w.sizes, times(3*time.Minute, 1/scale)) })
				forecast := must(question(captured, scale).Forecast(t.Context()))
				fullest, p99 := forecast.Loads[0], forecast.Outcomes[0].P99
				t.Logf("at %v times, a load of %.2f: p99 %v predicted, %v measured", scale, fullest.Load, p99, got[0].P99)
				switch overloaded := scale == w.overloadAt; {
				case overloaded != isBehind(got) || overloaded == forecast.KeepsUp():
					t.Errorf("at %v times: behind is %v, with a predicted load of %.2f", scale, isBehind(got), fullest.Load)
				case overloaded && cmp.Or(fullest.Stage, fullest.Server) != w.bottleneck:
					t.Errorf("the bottleneck is given as %+v", fullest)
				case !overloaded && math.Abs(float64(p99)/float64(got[0].P99)-1) > 0.25:
					t.Errorf("at %v times, the prediction is out by more than a quarter", scale)
				}
			}
		})
	}
}

func TestAPlanIsEnoughAndOneWorkerFewerIsNot(t *testing.T) {
	skipUnderTheDetector(t)
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			scale := w.planAt
			planned, _, err := question(virtually(t, func() scenario.Scenario { return w.capture(4 * time.Minute) }), scale).Size(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			sizes := maps.Clone(w.sizes)
			for _, s := range planned.Servers {
				sizes[s.Name] = s.Workers
			}
			for _, s := range planned.Flows[0].Stages {
				if sizes[s.Name] > 0 {
					sizes[s.Name] = s.Parallel
				}
			}
			isMet := func(sizes map[string]int) bool {
				got := virtually(t, func() []runtime.FlowReport { return w.measure(scale, sizes, times(8*time.Minute, 1/scale)) })
				onTime := float64(got[0].OnTime) / float64(got[0].Delivered)
				t.Logf("%v: %.2f%% on time", sizes, 100*onTime)
				return onTime >= 0.99 && !isBehind(got)
			}
			if !isMet(sizes) {
				t.Error("the plan is not enough")
			}
			for _, server := range w.servers {
				fewer := maps.Clone(sizes)
				if fewer[server]--; fewer[server] > 0 && isMet(fewer) {
					t.Errorf("%s needs fewer workers than the plan has", server)
				}
			}
		})
	}
}

// BenchmarkForecastInRealTime gives the predicted p99 as a multiple of the measured one. Each takes a minute.
func BenchmarkForecastInRealTime(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			for b.Loop() {
				captured := w.capture(20 * time.Second)
				for unit, scale := range map[string]float64{"at-2x": 2, "at-3x": 3} {
					predicted := must(question(captured, scale).Forecast(b.Context())).Outcomes[0].P99
					b.ReportMetric(float64(predicted)/float64(w.measure(scale, w.sizes, 20*time.Second)[0].P99), unit)
				}
			}
		})
	}
}
