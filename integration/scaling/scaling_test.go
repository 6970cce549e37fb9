// Package scaling_test measures how a node uses many cores; see docs/performance.md.
package scaling_test

import (
	"context"
	"encoding/json"
	"fmt"
	goruntime "runtime"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type step = func(context.Context, int64) (int64, error)

func nothing(_ context.Context, v int64) (int64, error) { return v + 1, nil }

func arithmetic(rounds int) step {
	return func(_ context.Context, v int64) (int64, error) {
		for range rounds {
			v = v*6364136223846793005 + 1442695040888963407
		}
		return v, nil
	}
}

// taking returns the arithmetic that takes d on an idle core.
func taking(d time.Duration) step {
	const rounds = 200_000
	quickest, sample := time.Hour, arithmetic(rounds)
	for range 20 {
		began := time.Now()
		_, _ = sample(context.Background(), 0)
		quickest = min(quickest, time.Since(began))
	}
	return arithmetic(int(rounds * d / quickest))
}

func decode(_ context.Context, v int64) (int64, error) {
	var order struct {
		ID             int64
		Customer, Item string
		Amount         float64
	}
	err := json.Unmarshal([]byte(`{"ID":7,"Customer":"customer-1234","Item":"item-56","Amount":78.99}`), &order)
	return v + order.ID, err
}

// block is what a source's slice repeats.
var block = make([]int64, 1<<20)

func byEmit(f *flow.Flow, n int) flow.Stream[int64] {
	return flow.Source(f, "in", func(ctx context.Context, e *flow.Emitter[int64]) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = e.Emit(ctx, int64(i))
		}
		return err
	})
}

func fromSlice(f *flow.Flow, n int) flow.Stream[int64] {
	if n > len(block) {
		block = make([]int64, n)
	}
	return flow.FromSlice(f, "in", block[:n])
}

// eachLoad runs a benchmark for each kind of stage, on four busy flows of four
// stages for each core. An operation is one message through one flow.
func eachLoad(b *testing.B, measure func(b *testing.B, run func())) {
	for _, load := range []struct {
		name   string
		step   step
		source func(*flow.Flow, int) flow.Stream[int64]
	}{
		{"10µs", taking(10 * time.Microsecond), byEmit},
		{"JSON", decode, byEmit},
		{"200ns", taking(200 * time.Nanosecond), byEmit},
		{"trivial,Emit", nothing, byEmit},
		{"trivial,slice", nothing, fromSlice},
	} {
		b.Run(load.name, func(b *testing.B) {
			flows := make([]*flow.Flow, 4*goruntime.GOMAXPROCS(0))
			for i := range flows {
				flows[i] = flow.New(fmt.Sprint("flow", i), qos.Linear(1))
				stream := load.source(flows[i], b.N/len(flows)+1)
				for j := range 3 {
					stream = flow.Map(stream, fmt.Sprint("step", j), load.step)
				}
				flow.Sink(stream, "out", func(ctx context.Context, v int64) error {
					_, err := load.step(ctx, v)
					return err
				})
			}
			b.ResetTimer()
			measure(b, func() {
				if _, err := runtime.Run(b.Context(), flows); err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}

var onOneCore = map[string]float64{}

// BenchmarkCores is for running with -cpu 1,2,4,… It gives each rate as a multiple of that on one core.
func BenchmarkCores(b *testing.B) {
	eachLoad(b, func(b *testing.B, run func()) {
		run()
		rate := float64(b.N) / b.Elapsed().Seconds()
		if goruntime.GOMAXPROCS(0) == 1 {
			onOneCore[b.Name()] = rate
		}
		if b.ReportMetric(rate, "messages/s"); onOneCore[b.Name()] > 0 {
			b.ReportMetric(rate/onOneCore[b.Name()], "×one-core")
		}
	})
}
