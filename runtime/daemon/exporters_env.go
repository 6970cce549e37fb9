package daemon

import (
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// otelEnv holds the OTEL_* variables that the SDK leaves to its caller. It reads
// the rest itself: endpoints, headers, certificates, timeouts and batch sizes.
//
// As their specification asks, a bad value is warned of and then ignored, since a platform may set them for all its programs.
type otelEnv struct {
	traces, metrics    otelSignal
	ratio              *float64 // nil for the node's default
	delta, exponential bool
	logger             *slog.Logger
}

type otelSignal struct {
	exporters []string // "otlp" or "console"
	protocol  string
	// target is a gRPC endpoint that is no URL, which the SDK would misread.
	target string
	// insecure is also true with no endpoint: OTLP then goes to localhost, where the SDK would expect TLS.
	insecure bool
}

func readOTelEnv(logger *slog.Logger) otelEnv {
	env := otelEnv{logger: logger}
	if env.choice("OTEL_SDK_DISABLED", "true", "false") == "true" {
		return env
	}
	// Prometheus needs no exporter: the admin port always serves /metrics.
	env.metrics, env.traces = env.signal("METRICS", "otlp", "console", "prometheus", "none"), env.signal("TRACES", "otlp", "console", "none")
	if len(env.traces.exporters) > 0 {
		env.readSampler()
	}
	if len(env.metrics.exporters) > 0 {
		temporality := env.choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative", "delta", "lowmemory")
		aggregation := env.choice("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "explicit_bucket_histogram", "base2_exponential_bucket_histogram")
		env.delta, env.exponential = temporality == "delta" || temporality == "lowmemory", strings.HasPrefix(aggregation, "base2")
	}
	return env
}

func (env *otelEnv) signal(signal string, known ...string) (s otelSignal) {
	variable, endpointVariable := "OTEL_"+signal+"_EXPORTER", otlpVariable(signal, "ENDPOINT")
	names := strings.FieldsFunc(otelValue(variable), func(r rune) bool { return r == ',' || r == ' ' })
	given, endpoint := len(names), strings.TrimSpace(os.Getenv(endpointVariable))
	if names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(known, name) }); len(names) < given {
		env.ignore(variable, known...)
	}
	if slices.Contains(names, "console") {
		s.exporters = []string{"console"}
	}
	if !slices.Contains(names, "otlp") && (len(names) > 0 || endpoint == "") {
		return s
	}
	s.protocol = env.choice(otlpVariable(signal, "PROTOCOL"), "http/protobuf", "http/json", "grpc")
	u, err := url.Parse(endpoint)
	switch isGRPC := s.protocol == "grpc"; {
	case endpoint == "":
		s.insecure = true
	case err == nil && ((u.Scheme == "http" || u.Scheme == "https") && u.Host != "" || isGRPC && u.Scheme == "unix"):
	case isGRPC && !strings.Contains(endpoint, "@"):
		s.target, s.insecure = endpoint, env.choice(otlpVariable(signal, "INSECURE"), "true", "false") == "true"
	default: // not quoted, since a URL may hold a password
		env.logger.Warn(endpointVariable+" is not a URL such as http://localhost:4318, so nothing is sent to it", "signal", strings.ToLower(signal))
		return s
	}
	s.exporters = append(s.exporters, "otlp")
	return s
}

func (env *otelEnv) readSampler() {
	sampler := env.choice("OTEL_TRACES_SAMPLER", "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
	ratio := 1.0
	switch argument := otelValue("OTEL_TRACES_SAMPLER_ARG"); {
	case sampler == "":
		return
	case sampler == "always_off":
		env.traces.exporters = nil
	case sampler == "parentbased_always_off":
		ratio = 0
	case strings.HasSuffix(sampler, "traceidratio") && argument != "":
		if given, err := strconv.ParseFloat(argument, 64); err == nil && given >= 0 && given <= 1 {
			ratio = given
		} else {
			env.ignore("OTEL_TRACES_SAMPLER_ARG", "a ratio from 0 to 1")
		}
	}
	env.ratio = &ratio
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

// choice returns a variable's value if that is among the known.
func (env *otelEnv) choice(variable string, known ...string) string {
	value := otelValue(variable)
	if value != "" && !slices.Contains(known, value) {
		env.ignore(variable, known...)
		return ""
	}
	return value
}

func (env *otelEnv) ignore(variable string, known ...string) {
	env.logger.Warn(variable+" has a value that is ignored", "value", os.Getenv(variable), "known", strings.Join(known, ", "))
}
