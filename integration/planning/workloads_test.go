package planning_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// A workload is a program whose calls sleep, so that it runs alike in virtual and in real time.
type workload struct {
	name string
	// sizes has the workers of each server, and the replicas of each stage that sets them.
	sizes   map[string]int
	servers []string
	// overloadAt is a scale that it cannot keep up with, because of bottleneck.
	overloadAt float64
	bottleneck string
	planAt     float64
	flows      func(run) []*flow.Flow // the first is the one that is predicted
}

// A run is a workload at some scale and size.
type run struct {
	scale float64
	sizes map[string]int
	seed  uint64
}

// An event carries its own chances, so that no result depends on the order in which replicas run.
type event struct{ luck, size float64 }

// source emits batches of events, with gaps that are given for a scale of 1.
func (r run) source(f *flow.Flow, batch int, gap func(since time.Duration, chance *rand.Rand) time.Duration) flow.Stream[event] {
	return flow.Source(f, "in", func(ctx context.Context, out *flow.Emitter[event]) error {
		chance, began := rand.New(rand.NewPCG(r.seed, uint64(batch))), time.Now()
		for due := time.Duration(0); ; {
			due += time.Duration(float64(gap(due, chance)) / r.scale)
			time.Sleep(time.Until(began.Add(due)))
			for range batch {
				if err := out.EmitAt(ctx, event{chance.Float64(), chance.ExpFloat64()}, began.Add(due)); err != nil {
					return err
				}
			}
		}
	})
}

func randomly(mean time.Duration) func(time.Duration, *rand.Rand) time.Duration {
	return func(_ time.Duration, chance *rand.Rand) time.Duration { return times(mean, chance.ExpFloat64()) }
}

func times(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

func taking(d time.Duration) func(context.Context, event) error {
	return func(context.Context, event) error {
		time.Sleep(d)
		return nil
	}
}

const ms = time.Millisecond

var workloads = []workload{{
	name:  "ordered calls on few replicas",
	sizes: map[string]int{"db": 16, "app": 2, "look up": 3}, servers: []string{"db", "app"},
	overloadAt: 5.5, bottleneck: "look up", planAt: 8,
	flows: func(r run) []*flow.Flow {
		f := flow.New("enrich", qos.SLO(0.99, 80*ms))
		found := flow.Map(r.source(f, 1, randomly(12*ms)), "look up", func(_ context.Context, e event) (event, error) {
			time.Sleep(times(8*ms, e.size))
			return e, nil
		}, flow.Server("db"), flow.Parallel(r.sizes["look up"]))
		flow.Sink(found, "store", taking(ms), flow.Server("app"))
		return []*flow.Flow{f}
	},
}, {
	name:  "keys with a hot one, in bursts",
	sizes: map[string]int{"app": 6, "score": 4}, servers: []string{"app"},
	overloadAt: 8, bottleneck: "score", planAt: 4,
	flows: func(r run) []*flow.Flow {
		f := flow.New("accounts", qos.Deadline(100*ms, 1))
		events := r.source(f, 1, func(since time.Duration, chance *rand.Rand) time.Duration {
			if since%(2*time.Second) < 500*ms {
				return times(4*ms, chance.ExpFloat64())
			}
			return times(16*ms, chance.ExpFloat64())
		})
		byAccount := flow.KeyBy(events, func(e event) int { return max(int(e.luck*1250)-250, 0) })
		scored := flow.Process(byAccount, "score", func(_ context.Context, _ int, _ *int, e event, emit func(event)) error {
			if time.Sleep(3 * ms); e.size > 3 {
				time.Sleep(10 * ms)
			}
			emit(e)
			return nil
		}, flow.Server("app"), flow.Parallel(r.sizes["score"]))
		flow.Sink(scored, "tell", taking(ms/2), flow.Server("app"))
		return []*flow.Flow{f}
	},
}, {
	name:  "a filter and a fan-out, beside batches of bulk",
	sizes: map[string]int{"app": 2}, servers: []string{"app"},
	overloadAt: 4.5, bottleneck: "app", planAt: 6,
	flows: func(r run) []*flow.Flow {
		onApp := flow.Defaults(flow.Server("app"), flow.Unordered())
		alerts, bulk := flow.New("alerts", qos.Deadline(30*ms, 100), onApp), flow.New("bulk", qos.Linear(0.01), onApp)
		grave := flow.Filter(r.source(alerts, 1, randomly(10*ms)), "grave", func(e event) bool { return e.luck < 0.4 })
		copies := flow.FlatMap(grave, "copy", func(_ context.Context, e event, emit func(event)) error {
			time.Sleep(ms)
			for range 3 {
				emit(e)
			}
			return nil
		})
		flow.Sink(copies, "page", taking(2*ms))
		flow.Sink(r.source(bulk, 10, func(time.Duration, *rand.Rand) time.Duration { return 200 * ms }), "archive", taking(5*ms))
		return []*flow.Flow{alerts, bulk}
	},
}}
