package runtime_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestAWrongGraphIsRefusedBeforeAnythingStarts(t *testing.T) {
	type ints = flow.Stream[int]
	built := func(build func(*flow.Flow, ints), opts ...flow.FlowOption) *flow.Flow {
		f := newFlow("f", opts...)
		build(f, flow.FromSlice(f, "in", upTo(1)))
		return f
	}
	sinkWith := func(opts ...flow.Option) *flow.Flow {
		return built(func(_ *flow.Flow, in ints) { flow.Sink(in, "out", discard, opts...) })
	}
	ending := func(stream func(*flow.Flow, ints) ints) *flow.Flow {
		return built(func(f *flow.Flow, in ints) { flow.Sink(flow.Merge(in, stream(f, in)), "out", discard) })
	}
	sound := func(_ *flow.Flow, in ints) { flow.Sink(in, "out", discard) }
	costing := func(name string, cost qos.Func) *flow.Flow {
		f := flow.New(name, cost)
		sound(f, flow.FromSlice(f, "in", upTo(1)))
		return f
	}
	count := func(context.Context, int, *int, int, func(int)) error { return nil }

	for _, c := range []struct {
		flow *flow.Flow
		want string
	}{
		{nil, `a flow is nil or zero`},
		{new(flow.Flow), `a flow is nil or zero`},
		{newFlow("f"), `flow "f" has no source and no sink`},
		{costing("", qos.Linear(1)), `flow "" has no name`},
		{costing("first", qos.Linear(1)), `flow "first" is named twice`},
		{costing("f", qos.Func{}), `flow "f" has a bad cost function`},
		{costing("f", qos.Custom(func(d time.Duration) float64 { return -d.Seconds() })), `flow "f" has a bad cost function`},
		{built(sound, flow.Share(math.NaN())), `flow "f" has Share(NaN)`},
		{built(sound, flow.FlowOption{}), `flow "f" has a zero FlowOption`},
		{built(sound, flow.Defaults(flow.Queue(-1))), `flow "f" has a bad default: Queue(-1)`},

		{built(func(*flow.Flow, ints) {}), `flow "f": stage "in" has no sink below it`},
		{built(func(f *flow.Flow, in ints) { sound(f, in); flow.Map(in, "unused", identity) }), `stage "unused" has no sink below it`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Map(in, "in", identity) }), `stage "in" is named twice`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Map(in, "", identity) }), `stage "" has no name`},
		{ending(func(*flow.Flow, ints) ints { return ints{} }), `stage "out" reads a zero Stream`},
		{ending(func(*flow.Flow, ints) ints { return flow.FromSlice(newFlow("g"), "in", upTo(1)) }), `stage "out" reads a stream of flow "g"`},
		{built(func(_ *flow.Flow, in ints) {
			for i := range 10_000 {
				flow.Sink(in, fmt.Sprint(i), discard)
			}
		}), `flow "f" has 10001 stages; the limit is 10000`},

		{built(func(_ *flow.Flow, in ints) { flow.Sink(in, "out", nil) }), `stage "out" has a nil function`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Map[int, int](in, "s", nil) }), `stage "s" has a nil function`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Filter(in, "s", nil) }), `stage "s" has a nil function`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.FlatMap[int, int](in, "s", nil) }), `stage "s" has a nil function`},
		{ending(func(f *flow.Flow, _ ints) ints { return flow.Source[int](f, "s", nil) }), `stage "s" has a nil function`},
		{ending(func(f *flow.Flow, _ ints) ints { return flow.FromSeq[int](f, "s", nil) }), `stage "s" has a nil function`},
		{ending(func(f *flow.Flow, _ ints) ints { return flow.FromChan[int](f, "s", nil) }), `stage "s" has a nil channel`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Process(flow.KeyBy[int](in, nil), "s", count) }), `stage "s" reads from a KeyBy with a nil function`},

		{sinkWith(flow.Option{}), `stage "out" has a bad option: a zero Option`},
		{sinkWith(flow.Parallel(0)), `stage "out" has a bad option: Parallel(0): it takes 1 to 4096`},
		{sinkWith(flow.Parallel(math.MaxInt)), `it takes 1 to 4096`},
		{sinkWith(flow.Queue(0)), `Queue(0): it takes 1 to 16777216`},
		{sinkWith(flow.OnFull(9)), `OnFull(9): it takes Block`},
		{sinkWith(flow.OnError(9)), `OnError(9): it takes Fail or Skip`},
		{sinkWith(flow.Retry(-1, 0)), `Retry(-1, 0s): neither may be negative`},
		{sinkWith(flow.Timeout(0)), `Timeout(0s): it must be above 0`},
		{sinkWith(flow.Cost(qos.Linear(-1))), `stage "out" has a bad option: Cost:`},
		{sinkWith(flow.Server("db")), `stage "out" names server "db", which this node lacks`},
		{sinkWith(flow.StateTTL(time.Hour)), `stage "out" does not take StateTTL(1h0m0s), which is for stages with keyed state`},
		{ending(func(_ *flow.Flow, in ints) ints { return flow.Map(in, "s", identity, flow.Cost(qos.Linear(1))) }), `stage "s" does not take Cost, which is for sinks`},
		{ending(func(f *flow.Flow, _ ints) ints { return flow.FromSlice(f, "s", upTo(1), flow.Parallel(2)) }), `stage "s" does not take Parallel(2)`},
	} {
		first := newFlow("first")
		flow.Sink(flow.Source(first, "in", func(context.Context, *flow.Emitter[int]) error {
			t.Errorf("a source started beside the flow that should give: %s", c.want)
			return nil
		}), "out", discard)
		if _, err := runtime.Run(t.Context(), []*flow.Flow{first, c.flow}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v\nwant %s", err, c.want)
		}
	}
}

func TestAWrongNodeOptionIsRefused(t *testing.T) {
	for want, option := range map[string]runtime.Option{
		"a zero runtime.Option":                          {},
		"WithPolicy: the policy is nil":                  runtime.WithPolicy(nil),
		"WithFeedback":                                   runtime.WithFeedback(7),
		"WithWorkers(0): a server has 1 to 4096 workers": runtime.WithWorkers(0),
		`WithServer("", 1): a server needs a name`:       runtime.WithServer("", 1),
		"WithDrainTimeout(-1s)":                          runtime.WithDrainTimeout(-time.Second),
	} {
		if _, err := runtime.Start(t.Context(), option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}
