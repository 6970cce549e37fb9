package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/trace"
	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// countingPolicy counts its decisions, of which fused stages need fewer.
type countingPolicy struct {
	policies.Policy
	picks *atomic.Int64
}

type countingPicker struct {
	policies.Picker
	picks *atomic.Int64
}

func (p countingPolicy) NewPicker(s policies.Server) policies.Picker {
	return countingPicker{p.Policy.NewPicker(s), p.picks}
}

func (p countingPicker) Pick(now time.Duration) (*policies.Queue, int) {
	p.picks.Add(1)
	return p.Picker.Pick(now)
}

// link is a stage of a chain, which does something unusual with one value in every few.
type link struct {
	Kind, Trick    string
	Every, Retries int
}

var tricks = []string{"nothing", "fail", "fail once", "panic", "exit", "yield", "sleep"}

func (l link) add(in flow.Stream[int], name string, opts ...flow.Option) flow.Stream[int] {
	failed := -1
	trick := func(ctx context.Context, v int) error {
		switch {
		case v%l.Every != l.Every-1:
		case l.Trick == "fail", l.Trick == "fail once" && failed != v:
			failed = v
			return errors.New(name)
		case l.Trick == "panic":
			panic(name)
		case l.Trick == "exit":
			goruntime.Goexit()
		case l.Trick == "yield":
			flow.Yield(ctx)
		case l.Trick == "sleep":
			time.Sleep(5 * time.Millisecond) // so the watchdog steps in
		}
		return nil
	}
	opts = append(opts, flow.OnError(flow.Skip))
	switch l.Kind {
	case "filter":
		return flow.Filter(in, name, func(v int) bool { return v%3 > 0 && trick(context.Background(), v) == nil }, opts...)
	case "many":
		return flow.FlatMap(in, name, func(ctx context.Context, v int, emit func(int)) error {
			for i := range v % 4 {
				emit(v + i)
			}
			return trick(ctx, v)
		}, opts...)
	case "keyed":
		return flow.Process(flow.KeyBy(in, func(v int) int { return v % 5 }), name, func(ctx context.Context, _ int, n *int, v int, emit func(int)) error {
			*n++
			emit(v + *n)
			return trick(ctx, v)
		}, opts...)
	}
	opts = append(opts, flow.Retry(l.Retries, time.Microsecond))
	return flow.Map(in, name, func(ctx context.Context, v int) (int, error) { return v + 1, trick(ctx, v) }, opts...)
}

// chain is a flow, of whose values one in every few is acknowledged, or traced, or followed by a pause.
type chain struct {
	Links                       []link
	Values, Workers             int
	Acked, Traced, BeforeAPause int
}

// seen is all that a user can see of a chain's run, apart from times.
type seen struct {
	Output []int
	Acks   []int // negated if it failed
	Spans  map[string]int
	Stages []string
}

func (c chain) run(t *testing.T, picks *atomic.Int64, opts ...flow.Option) (s seen) {
	spans, acks := newSpanLog(), new(collected[int])
	f := newFlow("chain")
	stream := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
		for v := 1; v <= c.Values && err == nil; v++ {
			ctx := ctx
			if v%c.Traced == 0 {
				ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
					TraceID: trace.TraceID{1, byte(v), byte(v >> 8)}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled,
				}))
			}
			if v%c.Acked > 0 {
				err = e.Emit(ctx, v)
			} else {
				err = e.EmitAck(ctx, v, time.Time{}, func(err error) {
					if err != nil {
						_ = acks.add(ctx, -v)
					} else {
						_ = acks.add(ctx, v)
					}
				})
			}
			if v%c.BeforeAPause == 0 {
				time.Sleep(time.Second)
			}
		}
		return err
	})
	for i, l := range c.Links {
		stream = l.add(stream, fmt.Sprint("stage", i), opts...)
	}
	out := collect(stream, "out", opts...)
	report := runFlow(t, f, spans.option(), runtime.WithTraceSampling(0), runtime.WithWorkers(c.Workers),
		runtime.WithPolicy(countingPolicy{policies.FIFO(), picks}), runtime.WithLogger(slog.New(slog.DiscardHandler)))

	s = seen{Output: out.all(), Acks: slices.Sorted(slices.Values(acks.all())), Spans: map[string]int{}}
	if len(s.Acks) != c.Values/c.Acked {
		t.Errorf("%d acknowledgements, want %d", len(s.Acks), c.Values/c.Acked)
	}
	names := map[trace.SpanID]string{}
	for _, span := range spans.Ended() {
		names[span.SpanContext().SpanID()] = span.Name()
	}
	for _, span := range spans.Ended() {
		s.Spans[fmt.Sprint(span.SpanContext().TraceID(), names[span.Parent().SpanID()], " > ", span.Name(), span.Status().Code)]++
	}
	for _, stage := range report.Stages {
		s.Stages = append(s.Stages, fmt.Sprint(stage.Name, stage.In, stage.Done, stage.Out, stage.Failed, stage.Dropped))
	}
	return s
}

// Functions take no virtual time, so every stage is cheap, and fuses unless it has a Queue of its own.
func TestFusedAndUnfusedFlowsAreAlike(t *testing.T) {
	few := rapid.SampledFrom([]int{1, 7, 50, 400, 10_000})
	chains := rapid.Custom(func(t *rapid.T) chain {
		links := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) link {
			return link{
				rapid.SampledFrom([]string{"map", "map", "filter", "many", "keyed"}).Draw(t, "kind"), rapid.SampledFrom(tricks).Draw(t, "trick"),
				rapid.SampledFrom([]int{9, 100, 700}).Draw(t, "every"), rapid.IntRange(0, 2).Draw(t, "retries"),
			}
		}), 2, 5).Draw(t, "links")
		return chain{
			links, rapid.IntRange(200, 2000).Draw(t, "values"), rapid.IntRange(1, 3).Draw(t, "workers"),
			few.Draw(t, "acknowledged"), max(few.Draw(t, "traced"), 13), few.Draw(t, "pauses"),
		}
	})
	var fusedPicks, unfusedPicks atomic.Int64
	for seed := range 100 {
		synctest.Test(t, func(t *testing.T) {
			c := chains.Example(seed)
			if diff := cmp.Diff(c.run(t, &unfusedPicks, flow.Queue(1024)), c.run(t, &fusedPicks)); diff != "" {
				t.Fatalf("%+v (-unfused +fused):\n%s", c, diff)
			}
			time.Sleep(time.Second) // for the actor system's last goroutine
		})
	}
	if fused, unfused := fusedPicks.Load(), unfusedPicks.Load(); 3*fused > 2*unfused {
		t.Errorf("%d decisions with fusion, and %d without: little was fused", fused, unfused)
	}
}
