package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/actord/actord/internal/telemetry/otlptest"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// setOTelEnv leaves only the given variables set. Each is NAME=value, less its OTEL_.
func setOTelEnv(t *testing.T, settings ...string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

// exporting is a node with the exporters that some variables ask for.
type exporting struct {
	*exporters
	t    *testing.T
	node *runtime.Node
}

func startExporting(t *testing.T, console, log io.Writer, settings ...string) exporting {
	t.Helper()
	setOTelEnv(t, settings...)
	e := newExporters(exporterConfig{service: "shop", node: "a", console: console, logger: slog.New(slog.NewTextHandler(log, nil))})
	node, err := runtime.Start(t.Context(), e.options()...)
	if err != nil {
		t.Fatal(err)
	}
	return exporting{e, t, node}
}

func (e exporting) deliver(messages int) exporting {
	e.t.Helper()
	f := flow.New("orders", qos.Linear(1))
	flow.Sink(flow.FromSlice(f, "in", make([]int, messages)), "out", func(context.Context, int) error { return nil })
	job, err := e.node.Deploy(e.t.Context(), f)
	if err == nil {
		err = job.Wait(e.t.Context())
	}
	if err != nil {
		e.t.Fatal(err)
	}
	return e
}

func (e exporting) exit() {
	if err := e.node.Shutdown(e.t.Context()); err != nil {
		e.t.Error(err)
	}
	e.stop()
}

func TestExportersFlushOTLPOnExit(t *testing.T) {
	tracers, meters := otel.GetTracerProvider(), otel.GetMeterProvider()
	for protocol, service := range map[string]string{"http/protobuf": "", "grpc": "named"} {
		receiver := otlptest.Start(t)
		var log bytes.Buffer
		startExporting(t, io.Discard, &log, "EXPORTER_OTLP_ENDPOINT="+receiver.Endpoints[protocol],
			"EXPORTER_OTLP_PROTOCOL="+protocol, "SERVICE_NAME="+service).deliver(20_000).exit()

		spans, delays := receiver.Spans(), receiver.Metrics("actord.flow.delay")
		if len(spans) < 200 || len(delays) != 1 || log.Len() > 0 {
			t.Fatalf("%s: %d spans and %d exports of the delays, with the log %q", protocol, len(spans), len(delays), &log)
		}
		if got := spans[0].Get("service.name").GetStringValue(); got != cmp.Or(service, "shop") {
			t.Errorf("%s: the service is %q", protocol, got)
		}
		delay := delays[0].GetHistogram().DataPoints[0]
		total := receiver.Metrics("actord.flow.delay_time")[0].GetSum().DataPoints[0].GetAsDouble()
		if delay.Count != 20_000 || math.Abs(delay.GetSum()/total-1) > 1e-9 {
			t.Errorf("%s: the histogram has %d delays of %v s, want all 20000, of %v s", protocol, delay.Count, delay.GetSum(), total)
		}
	}
	if otel.GetTracerProvider() != tracers || otel.GetMeterProvider() != meters {
		t.Error("a global provider was set")
	}
}

func TestExportersSendDeltas(t *testing.T) {
	receiver := otlptest.Start(t)
	e := startExporting(t, io.Discard, io.Discard, "EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=Delta",
		"EXPORTER_OTLP_METRICS_ENDPOINT="+receiver.Endpoints["http/protobuf"]+"/v1/metrics").deliver(5)
	if err := e.meters.ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}
	e.deliver(3).exit()
	for i, want := range []uint64{5, 3} {
		delay := receiver.Metrics("actord.flow.delay")[i].GetHistogram().DataPoints[0]
		delivered := receiver.Metrics("actord.flow.delivered")[i].GetSum().DataPoints[0].GetAsDouble()
		var bucketed uint64
		for _, n := range delay.BucketCounts {
			bucketed += n
		}
		if delay.Count != want || bucketed != want || delivered != float64(want) {
			t.Errorf("export %d has %d delays, %d in buckets, and %v deliveries, want %d", i, delay.Count, bucketed, delivered, want)
		}
	}
}

func TestExportersDoWhatTheyAreTold(t *testing.T) {
	const console = "TRACES_EXPORTER=console METRICS_EXPORTER=console "
	for settings, want := range map[string]struct{ options, spans, metrics int }{
		"": {},
		"TRACES_SAMPLER=always_on METRICS_EXPORTER=prometheus":       {},
		console + "SDK_DISABLED=TRUE":                                {},
		console:                                                      {2, 6, 1},
		"TRACES_EXPORTER=console,console METRICS_EXPORTER=none":      {1, 6, 0},
		console + "TRACES_SAMPLER=always_off":                        {1, 0, 1},
		console + "TRACES_SAMPLER=parentbased_always_off":            {3, 0, 1},
		console + "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=0": {3, 0, 1},
		console + "TRACES_SAMPLER=parentbased_traceidratio":          {3, 6, 1},
	} {
		var out bytes.Buffer
		e := startExporting(t, &out, io.Discard, strings.Fields(settings)...)
		e.deliver(3).exit()
		spans, metrics := strings.Count(out.String(), `"SpanKind"`), strings.Count(out.String(), `"actord.flow.delay"`)
		if len(e.options()) != want.options || spans != want.spans || metrics != want.metrics {
			t.Errorf("%q: %d options, %d spans and %d exports of metrics, want %v", settings, len(e.options()), spans, metrics, want)
		}
	}
}

