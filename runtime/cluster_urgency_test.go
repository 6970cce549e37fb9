package runtime_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestGoldPassesAFreeBacklogOnAnotherNode(t *testing.T) {
	services := map[string]*flow.Service[int, int]{}
	build := func(node string) *flow.Flow {
		f := newFlow("api", flow.Defaults(flow.Queue(16)))
		services[node] = flow.NewService(f, "calls", func(in flow.Stream[int]) flow.Stream[int] {
			costs := map[string]qos.Func{"gold": tiers["gold"], "free": qos.Linear(1)}
			return backend(steady(5*time.Millisecond), flow.On("b"), flow.Server("core"))(flow.Classes(in, tierOf, costs))
		})
		return f
	}
	atSite(t, build, func(s *site) {
		s.options, s.Latency = []runtime.Option{oneCore}, time.Millisecond
		s.start("a", "b")
		job := s.deploy()
		time.Sleep(time.Second)
		all := &callers{perSecond: 500, patience: time.Minute, length: 4 * time.Second}
		all.run(1, func(ctx context.Context, i int) error { _, err := services["a"].Call(ctx, i); return err })
		s.must(job.Drain(s.patience()))
		report := s.finish(job)
		if gold := classRow(report, "gold"); all.inTime() != 1 || gold.OnTime < all.made.Load()/10 || classRow(report, "free").Max < 5*time.Second {
			s.t.Errorf("%v", report)
		}
	})
}

func TestACallersDeadlineAndCancellationCrossNodes(t *testing.T) {
	services, began := map[string]*flow.Service[int, int]{}, new(atomic.Int64)
	type seen struct{ left, lasted time.Duration }
	var seenOnC atomic.Pointer[seen]
	build := func(node string) *flow.Flow {
		f := newFlow("api", flow.CallerContext())
		services[node] = flow.NewService(f, "calls", func(in flow.Stream[int]) flow.Stream[int] {
			return flow.Map(flow.Map(in, "pass", identity, flow.On("b")), "slow", func(ctx context.Context, _ int) (int, error) {
				began.Add(1)
				deadline, _ := ctx.Deadline()
				left, start := time.Until(deadline), time.Now()
				<-ctx.Done()
				seenOnC.Store(&seen{left, time.Since(start)})
				return 0, ctx.Err()
			}, flow.On("c"))
		})
		return f
	}
	atSite(t, build, func(s *site) {
		s.Latency = time.Millisecond
		for _, name := range []string{"a", "b", "c"} {
			s.start(name)
			time.Sleep(7 * time.Second) // so that no two clocks agree
		}
		job := s.deploy()
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		time.AfterFunc(time.Second, cancel)
		var all sync.WaitGroup
		all.Go(func() { _, _ = services["a"].Call(ctx, 0) })
		time.Sleep(100 * time.Millisecond)
		brief, stop := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer stop()
		_, _ = services["a"].Call(brief, 1)
		all.Wait()
		s.must(job.Drain(s.patience()))
		got := seenOnC.Load()
		if report := s.finish(job); (got.left-time.Minute).Abs() > 10*time.Millisecond || (got.lasted-time.Second).Abs() > 150*time.Millisecond ||
			began.Load() != 1 || droppedBy(report, "abandoned") != 2 {
			s.t.Errorf("%d began, and saw %+v:\n%v", began.Load(), got, report)
		}
	})
}

func TestAnUnsampledTraceAndBaggageReachEveryStage(t *testing.T) {
	member, _ := baggage.NewMemberRaw("tenant", "a, b; é")
	bag, _ := baggage.New(member)
	state, _ := trace.ParseTraceState("vendor=1")
	for name, c := range map[string]struct {
		flags  trace.TraceFlags
		traced bool
	}{"unsampled": {0, true}, "sampled": {trace.FlagsSampled, true}, "no tracer": {trace.FlagsSampled, false}} {
		t.Run(name, func(t *testing.T) {
			parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: c.flags, TraceState: state})
			check := func(ctx context.Context, v int) (int, error) {
				got := trace.SpanContextFromContext(ctx)
				has := got.TraceID() == parent.TraceID() && got.IsSampled() == parent.IsSampled() && got.TraceState().Get("vendor") == "1"
				if tenant := baggage.FromContext(ctx).Member("tenant").Value(); has != (v == 1) || (tenant == member.Value()) != (v == 1) {
					t.Errorf("value %d has the baggage %q, and %+v", v, tenant, got)
				}
				return v, nil
			}
			build := func(string) *flow.Flow {
				f := newFlow("orders")
				in := flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int]) error {
					for v, ctx := range []context.Context{ctx, baggage.ContextWithBaggage(trace.ContextWithRemoteSpanContext(ctx, parent), bag), ctx} {
						if err := e.Emit(ctx, v); err != nil {
							return err
						}
					}
					return nil
				})
				there := flow.Map(flow.Map(flow.Map(in, "here", check), "here too", check), "there", check, flow.On("b"))
				flow.Sink(flow.Map(there, "back", check, flow.On("a")), "out", discard)
				return f
			}
			atSite(t, build, func(s *site) {
				if c.traced {
					s.options = []runtime.Option{newSpanLog().option()}
				}
				s.start("a", "b")
				if report := s.finish(s.deploy()); report.Delivered != 3 {
					s.t.Errorf("%v", report)
				}
			})
		})
	}
}

func TestAJobSubscribesToAStreamOfAnotherNode(t *testing.T) {
	got, parsed := new(collected[int]), new(atomic.Int64)
	atSite(t, nil, func(s *site) {
		s.flows = func(string) []*flow.Flow {
			shared, reader := flow.New("shared", qos.Linear(1e-9)), flow.New("reader", qos.Deadline(20*time.Millisecond, 100))
			stream := flow.Publish(flow.Map(paced(shared, "in", 300, 10*time.Millisecond), "parse", func(_ context.Context, v int) (int, error) {
				parsed.Add(1)
				return v, nil
			}, flow.On("b"), flow.Server("core")), "parsed", flow.On("b"))
			flow.Sink(flow.Subscribe(reader, "in", stream), "out", got.add)
			return []*flow.Flow{shared, reader}
		}
		s.options, s.Latency = []runtime.Option{oneCore}, time.Millisecond
		s.start("a", "b", "c")
		deployFlow(s.t, s.nodes["b"], endlessBulk("bulk"))
		subscriber := deployFlow(s.t, s.nodes["c"], s.flows("c")[1])
		time.Sleep(time.Second)
		s.finish(s.deploy())
		if report := s.finish(subscriber); !slices.Equal(got.all(), upTo(300)) || parsed.Load() != 300 || report.OnTime < 270 || nodesOf(report, "out") != "c" {
			s.t.Errorf("%v", report)
		}
	})
}
