package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// item is a value in a random graph. Its path names the stages that it has
// passed, and the order along one path must be kept.
type item struct {
	Origin int // which emit it came of
	Path   string
	N      int
}

// modelled is a stream beside the result of evaluating it sequentially.
type modelled struct {
	stream  flow.Stream[item]
	want    []item
	ordered bool // along each path
	keyed   bool // only within a key
	used    bool
}

// randomGraph is a flow drawn at random, with what must come of it.
type randomGraph struct {
	t       *rapid.T
	flow    *flow.Flow
	lossy   bool
	streams []*modelled
	sinks   []modelledSink
	failed  map[int]bool // origins of which something fails

	mu      sync.Mutex
	emitted map[int]bool
	acks    map[int][]error
}

type modelledSink struct {
	*modelled
	got *collected[item]
}

var errChosen = errors.New("chosen to fail")

func keyOf(v item) int { return v.Origin % 5 }

// drawGraph draws a flow. If it is lossy, its queues may drop.
func drawGraph(t *rapid.T, lossy bool) *randomGraph {
	cost := rapid.SampledFrom([]qos.Func{
		qos.Linear(1), qos.Deadline(time.Millisecond, 10), qos.Concave(2, 100, 1), qos.Convex(1, 2),
	}).Draw(t, "cost")
	g := &randomGraph{
		t: t, flow: flow.New("random", cost), lossy: lossy,
		failed: map[int]bool{}, emitted: map[int]bool{}, acks: map[int][]error{},
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "sources") {
		g.addSource(i)
	}
	for i := range rapid.IntRange(0, 7).Draw(t, "operators") {
		g.addOperator(fmt.Sprint("op", i))
	}
	for i, m := range g.streams {
		if !m.used || rapid.IntRange(0, 4).Draw(t, "tapped") == 0 {
			got := collect(m.stream, fmt.Sprint("sink", i), append(g.drawQueue(), flow.Parallel(1))...)
			g.sinks = append(g.sinks, modelledSink{m, got})
		}
	}
	return g
}

func drawNode(t *rapid.T) []runtime.Option {
	policy, err := policies.ByName(rapid.SampledFrom(policies.Names()).Draw(t, "policy"))
	if err != nil {
		t.Fatal(err)
	}
	return []runtime.Option{
		runtime.WithPolicy(policy),
		runtime.WithWorkers(rapid.IntRange(1, 4).Draw(t, "workers")),
		runtime.WithServer("pool", rapid.IntRange(1, 3).Draw(t, "pool")),
	}
}

func (g *randomGraph) addSource(index int) {
	name := fmt.Sprint("source", index)
	values := make([]item, rapid.SampledFrom([]int{0, 1, 7, 40, 300}).Draw(g.t, "values"))
	for i := range values {
		values[i] = item{Origin: index*1000 + i, Path: name, N: i}
	}
	m := &modelled{want: values, ordered: true}
	switch rapid.IntRange(0, 2).Draw(g.t, "source") {
	case 0:
		m.stream = flow.FromSlice(g.flow, name, values)
	case 1:
		m.stream = flow.FromSeq(g.flow, name, slices.Values(values))
	default:
		m.stream = flow.Source(g.flow, name, func(ctx context.Context, e *flow.Emitter[item]) error {
			for _, v := range values {
				if err := e.EmitAck(ctx, v, time.Now(), func(err error) { g.acknowledge(v, err) }); err != nil {
					return err
				}
				g.mu.Lock()
				g.emitted[v.Origin] = true
				g.mu.Unlock()
			}
			return e.Close(ctx)
		})
	}
	g.streams = append(g.streams, m)
}

func (g *randomGraph) acknowledge(v item, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.acks[v.Origin] = append(g.acks[v.Origin], err)
}

func (g *randomGraph) drawQueue() []flow.Option {
	opts := []flow.Option{flow.Queue(rapid.SampledFrom([]int{1, 1, 2, 5, 1024}).Draw(g.t, "queue"))}
	if g.lossy {
		opts = append(opts, flow.OnFull(rapid.SampledFrom([]flow.Overflow{flow.Block, flow.DropOldest, flow.DropNewest}).Draw(g.t, "full")))
	}
	if rapid.IntRange(0, 3).Draw(g.t, "pooled") == 0 {
		opts = append(opts, flow.Server("pool"))
	}
	return opts
}

