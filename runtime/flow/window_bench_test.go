package flow_test

import (
	"context"
	goruntime "runtime"
	"testing"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// sample is a reading of one of many keys, at a time in Unix nanoseconds.
type sample struct {
	key int
	at  int64
}

func (s sample) sampleKey() int  { return s.key }
func (s sample) time() time.Time { return time.Unix(0, s.at) }

func countSample(n int, _ sample) int { return n + 1 }

// The load of BenchmarkKeyedWindows: each key has ten values in each window.
const (
	benchKeys   = 10_000
	benchWindow = 10 * benchKeys * time.Microsecond
)

// countByHand is keyed tumbling windows as Go programs write them.
type countByHand struct {
	open map[int64]map[int]int
	emit func(flow.Pane[int, int])
}

func (c *countByHand) add(s sample) {
	start := s.at - s.at%int64(benchWindow)
	counts := c.open[start]
	if counts == nil {
		c.close(start)
		counts = make(map[int]int, benchKeys)
		c.open[start] = counts
	}
	counts[s.key] = countSample(counts[s.key], s)
}

func (c *countByHand) close(before int64) {
	for start, counts := range c.open {
		if start < before {
			for key, n := range counts {
				c.emit(flow.Pane[int, int]{Key: key, Start: time.Unix(0, start), End: time.Unix(0, start).Add(benchWindow), Value: n})
			}
			delete(c.open, start)
		}
	}
}

// countOnChannels has a goroutine for the source, the windows and the sink. With
// timeStage it has one that reads the time too, as the flow does.
func countOnChannels(samples []sample, timeStage bool) (total int) {
	source, panes := make(chan sample, 1024), make(chan flow.Pane[int, int], 1024)
	go func() {
		defer close(source)
		for _, s := range samples {
			source <- s
		}
	}()
	timed := source
	if timeStage {
		timed = make(chan sample, 1024)
		go func() {
			defer close(timed)
			for s := range source {
				timed <- sample{s.key, s.time().UnixNano()}
			}
		}()
	}
	go func() {
		defer close(panes)
		windows := countByHand{map[int64]map[int]int{}, func(p flow.Pane[int, int]) { panes <- p }}
		for s := range timed {
			windows.add(s)
		}
		windows.close(1 << 62)
	}()
	for p := range panes {
		total += p.Value
	}
	return total
}

// BenchmarkKeyedWindows counts values in tumbling windows over 10,000 keys. An
// operation is one value through actord. The same then go through a goroutine
// and a map, fed by a channel, and through a goroutine for each of the flow's stages.
func BenchmarkKeyedWindows(b *testing.B) {
	samples := make([]sample, b.N)
	for i := range samples {
		samples[i] = sample{i * 7919 % benchKeys, int64(i) * int64(time.Microsecond)}
	}
	total := 0
	f := timeFlow()
	keyed := flow.KeyBy(flow.EventTime(flow.FromSlice(f, "samples", samples), sample.time, 0), sample.sampleKey)
	flow.Sink(flow.Window(keyed, "count", flow.Tumbling(benchWindow), countSample), "sum",
		func(_ context.Context, p flow.Pane[int, int]) error { total += p.Value; return nil })
	b.ReportAllocs()
	b.ResetTimer()
	runToEnd(b, f)
	b.StopTimer()

	for unit, timeStage := range map[string]bool{"x-goroutine-and-map": false, "x-goroutine-a-stage": true} {
		began := time.Now()
		total += countOnChannels(samples, timeStage)
		b.ReportMetric(float64(time.Since(began))/float64(b.Elapsed()), unit)
	}
	if total != 3*b.N {
		b.Fatalf("the counts came to %d, want %d", total, 3*b.N)
	}
}

// shortLived has each operator that keeps state by key emit once for each key.
var shortLived = map[string]func(flow.Keyed[int, sample]) flow.Stream[int]{
	"tumbling": func(in flow.Keyed[int, sample]) flow.Stream[int] {
		return paneKeys(in, flow.Tumbling(time.Millisecond))
	},
	"session": func(in flow.Keyed[int, sample]) flow.Stream[int] { return paneKeys(in, flow.Session(time.Millisecond)) },
	"join": func(in flow.Keyed[int, sample]) flow.Stream[int] {
		return flow.Join(in, in, "state", time.Millisecond, func(l, _ sample) int { return l.key })
	},
	"leftjoin": func(in flow.Keyed[int, sample]) flow.Stream[int] {
		return flow.LeftJoin(in, in, "state", 0, time.Millisecond, func(l sample, _ []sample) int { return l.key })
	},
	"timers": func(in flow.Keyed[int, sample]) flow.Stream[int] {
		return flow.ProcessTimed(in, "state", func(_ context.Context, slot *flow.Slot[int, int], _ sample, _ func(int)) error {
			slot.WakeAt(slot.Now().Add(time.Millisecond))
			return nil
		}, func(_ context.Context, slot *flow.Slot[int, int], emit func(int)) error {
			emit(slot.Key)
			slot.Delete()
			return nil
		})
	},
}

func paneKeys(in flow.Keyed[int, sample], w flow.Windows) flow.Stream[int] {
	return flow.Map(flow.Window(in, "state", w, countSample), "key", func(_ context.Context, p flow.Pane[int, int]) (int, error) { return p.Key, nil })
}

// liveHeap runs keys that each come once, a thousand at a time, through an
// operator. It returns the most live memory after any tenth of them, and that after the first.
func liveHeap(tb testing.TB, keys int, operator func(flow.Keyed[int, sample]) flow.Stream[int], opts ...flow.Option) (first, most uint64) {
	f := timeFlow(flow.Defaults(opts...))
	in := flow.FromSeq(f, "keys", func(yield func(sample) bool) {
		for i := 0; i < keys && yield(sample{i, int64(i) * int64(time.Microsecond)}); i++ { //nolint:revive // the condition is the work
		}
	})
	seen := 0
	flow.Sink(operator(flow.KeyBy(flow.EventTime(in, sample.time, 0), sample.sampleKey)), "measure", func(context.Context, int) error {
		if seen++; seen%max(keys/10, 1) == 0 {
			var stats goruntime.MemStats
			goruntime.GC()
			goruntime.ReadMemStats(&stats)
			if most = max(most, stats.HeapAlloc); first == 0 {
				first = most
			}
		}
		return nil
	})
	if delivered := runToEnd(tb, f).Delivered; delivered != int64(keys) {
		tb.Fatalf("%d keys came out, want %d", delivered, keys)
	}
	return first, most
}

// BenchmarkShortLivedKeys reports the live heap. An operation is one key.
func BenchmarkShortLivedKeys(b *testing.B) {
	for name, operator := range shortLived {
		b.Run(name, func(b *testing.B) {
			first, most := liveHeap(b, b.N, operator)
			b.ReportMetric(float64(first)/1e6, "first-MB")
			b.ReportMetric(float64(most)/1e6, "most-MB")
		})
	}
}

// A key that was kept would cost 50 bytes or more. Short queues keep the rest steady.
func TestShortLivedKeysRunInFlatMemory(t *testing.T) {
	for name, operator := range shortLived {
		if first, most := liveHeap(t, 12_000, operator, flow.Queue(64)); most > first+350e3 {
			t.Errorf("%s: the live heap grew from %d to %d bytes", name, first, most)
		}
	}
}
