package main

import (
	"context"
	"fmt"
	goruntime "runtime"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type twoNumbers struct {
	Count int64
	Sum   float64
}

func (t *twoNumbers) add(i int) { t.Count, t.Sum = t.Count+1, t.Sum+float64(i%500)+0.99 }

func liveHeap() float64 {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// memory measures the heap for each of 10 million keys, in Process, and otherwise in a map of pointers.
func memory(on peer, s scale) ([]float64, error) {
	n := s.count(10_000_000)
	byNumber, err := bytesAKey(on, n, func(i int) int64 { return int64(i) })
	if err != nil {
		return nil, err
	}
	byName, err := bytesAKey(on, n, func(i int) string { return fmt.Sprint("customer-", i) })
	return []float64{byNumber, byName}, err
}

func bytesAKey[K comparable](on peer, n int, key func(int) K) (bytes float64, err error) {
	before := liveHeap()
	if on.name != actord.name {
		states := map[K]*twoNumbers{}
		for i := range n {
			t := new(twoNumbers)
			t.add(i)
			states[key(i)] = t
		}
		defer goruntime.KeepAlive(states)
		return (liveHeap() - before) / float64(n), nil
	}
	f := flow.New("memory", qos.Linear(1))
	in := flow.FromSeq(f, "in", func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ { //nolint:revive // the condition is the work
		}
	})
	ignore(flow.Process(flow.KeyBy(in, key), "total", func(_ context.Context, _ K, t *twoNumbers, i int, _ func(int)) error {
		if t.add(i); i == n-1 {
			bytes = (liveHeap() - before) / float64(n)
		}
		return nil
	}))
	_, err = runtime.Run(context.Background(), []*flow.Flow{f})
	return bytes, err
}
