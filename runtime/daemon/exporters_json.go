package daemon

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// newJSONMetricExporter recodes what the SDK sends, which has JSON only for traces. With a
// client of our own it leaves the certificates to us.
func newJSONMetricExporter(ctx context.Context, options []otlpmetrichttp.Option) (sdkmetric.Exporter, error) {
	path := func(setting string) string { return os.Getenv(otlpVariable("METRICS", setting)) }
	security := &tls.Config{MinVersion: tls.VersionTLS12}
	if path("CERTIFICATE") != "" {
		authorities, err := os.ReadFile(path("CERTIFICATE"))
		if err != nil {
			return nil, err
		}
		security.RootCAs = x509.NewCertPool()
		security.RootCAs.AppendCertsFromPEM(authorities)
	}
	if path("CLIENT_CERTIFICATE") != "" {
		own, err := tls.LoadX509KeyPair(path("CLIENT_CERTIFICATE"), path("CLIENT_KEY"))
		if err != nil {
			return nil, err
		}
		security.Certificates = []tls.Certificate{own}
	}
	client := &http.Client{Transport: asJSON{&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: security, DisableKeepAlives: true}}}
	return otlpmetrichttp.New(ctx, append(options, otlpmetrichttp.WithHTTPClient(client), otlpmetrichttp.WithCompression(otlpmetrichttp.NoCompression))...)
}

type asJSON struct{ next http.RoundTripper }

func (t asJSON) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close() //nolint:errcheck // it is in memory
	// This has the fields of the request. Ours have no exemplars, whose IDs would need to be in hex.
	var metrics metricspb.MetricsData
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, &metrics)
	}
	if err == nil {
		body, err = protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(&metrics)
	}
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Body, r.GetBody, r.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	r.Header.Set("Content-Type", "application/json")
	return t.next.RoundTrip(r)
}
