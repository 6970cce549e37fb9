package telemetry

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// How many of one source's messages are followed each second.
const (
	defaultTracesPerSecond = 100
	waterfallsPerSecond    = 1000
)

// sampler decides, at a source, which messages get spans and which only a waterfall.
type sampler struct {
	observer *Observer
	flow     string
	source   *graph.Stage
	clock    message.Clock
	arrivals *stats.Arrivals

	spans, waterfalls pacer
	untraced          atomic.Int64 // how many messages come before the next pick
}

// Sampler implements engine.Observer.
func (o *Observer) Sampler(flow *graph.Graph, source *graph.Stage, clock message.Clock) engine.Sampler {
	s := &sampler{
		observer: o, flow: flow.Name, source: source, clock: clock, arrivals: o.Arrivals(flow.Name),
		spans: budgetPacer(defaultTracesPerSecond), waterfalls: budgetPacer(waterfallsPerSecond),
	}
	if o.config.Ratio != nil {
		s.spans = fixedPacer(*o.config.Ratio)
	}
	return s
}

func (s *sampler) Idle() bool { return s.observer.tracer == nil && !s.observer.watched.Load() }

func (s *sampler) Limit(n int) int {
	if s.Idle() {
		return n
	}
	return max(min(n, int(s.untraced.Load())), 1)
}

func (s *sampler) Sample(ctx context.Context, n int, born, now time.Duration, stamped bool) message.Trace {
	tracing, watched := s.observer.tracer != nil, s.observer.watched.Load()
	if !tracing && !watched {
		return nil
	}
	var spans, waterfall bool
	untraced := never
	if tracing {
		spans = s.spans.pick(now, n) > 0
		if parent := trace.SpanContextFromContext(ctx); parent.IsValid() {
			spans = parent.IsSampled()
		}
		untraced = s.spans.gap
	}
	if watched {
		s.arrivals.Note(n, stats.Lateness{Born: born, Emitted: now, Stamped: stamped})
		waterfall = s.waterfalls.pick(now, n) > 0
		untraced = min(untraced, s.waterfalls.gap)
	}
	s.untraced.Store(int64(untraced))
	if n > 1 || (!spans && !waterfall) {
		return nil
	}

	first := s.observer.newJourney(s.flow, s.clock, born).newHop(s.source, min(born, now), now)
	if spans {
		first.beginTrace(ctx)
	}
	if !first.HasSpans() && !waterfall {
		return nil // the provider's own sampler refused it
	}
	first.Leave(now, nil)
	return first
}
