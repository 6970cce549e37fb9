package runtime_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// readings are values by the name of their metric and the values of its labels,
// in the order of the labels' names.
type readings map[string]float64

func (r readings) expect(t *testing.T, want readings) {
	t.Helper()
	for series, value := range want {
		if got, ok := r[series]; !ok || math.Abs(got-value) > 1e-9*max(value, 1) {
			t.Errorf("%s is %v (present: %v), want %v", series, got, ok, value)
		}
	}
}

// scrapeMetrics puts a node's metrics through Prometheus's parser and its linter.
func scrapeMetrics(t *testing.T, monitor *runtime.Monitor) readings {
	t.Helper()
	response := httptest.NewRecorder()
	monitor.Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text, parser := response.Body.String(), expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	problems, lintErr := promlint.New(strings.NewReader(text)).Lint()
	if err != nil || lintErr != nil || len(problems) > 0 {
		t.Fatal(err, lintErr, problems)
	}
	r := readings{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			series := name
			for _, label := range m.GetLabel() {
				series += " " + label.GetValue()
			}
			h := m.GetHistogram()
			if r[series] = m.GetCounter().GetValue() + m.GetGauge().GetValue(); h != nil {
				r[series+" count"], r[series+" sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
				for _, b := range h.GetBucket() {
					r[series+" <="+model.SampleValue(b.GetUpperBound()).String()] = float64(b.GetCumulativeCount())
				}
			}
		}
	}
	return r
}

func collectMetrics(t *testing.T, reader sdkmetric.Reader) readings {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	r := readings{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		series := func(labels attribute.Set) string {
			name := m.Name
			for _, label := range labels.ToSlice() {
				name += " " + label.Value.AsString()
			}
			return name
		}
		var points []metricdata.DataPoint[float64]
		switch data := m.Data.(type) {
		case metricdata.Sum[float64]:
			points = data.DataPoints
		case metricdata.Gauge[float64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				r[series(p.Attributes)+" count"], r[series(p.Attributes)+" sum"] = float64(p.Count), p.Sum
			}
		}
		for _, p := range points {
			r[series(p.Attributes)] = p.Value
		}
	}
	return r
}

func meterOption() (runtime.Option, sdkmetric.Reader) {
	reader := sdkmetric.NewManualReader()
	return runtime.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))), reader
}

// backlogged gets five messages at once. Its sink takes 10 ms for each and fails on the last.
func backlogged(name string) *flow.Flow {
	f := flow.New(name, qos.Deadline(25*time.Millisecond, 3))
	flow.Sink(flow.FromSlice(f, "in", upTo(5)), "out", func(_ context.Context, v int) error {
		if time.Sleep(10 * time.Millisecond); v == 4 {
			return errors.New("refused")
		}
		return nil
	}, flow.Server("db"), flow.OnError(flow.Skip))
	return f
}

func TestMetricsOutliveJobsAndTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		meters, reader := meterOption()
		node := startNode(t, meters, runtime.WithServer("db", 1))
		monitor := node.Monitor()
		runToEnd(t, node, backlogged("f"))

		job := deployFlow(t, node, backlogged("f"))
		time.Sleep(15 * time.Millisecond)
		collectMetrics(t, reader).expect(t, readings{
			"actord.queue.length f out": 4, "actord.queue.capacity f out": 1024, "actord.flow.delivered f out": 5,
			"actord.server.workers db": 1, "actord.server.utilization db": 1, // the call that is under way counts
		})
		if err := errors.Join(job.Wait(t.Context()), node.Shutdown(t.Context())); err != nil {
			t.Fatal(err)
		}

		collectMetrics(t, reader).expect(t, readings{
			"actord.stage.received f in": 10, "actord.stage.done f out": 8, "actord.stage.failed f out": 2,
			"actord.stage.dropped f overflow out": 0, "actord.flow.missed_deadlines f out": 4, "actord.flow.cost f out": 18,
			"actord.flow.delay f out count": 8, "actord.flow.delay f out sum": 0.2, "actord.flow.delay_time f out": 0.2,
			"actord.stage.wait f out count": 10, "actord.stage.wait f out sum": 0.2, "actord.stage.wait_time f out": 0.2,
			"actord.stage.service f out sum": 0.1, "actord.stage.service_time f out": 0.1, "actord.server.busy_time db": 0.1,
		})
		scrapeMetrics(t, monitor).expect(t, readings{
			"actord_flow_delivered_total f out": 8, "actord_flow_cost_total f out": 18, "actord_queue_length f out": 0,
			"actord_flow_delay_seconds f out <=0.01": 2, "actord_flow_delay_seconds f out <=0.025": 4,
			"actord_flow_delay_seconds f out <=0.05": 8, "actord_stage_wait_seconds f out <=0.000001": 2,
			"actord_stage_service_seconds f out sum": 0.1, "actord_server_utilization_ratio db": 1,
		})
	})
}

func TestOnlyAProvidersHistogramsAreSampled(t *testing.T) {
	const name, messages = "<a>\"\n\\\xff", 50_000
	meters, reader := meterOption()
	node, f := startNode(t, meters), newFlow(name)
	monitor := node.Monitor()
	flow.Sink(flow.FromSlice(f, "in", upTo(messages)), "out", discard[int])
	runToEnd(t, node, f)

	stage := " " + strings.ToValidUTF8(name, "\uFFFD") + " out"
	provided := collectMetrics(t, reader)
	provided.expect(t, readings{"actord.flow.delivered" + stage: messages, "actord.stage.served" + stage: messages})
	if recorded := provided["actord.flow.delay"+stage+" count"]; recorded < 1000 || recorded >= messages {
		t.Errorf("%v delays were recorded, want a sample", recorded)
	}
	scrapeMetrics(t, monitor).expect(t, readings{
		"actord_flow_delay_seconds" + stage + " count": messages,
		"actord_stage_wait_seconds" + stage + " count": messages,
		"actord_flow_delay_seconds" + stage + " sum":   provided["actord.flow.delay_time"+stage],
		"actord_stage_wait_seconds" + stage + " sum":   provided["actord.stage.wait_time"+stage],
	})
}

func TestBurstDecisionsAreMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := startNode(t, runtime.WithServer("a", 1), runtime.WithBurstControl(burst.Config{}))
		deployFlow(t, node, surging(200, true, 100*time.Second))
		time.Sleep(74 * time.Second)
		scrapeMetrics(t, node.Monitor()).expect(t, readings{
			"actord_burst_decisions_total limit": 1, "actord_burst_decisions_total lift": 0,
			"actord_burst_limit_per_second surging": node.Report().Burst.Flows[0].Limit,
			"actord_server_share surging a":         1,
		})
		if err := node.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}