// drawInput merges one or two distinct streams.
func (g *randomGraph) drawInput() modelled {
	in := modelled{ordered: true}
	var streams []flow.Stream[item]
	for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(g.streams)-1), 1, min(2, len(g.streams)), rapid.ID).Draw(g.t, "inputs") {
		m := g.streams[i]
		m.used = true
		streams, in.want = append(streams, m.stream), append(in.want, m.want...)
		in.ordered, in.keyed = in.ordered && m.ordered, in.keyed || m.keyed
	}
	in.stream = flow.Merge(streams...)
	return in
}

func (g *randomGraph) addOperator(name string) {
	in := g.drawInput()
	out := &modelled{ordered: in.ordered, keyed: in.keyed}
	opts := append(g.drawQueue(), flow.OnError(flow.Skip), flow.Parallel(rapid.IntRange(1, 4).Draw(g.t, "parallel")))
	if rapid.IntRange(0, 5).Draw(g.t, "unordered") == 0 {
		opts, out.ordered = append(opts, flow.Unordered()), false
	}
	modulus := rapid.IntRange(2, 9).Draw(g.t, "modulus")
	nap := rapid.SampledFrom([]time.Duration{0, 0, 100 * time.Microsecond, 5 * time.Millisecond}).Draw(g.t, "nap")
	// step dawdles over some values, so that replicas overtake and spares are taken.
	step := func(ctx context.Context, v item) item {
		if v.N%(3*modulus) == 1 {
			time.Sleep(nap)
			flow.Yield(ctx)
		}
		v.Path += "/" + name
		return v
	}
	stepped := func(v item) item { v.Path += "/" + name; return v }

	switch kind := rapid.IntRange(0, 3).Draw(g.t, "kind"); {
	case kind == 0:
		fails := func(v item) bool { return modulus > 5 && v.N%modulus == 2 }
		out.stream = flow.Map(in.stream, name, func(ctx context.Context, v item) (item, error) {
			if !fails(v) {
				return step(ctx, v), nil
			} else if v.N%2 == 0 {
				panic(errChosen)
			}
			return v, errChosen
		}, opts...)
		for _, v := range in.want {
			if fails(v) {
				g.failed[v.Origin] = true
			} else {
				out.want = append(out.want, stepped(v))
			}
		}
	case kind == 1 && len(in.want) < 1500:
		copies := func(v item) int { // the first, more than a lane holds
			if v.N == 0 && len(in.want) < 50 {
				return 600
			}
			return v.N % 3
		}
		expand := func(v item, emit func(item)) {
			for i := range copies(v) {
				emit(item{v.Origin, v.Path, v.N*7 + i + 1})
			}
		}
		out.stream = flow.FlatMap(in.stream, name, func(ctx context.Context, v item, emit func(item)) error {
			expand(step(ctx, v), emit)
			return nil
		}, opts...)
		for _, v := range in.want {
			expand(stepped(v), func(v item) { out.want = append(out.want, v) })
		}
	case kind == 2:
		// Numbering each key's values on each path shows both state and order.
		number := func(counts *map[string]int, v item) item {
			if *counts == nil {
				*counts = map[string]int{}
			}
			if (*counts)[v.Path]++; out.ordered && !g.lossy {
				v.N += (*counts)[v.Path]
			}
			return v
		}
		out.keyed = true
		out.stream = flow.Process(flow.KeyBy(in.stream, keyOf), name,
			func(ctx context.Context, _ int, counts *map[string]int, v item, emit func(item)) error {
				emit(number(counts, step(ctx, v)))
				return nil
			}, opts...)
		var states [5]map[string]int
		for _, v := range in.want {
			out.want = append(out.want, number(&states[keyOf(v)], stepped(v)))
		}
	default:
		// A filter cannot mark a path, so a map before it keeps paths apart.
		keep := func(v item) bool { return v.N%modulus != 0 }
		marked := flow.Map(in.stream, name+"-mark", func(_ context.Context, v item) (item, error) {
			v.Path = name + "<" + v.Path
			return v, nil
		}, g.drawQueue()...)
		out.stream = flow.Filter(marked, name, keep, opts...)
		for _, v := range in.want {
			if v.Path = name + "<" + v.Path; keep(v) {
				out.want = append(out.want, v)
			}
		}
	}
	g.streams = append(g.streams, out)
}
