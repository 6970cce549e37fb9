package sim_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

// twoLinearFlows loads one server to 91%.
func twoLinearFlows(messages int64) sim.Model {
	return sim.Model{Messages: messages, Flows: []sim.Flow{
		simple("cheap", qos.Linear(1), 220*ms, 100*ms),
		simple("dear", qos.Linear(2000), 220*ms, 100*ms),
	}}
}

func BenchmarkPolicies(b *testing.B) {
	for _, policy := range append(indexPolicies(), policies.Sharing(), sim.StaticSharing()) {
		b.Run(policy.Name(), func(b *testing.B) { benchmark(b, 1_000_000, policy) })
	}
}

func BenchmarkLength(b *testing.B) {
	for _, messages := range []int64{100_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(messages), func(b *testing.B) {
			benchmark(b, messages, policies.Lookahead())
			b.ReportMetric(float64(heapNearTheEnd(b, messages))/1024, "live-KiB")
		})
	}
}

func benchmark(b *testing.B, messages int64, policy policies.Policy) {
	for b.Loop() {
		run(b, twoLinearFlows(messages), policy)
	}
	b.ReportMetric(float64(messages)*float64(b.N)/b.Elapsed().Seconds()/1e6, "Mmsg/s")
}

// heapNearTheEnd returns the bytes that a run holds when it is 90% done.
func heapNearTheEnd(t testing.TB, messages int64) int64 {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first leaves what pools hold
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, during := live(), int64(0)
	_, err := sim.Run(t.Context(), twoLinearFlows(messages), sim.Config{Progress: func(done float64) {
		if during == 0 && done > 0.9 {
			during = live()
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	return during - before
}

func TestMemoryIsFlat(t *testing.T) {
	// Two bytes kept for each message would be too many.
	if short, long := heapNearTheEnd(t, 30_000), heapNearTheEnd(t, 150_000); long-short > 200_000 {
		t.Errorf("a run holds %d bytes, and one five times as long %d", short, long)
	}
}