func TestExportersWarnOfABadVariableAndGoOn(t *testing.T) {
	for setting, want := range map[string]string{
		"TRACES_EXPORTER=zipkin,console":                                          "OTEL_TRACES_EXPORTER has a value that is ignored",
		"SDK_DISABLED=0":                                                          "OTEL_SDK_DISABLED",
		"EXPORTER_OTLP_METRICS_ENDPOINT=localhost:4317":                           "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT is not a URL",
		"TRACES_SAMPLER=xray":                                                     "value=xray",
		"RESOURCE_ATTRIBUTES=team=a,":                                             "OTEL_RESOURCE_ATTRIBUTES",
		"TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=5%":                       "OTEL_TRACES_SAMPLER_ARG",
		"METRICS_EXPORTER=console EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=x": "TEMPORALITY_PREFERENCE",
	} {
		var out, log bytes.Buffer
		startExporting(t, &out, &log, strings.Fields("TRACES_EXPORTER=console "+setting)...).deliver(3).exit()
		if spans := strings.Count(out.String(), `"SpanKind"`); spans != 6 || !strings.Contains(log.String(), want) || strings.Contains(setting, "team") != strings.Contains(out.String(), `"team"`) {
			t.Errorf("%q: %d spans, and the log %q", setting, spans, &log)
		}
	}
}

func TestExportersTakeAGRPCEndpointWithNoSchemeAndExponentialHistograms(t *testing.T) {
	receiver := otlptest.Start(t)
	address := strings.TrimPrefix(receiver.Endpoints["grpc"], "http://")
	for i, endpoint := range []string{address, strings.Replace(address, "127.0.0.1", "localhost", 1)} {
		startExporting(t, io.Discard, t.Output(), "EXPORTER_OTLP_ENDPOINT="+endpoint, "EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_INSECURE=true",
			"EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram").deliver(1).exit()
		delays := receiver.Metrics("actord.flow.delay")
		if len(receiver.Spans()) != 2*(i+1) || len(delays) != i+1 {
			t.Fatalf("%s: %d spans and %d exports", endpoint, len(receiver.Spans()), len(delays))
		}
		point := delays[i].GetExponentialHistogram().DataPoints[0]
		index := float64(int(point.Positive.Offset) + slices.Index(point.Positive.BucketCounts, 1))
		if want := math.Ceil(math.Log2(point.GetSum())*math.Exp2(float64(point.Scale))) - 1; index != want {
			t.Errorf("%v s is in bucket %v, want %v", point.GetSum(), index, want)
		}
	}
}

func TestExportersSendJSONAndTakeARemarkForNoLoss(t *testing.T) {
	var bodies sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); json.Valid(body) && r.Header.Get("Content-Type") == "application/json" {
			bodies.Store(r.URL.Path, string(body))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"partialSuccess": {"errorMessage": "please upgrade"}}`)
	}))
	defer collector.Close()
	var log bytes.Buffer
	startExporting(t, io.Discard, &log, "EXPORTER_OTLP_ENDPOINT="+collector.URL, "EXPORTER_OTLP_PROTOCOL=http/json").deliver(1).exit()
	for path, want := range map[string]string{"/v1/traces": "resourceSpans", "/v1/metrics": "actord.flow.delay"} {
		if body, _ := bodies.Load(path); !strings.Contains(fmt.Sprint(body), want) {
			t.Errorf("%s got %.200v", path, body)
		}
	}
	if !strings.Contains(log.String(), "please upgrade") || strings.Contains(log.String(), "WARN") {
		t.Errorf("the log is %q", &log)
	}
}

// stalledWriter is a destination that takes nothing until it is closed.
type stalledWriter chan struct{}

func (w stalledWriter) Write(line []byte) (int, error) {
	<-w
	return len(line), nil
}

func TestStalledExporterHoldsUpNoFlowAndTheExitBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, began := make(stalledWriter), time.Now()
		var log bytes.Buffer
		// Twice what the SDK's queue holds.
		e := startExporting(t, stalled, &log, "TRACES_EXPORTER=console", "TRACES_SAMPLER=always_on").deliver(2048)
		ran := time.Since(began)
		e.exit()
		if exited := time.Since(began); ran != 0 || exited != flushLimit || !strings.Contains(log.String(), "gave up") {
			t.Errorf("the flow took %v and the exit %v, with the log %q", ran, exited, &log)
		}
		close(stalled)
		time.Sleep(time.Second)
	})
}

func TestRefusingCollectorIsLoggedOnce(t *testing.T) {
	var refusals atomic.Int32
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if refusals.Add(1) <= 3 {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer collector.Close()
	var log bytes.Buffer
	startExporting(t, io.Discard, &log, "EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL, "BSP_MAX_EXPORT_BATCH_SIZE=2").deliver(5).exit()
	if lines := strings.Split(strings.TrimSpace(log.String()), "\n"); len(lines) != 2 ||
		!strings.Contains(lines[0], "401") || !strings.Contains(lines[1], "getting through again") {
		t.Errorf("the log is:\n%s", &log)
	}
}
