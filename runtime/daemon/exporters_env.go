package daemon

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// otelEnv holds the OTEL_* variables that the SDK leaves to its caller. It reads
// the rest itself: endpoints, headers, certificates, timeouts and batch sizes.
type otelEnv struct {
	traces, metrics otelSignal
	ratio           *float64 // nil for the node's default
	delta           bool
}

type otelSignal struct {
	exporters []string // "otlp" or "console"
	grpc      bool
	// noEndpoint has OTLP go to localhost, where the SDK would expect TLS.
	noEndpoint bool
}

func readOTelEnv() (env otelEnv, err error) {
	if disabled, err := otelChoice("OTEL_SDK_DISABLED", "true", "false"); err != nil || disabled == "true" {
		return env, err
	}
	var tracesErr, metricsErr error
	// Prometheus needs no exporter: the admin port always serves /metrics.
	env.metrics, metricsErr = readOTelSignal("METRICS", "otlp", "console", "prometheus", "none")
	env.traces, tracesErr = readOTelSignal("TRACES", "otlp", "console", "none")
	if len(env.traces.exporters) > 0 {
		tracesErr = env.readSampler()
	}
	if len(env.metrics.exporters) > 0 {
		var temporality string
		temporality, metricsErr = otelChoice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative", "delta", "lowmemory")
		env.delta = temporality == "delta" || temporality == "lowmemory"
	}
	return env, cmp.Or(tracesErr, metricsErr)
}

// readOTelSignal returns no exporters with an error.
func readOTelSignal(signal string, known ...string) (s otelSignal, err error) {
	variable, endpointVariable := "OTEL_"+signal+"_EXPORTER", otlpVariable(signal, "ENDPOINT")
	names, endpoint := otelValue(variable), strings.TrimSpace(os.Getenv(endpointVariable))
	if names == "" && endpoint != "" {
		names = "otlp"
	}
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' || r == ' ' }) {
		if !slices.Contains(known, name) {
			return otelSignal{}, badChoice(variable, known)
		}
		if (name == "otlp" || name == "console") && !slices.Contains(s.exporters, name) {
			s.exporters = append(s.exporters, name)
		}
	}
	if !slices.Contains(s.exporters, "otlp") {
		return s, nil
	}
	protocol, err := otelChoice(otlpVariable(signal, "PROTOCOL"), "http/protobuf", "grpc")
	if err != nil {
		return otelSignal{}, err
	}
	s.grpc, s.noEndpoint = protocol == "grpc", endpoint == ""
	if !s.noEndpoint && !isOTLPEndpoint(endpoint, s.grpc) {
		// Not quoted, since a URL may hold a password.
		return otelSignal{}, fmt.Errorf("%s is not a URL such as http://localhost:4318 or https://host:4317", endpointVariable)
	}
	return s, nil
}

func isOTLPEndpoint(endpoint string, grpc bool) bool {
	u, err := url.Parse(endpoint)
	return err == nil && (((u.Scheme == "http" || u.Scheme == "https") && u.Host != "") || (grpc && u.Scheme == "unix"))
}

func (env *otelEnv) readSampler() error {
	sampler, err := otelChoice("OTEL_TRACES_SAMPLER", "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
	ratio := 1.0
	switch argument := otelValue("OTEL_TRACES_SAMPLER_ARG"); {
	case sampler == "":
		return err
	case sampler == "always_off":
		env.traces.exporters = nil
	case sampler == "parentbased_always_off":
		ratio = 0
	case strings.HasSuffix(sampler, "traceidratio") && argument != "":
		if ratio, err = strconv.ParseFloat(argument, 64); err != nil || !(ratio >= 0 && ratio <= 1) {
			return fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; give a ratio from 0 to 1, such as 0.01", argument)
		}
	}
	env.ratio = &ratio
	return nil
}

// otlpVariable returns the name of a signal's own variable if that is set, or else of the shared one.
func otlpVariable(signal, setting string) string {
	if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; otelValue(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func otelValue(variable string) string {
	return strings.ToLower(strings.TrimSpace(os.Getenv(variable)))
}

// otelChoice returns a variable's value, which is empty or among the known.
func otelChoice(variable string, known ...string) (string, error) {
	value := otelValue(variable)
	if value != "" && !slices.Contains(known, value) {
		return "", badChoice(variable, known)
	}
	return value, nil
}

func badChoice(variable string, known []string) error {
	last := len(known) - 1
	return fmt.Errorf("%s is %q; use %s or %s", variable, os.Getenv(variable), strings.Join(known[:last], ", "), known[last])
}
