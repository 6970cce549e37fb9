package durable_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// lateness covers the disorder of every input, so that no result depends on how they interleave.
const lateness = 3

// blueprint is a random graph. Each step reads streams that come before it.
type blueprint struct {
	Inputs [][][]event // the partitions of each
	Steps  []step
}

type step struct {
	Kind        string
	First, Next int
	Size        int64
}

var (
	inner    = []string{"map", "split", "merge", "tumbling", "sliding", "session", "join", "leftjoin", "classes", "retry", "lookup", "broadcast", "sliced", "joinall"}
	terminal = []string{"process", "timers", "batch"} // the times of their outputs depend on scheduling
)

func drawBlueprint(t *rapid.T) (b blueprint) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "values"), 0))
	for range rapid.IntRange(1, 2).Draw(t, "inputs") {
		partitions := make([][]event, rapid.IntRange(1, 3).Draw(t, "partitions"))
		for p := range partitions {
			second := random.Int64N(30)
			for range random.IntN(120) {
				second += random.Int64N(3)
				partitions[p] = append(partitions[p], event{random.IntN(12), second - random.Int64N(lateness+1), random.Int64N(100)})
			}
		}
		b.Inputs = append(b.Inputs, partitions)
	}
	streams, joins := len(b.Inputs), 0
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		s := step{rapid.SampledFrom(slices.Concat(inner, terminal)).Draw(t, "kind"), random.IntN(streams), random.IntN(streams), 1 + random.Int64N(8)}
		if s.Kind == "join" || s.Kind == "joinall" {
			if joins++; joins > 2 { // each multiplies the values
				continue
			}
		}
		if b.Steps = append(b.Steps, s); slices.Contains(inner, s.Kind) {
			streams++
		}
	}
	return b
}

// builder makes a blueprint's flow, with other settings each time.
type builder struct {
	blueprint
	random *rand.Rand // nil for one replica of each stage
	each   func()     // is called for each value of each input
	sink   func(name string, lines flow.Stream[string])
	pause  time.Duration // before each value of a log
}

func (b *builder) settings(replicable bool) (opts []flow.Option) {
	if b.random == nil {
		return nil
	}
	if replicable {
		opts = append(opts, flow.Parallel(1+b.random.IntN(4)))
	}
	if capacity := []int{1, 2, 7, 0}[b.random.IntN(4)]; capacity > 0 {
		opts = append(opts, flow.Queue(capacity))
	}
	return opts
}

func (b *builder) build(f *flow.Flow) *flow.Flow {
	var streams []flow.Stream[event]
	for i, partitions := range b.Inputs {
		name, log := fmt.Sprint("in", i), fake.NewLog[event]().End()
		log.Pause = b.pause
		for p, values := range partitions {
			log.Append(fmt.Sprint(p), values...)
		}
		var in flow.Stream[event]
		if len(partitions) == 1 && (b.pause == 0 || i > 0) {
			in = flow.FromSlice(f, name, partitions[0], b.settings(false)...)
		} else {
			in = flow.FromLog(f, name, log.Open, append(b.settings(false), flow.Divisible())...)
		}
		in = flow.Filter(in, name+".seen", func(event) bool { b.each(); return true }, b.settings(true)...)
		streams = append(streams, flow.EventTime(in, event.time, lateness*time.Second, b.settings(false)...))
	}
	for i, s := range b.Steps {
		name, first := fmt.Sprint(s.Kind, i), streams[s.First]
		if slices.Contains(inner, s.Kind) {
			streams = append(streams, b.addInner(s, name, first, streams[s.Next]))
		} else {
			b.sink(name+".out", b.addTerminal(s, name, first))
		}
	}
	for i, stream := range streams {
		b.sink(fmt.Sprint("out", i), flow.Map(stream, fmt.Sprint("text", i), func(_ context.Context, e event) (string, error) { return fmt.Sprint(e), nil }))
	}
	return f
}

