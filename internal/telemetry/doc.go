// Package telemetry implements the engine's observer: traces, waterfalls and
// metrics. It uses the OpenTelemetry API and never its SDK.
//
// An [Observer] with no provider lies dormant until [Observer.Watch]. The
// messages that it follows carry a chain of hops, one for each stage, from which
// come both their spans and their waterfalls. Metrics are the engine's own
// counts, read when someone asks, and histograms that take one entry a train.
package telemetry
