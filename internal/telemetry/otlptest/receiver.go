package otlptest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Receiver keeps what it is sent, over either protocol.
type Receiver struct {
	// Endpoints holds a URL for each value of OTEL_EXPORTER_OTLP_PROTOCOL.
	Endpoints map[string]string

	mu      sync.Mutex
	spans   []Span
	metrics []*metricpb.Metric
}

// Span is a span, with the attributes of the process that sent it.
type Span struct {
	*tracepb.Span
	Resource []*commonpb.KeyValue
}

// Get returns an attribute of the span or of its process, or nil.
func (s Span) Get(key string) *commonpb.AnyValue {
	for _, attribute := range slices.Concat(s.Attributes, s.Resource) {
		if attribute.Key == key {
			return attribute.Value
		}
	}
	return nil
}

// Start starts a receiver that stops when the test ends.
func Start(t testing.TB) *Receiver {
	t.Helper()
	r := new(Receiver)
	traces, metrics := traceService{receiver: r}, metricService{receiver: r}

	routes := http.NewServeMux()
	routes.Handle("POST /v1/traces", overHTTP(traces.Export))
	routes.Handle("POST /v1/metrics", overHTTP(metrics.Export))
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	traceservice.RegisterTraceServiceServer(server, traces)
	metricservice.RegisterMetricsServiceServer(server, metrics)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	r.Endpoints = map[string]string{"http/protobuf": web.URL, "grpc": "http://" + listener.Addr().String()}
	return r
}

// Spans returns those received so far.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// Metrics returns each export of the metric with that name, in order.
func (r *Receiver) Metrics(name string) []*metricpb.Metric {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.metrics), func(m *metricpb.Metric) bool { return m.Name != name })
}

func overHTTP[Request, Response any](export func(context.Context, *Request) (Response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := new(Request)
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, any(request).(proto.Message))
		}
		if err == nil {
			_, err = export(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

type traceService struct {
	traceservice.UnimplementedTraceServiceServer
	receiver *Receiver
}

func (s traceService) Export(_ context.Context, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	s.receiver.mu.Lock()
	defer s.receiver.mu.Unlock()
	for _, process := range request.ResourceSpans {
		for _, scope := range process.ScopeSpans {
			for _, span := range scope.Spans {
				s.receiver.spans = append(s.receiver.spans, Span{span, process.Resource.Attributes})
			}
		}
	}
	return new(traceservice.ExportTraceServiceResponse), nil
}

type metricService struct {
	metricservice.UnimplementedMetricsServiceServer
	receiver *Receiver
}

func (s metricService) Export(_ context.Context, request *metricservice.ExportMetricsServiceRequest) (*metricservice.ExportMetricsServiceResponse, error) {
	s.receiver.mu.Lock()
	defer s.receiver.mu.Unlock()
	for _, process := range request.ResourceMetrics {
		for _, scope := range process.ScopeMetrics {
			s.receiver.metrics = append(s.receiver.metrics, scope.Metrics...)
		}
	}
	return new(metricservice.ExportMetricsServiceResponse), nil
}