func (b *builder) addInner(s step, name string, first, next flow.Stream[event]) flow.Stream[event] {
	size, left, right, opts := time.Duration(s.Size)*time.Second, flow.KeyBy(first, event.key), flow.KeyBy(next, event.key), b.settings(true)
	switch s.Kind {
	case "map":
		return flow.Map(first, name, func(_ context.Context, e event) (event, error) {
			return event{e.Key * int(s.Size) % 7, e.Second, e.Amount + 1}, nil
		}, append(opts, flow.Unordered())...)
	case "split":
		return flow.FlatMap(first, name, func(_ context.Context, e event, emit func(event)) error {
			for i := range e.Amount % 3 {
				emit(event{e.Key + int(i), e.Second, e.Amount})
			}
			return nil
		}, opts...)
	case "classes":
		costs := map[string]qos.Func{"0": qos.SLO(0.99, time.Millisecond), "1": qos.Linear(1e-6)}
		return flow.FairBy(flow.Classes(first, func(e event) string { return fmt.Sprint(e.Key % 3) }, costs), func(e event) string { return fmt.Sprint(e.Amount % s.Size) })
	case "retry":
		var tried sync.Map
		if s.Size%2 == 0 {
			opts = append(opts, flow.Unordered())
		}
		return flow.Map(first, name, func(_ context.Context, e event) (event, error) {
			if _, again := tried.LoadOrStore(e, true); !again && e.Amount%16 == 0 {
				return e, errors.New("busy")
			}
			return e, nil
		}, append(opts, flow.Retry(1, 200*time.Microsecond))...)
	case "merge":
		return flow.Merge(first, next)
	case "join":
		return flow.Join(left, right, name, size/4, func(l, r event) event {
			return event{l.Key, max(l.Second, r.Second), l.Amount ^ r.Amount}
		}, opts...)
	case "joinall":
		few := flow.KeyBy(flow.Filter(next, name+".few", func(e event) bool { return e.Amount%8 == 0 }), event.key)
		return flow.JoinAll(left, few, name, func(l, r event) event { return event{l.Key, max(l.Second, r.Second), l.Amount ^ r.Amount} }, opts...)
	case "lookup": // only a row's time is used, since rows of one time may come in any order
		return flow.Lookup(left, right, name, nil, func(v, row event, _ bool) event { return event{v.Key, v.Second, v.Amount + max(row.Second, 0)} }, opts...)
	case "broadcast":
		return flow.Broadcast(left, next, name, func(v, row event) event { return event{v.Key, v.Second, v.Amount + max(row.Second, 0)} }, opts...)
	case "sliced":
		s.Kind, opts = "sliding", append(opts, flow.Combine(func(a, b int64) int64 { return a + b }))
	case "leftjoin":
		return flow.LeftJoin(left, right, name, size, size/2, func(l event, rights []event) event {
			for _, r := range rights {
				l.Amount += r.Amount
			}
			return l
		}, opts...)
	}
	windows := map[string]flow.Windows{"tumbling": flow.Tumbling(size), "sliding": flow.Sliding(3*size, size), "session": flow.Session(size)}
	return flow.Map(flow.Window(left, name, windows[s.Kind], sum, opts...), name+".event", func(_ context.Context, p flow.Pane[int, int64]) (event, error) {
		return event{p.Key, p.End.Add(-1).Unix(), p.Value}, nil
	})
}

func (b *builder) addTerminal(s step, name string, in flow.Stream[event]) flow.Stream[string] {
	switch s.Kind {
	case "process":
		return flow.Process(flow.KeyBy(in, event.key), name, func(_ context.Context, key int, seen *[2]int64, e event, emit func(string)) error {
			*seen = [2]int64{seen[0] + 1, seen[1] + e.Amount}
			emit(fmt.Sprint(key, seen[0]))
			return nil
		}, b.settings(true)...)
	case "batch":
		return flow.FlatMap(flow.Batch(in, name, int(s.Size)*5, time.Hour, b.settings(false)...), name+".each",
			func(_ context.Context, batch []event, emit func(string)) error {
				for _, e := range batch {
					emit(fmt.Sprint(e))
				}
				return nil
			})
	}
	return timedTotals(in, name, s.Size, b.settings(true)...)
}

// timedTotals is tumbling windows, made by hand.
func timedTotals(in flow.Stream[event], name string, size int64, opts ...flow.Option) flow.Stream[string] {
	type slot = flow.Slot[int, map[int64]int64]
	wake := func(s *slot) {
		if len(s.State) == 0 {
			s.Delete()
		} else {
			s.WakeAt(time.Unix(slices.Min(slices.Collect(maps.Keys(s.State))), 0))
		}
	}
	return flow.ProcessTimed(flow.KeyBy(in, event.key), name, func(_ context.Context, s *slot, e event, _ func(string)) error {
		if s.State == nil {
			s.State = map[int64]int64{}
		}
		s.State[((e.Second+8*size)/size+1)*size] += e.Amount
		wake(s)
		return nil
	}, func(_ context.Context, s *slot, emit func(string)) error {
		for end, total := range s.State {
			if s.Final() || end <= s.Now().Unix() {
				emit(fmt.Sprint(s.Key, end, total))
				delete(s.State, end)
			}
		}
		wake(s)
		return nil
	}, opts...)
}
