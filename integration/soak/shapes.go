//go:build unix

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// database is a server whose work is sleep, so that overloading it costs no CPU.
const database = "database"

// beat is how often the load wakes. Waking costs more than its messages do.
const beat = 100 * time.Millisecond

var errPlanted = errors.New("a planted fault")

type stream = flow.Stream[message]

// A shape is a kind of flow. Its stages pass each message on once, or lose it.
type shape struct {
	name    string
	cost    qos.Func
	options []flow.FlowOption
	// rate is in messages a second, at a time since the job began.
	rate func(time.Duration) float64
	// stages adds the operators, giving place to those that may run elsewhere.
	stages func(in stream, place []flow.Option) stream
	fails  bool // its job ends by a planted fault
}

var (
	alerts  = shape{name: "alerts", cost: qos.Deadline(150*time.Millisecond, 10), rate: steady(100), stages: skipFaults}
	bulk    = shape{name: "bulk", cost: qos.Linear(0.01), rate: steady(1000), stages: computeAndBatch}
	clicks  = shape{name: "clicks", cost: qos.Deadline(300*time.Millisecond, 1), rate: bursts, stages: query, options: []flow.FlowOption{flow.Sheddable()}}
	orders  = shape{name: "orders", cost: qos.Linear(1), rate: steady(100), stages: retryAndCount}
	panes   = shape{name: "panes", cost: qos.Linear(0.1), rate: steady(100), stages: window}
	pairs   = shape{name: "pairs", cost: qos.Convex(1, 2), rate: steady(100), stages: join}
	spread  = shape{name: "spread", cost: qos.Linear(1), rate: steady(100), stages: retryAndCount, options: []flow.FlowOption{flow.Spread()}}
	fragile = shape{name: "fragile", cost: qos.Linear(1), rate: steady(1000), stages: failSoon, fails: true}
)

func steady(rate float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return rate }
}

const burstPeriod = 13 * time.Second

// bursts offers the database more than it can take, for one second of each period.
func bursts(t time.Duration) float64 {
	if t%burstPeriod > burstPeriod-time.Second {
		return 2000
	}
	return 50
}

func (s shape) build(l *journal, held *atomic.Bool, place ...flow.Option) *flow.Flow {
	f := flow.New(l.flow, s.cost, append([]flow.FlowOption{flow.Defaults(flow.Queue(128))}, s.options...)...)
	in := flow.Source(f, "numbers", func(ctx context.Context, out *flow.Emitter[message]) error {
		return s.produce(ctx, func(born time.Time) error {
			if held.Load() {
				return nil
			}
			return l.emit(ctx, out, born)
		})
	}, flow.AllowRestartLoss()) // a node is killed with its state, and the journal accounts for what that loses
	flow.Sink(s.stages(in, place), "arrive", func(_ context.Context, m message) error {
		l.arrive(m)
		return nil
	})
	return f
}

// produce emits what is due, on each beat. It makes up for at most a
// second that it was held back.
func (s shape) produce(ctx context.Context, emit func(born time.Time) error) error {
	start := time.Now()
	for next := start; ; {
		now := time.Now()
		if earliest := now.Add(-time.Second); next.Before(earliest) {
			next = earliest
		}
		for ; !next.After(now); next = next.Add(time.Duration(float64(time.Second) / s.rate(next.Sub(start)))) {
			if err := emit(next); err != nil {
				return err
			}
		}
		if !pause(ctx, beat) {
			return nil
		}
	}
}

func with(place []flow.Option, opts ...flow.Option) []flow.Option { return append(opts, place...) }

func pass(_ context.Context, m message) (message, error) { return m, nil }

// faulty fails on every nth message, by an error and a panic in turn.
func faulty(nth int64) func(context.Context, message) (message, error) {
	return func(_ context.Context, m message) (message, error) {
		switch m.N % (2 * nth) {
		case nth:
			return m, errPlanted
		case 0:
			panic(errPlanted)
		}
		return m, nil
	}
}

func skipFaults(in stream, place []flow.Option) stream {
	return flow.Map(in, "check", faulty(50), with(place, flow.OnError(flow.Skip), flow.Timeout(time.Second))...)
}

func failSoon(in stream, place []flow.Option) stream {
	fault := faulty(10)
	return flow.Map(in, "break", func(ctx context.Context, m message) (message, error) {
		if m.N < 20 && rand.N(2) == 0 { // spare the error, to reach the panic
			return m, nil
		}
		return fault(ctx, m)
	}, place...)
}

func computeAndBatch(in stream, place []flow.Option) stream {
	computed := flow.Map(in, "compute", func(ctx context.Context, m message) (message, error) {
		for start := time.Now(); time.Since(start) < 2*time.Microsecond; {
			flow.Yield(ctx)
		}
		return m, nil
	}, with(place, flow.Parallel(2))...)
	return unpack(flow.Batch(computed, "batch", 64, 100*time.Millisecond), func(batch []message) []message { return batch })
}

func query(in stream, place []flow.Option) stream {
	return flow.Map(in, "query", func(_ context.Context, m message) (message, error) {
		time.Sleep(time.Millisecond)
		return m, nil
	}, with(place, flow.Server(database), flow.Queue(256), flow.OnFull(flow.DropOldest))...)
}

// retryAndCount has keys that never come again, so only the TTL bounds its state.
func retryAndCount(in stream, place []flow.Option) stream {
	var failedOnce sync.Map
	fetched := flow.Map(in, "fetch", func(_ context.Context, m message) (message, error) {
		if m.N%100 == 0 {
			if _, again := failedOnce.LoadAndDelete(m.N); !again {
				failedOnce.Store(m.N, true)
				return m, errPlanted
			}
		}
		return m, nil
	}, with(place, flow.Retry(2, time.Millisecond), flow.OnError(flow.Skip))...)
	return flow.Process(flow.KeyBy(fetched, func(m message) int64 { return m.N / 2 }), "count",
		func(_ context.Context, _ int64, seen *[]message, m message, emit func(message)) error {
			*seen = append(*seen, m)
			emit(m)
			return nil
		}, with(place, flow.Parallel(2), flow.StateTTL(time.Second))...)
}

func timed(in stream) stream {
	return flow.EventTime(in, func(m message) time.Time { return m.Born }, 50*time.Millisecond)
}

func window(in stream, place []flow.Option) stream {
	closed := flow.Window(flow.KeyBy(timed(in), func(m message) int64 { return m.N / 10 }), "window", flow.Tumbling(200*time.Millisecond),
		func(pane []message, m message) []message { return append(pane, m) }, with(place, flow.Parallel(2))...)
	return unpack(closed, func(p flow.Pane[int64, []message]) []message { return p.Value })
}

// join pairs each message with its own copy.
func join(in stream, place []flow.Option) stream {
	number := func(m message) int64 { return m.N }
	left := timed(in)
	right := flow.Map(left, "copy", pass)
	return flow.Join(flow.KeyBy(left, number), flow.KeyBy(right, number), "join", 100*time.Millisecond,
		func(m, _ message) message { return m }, place...)
}

func unpack[T any](in flow.Stream[T], messages func(T) []message) stream {
	return flow.FlatMap(in, "unpack", func(_ context.Context, v T, emit func(message)) error {
		for _, m := range messages(v) {
			emit(m)
		}
		return nil
	})
}
