package runtime_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// channelBuffer matches a queue's default capacity.
const channelBuffer = 1024

// channelStage is a stage as Go programs write it: a goroutine, and one message a send.
func channelStage[T any](in <-chan T, fn func(T) T) <-chan T {
	out := make(chan T, channelBuffer)
	go func() {
		defer close(out)
		for v := range in {
			out <- fn(v)
		}
	}()
	return out
}

func mapping[T any](fn func(T) T) func(context.Context, T) (T, error) {
	return func(_ context.Context, v T) (T, error) { return fn(v), nil }
}

// BenchmarkThroughput runs three trivial maps and a sink, fed from a slice. An
// operation is one message through actord; the same number then go through channels.
func BenchmarkThroughput(b *testing.B) {
	values := make([]int, b.N)
	increment := func(v int) int { return v + 1 }
	sum := 0
	f := flow.New("pipeline", qos.Linear(1))
	stream := flow.FromSlice(f, "values", values)
	for i := range 3 {
		stream = flow.Map(stream, fmt.Sprint("map", i), mapping(increment))
	}
	flow.Sink(stream, "sum", func(_ context.Context, v int) error { sum += v; return nil })

	b.ReportAllocs()
	b.ResetTimer()
	if _, err := runtime.Run(b.Context(), []*flow.Flow{f}); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()

	began := time.Now()
	source := make(chan int, channelBuffer)
	go func() {
		defer close(source)
		for _, v := range values {
			source <- v
		}
	}()
	for v := range channelStage(channelStage(channelStage(source, increment), increment), increment) {
		sum += v
	}
	channels := time.Since(began)

	if sum != 2*3*b.N {
		b.Fatalf("the sums came to %d, want %d", sum, 2*3*b.N)
	}
	b.ReportMetric(float64(channels)/float64(b.N), "channels-ns/op")
	b.ReportMetric(float64(channels)/float64(b.Elapsed()), "x-channels")
}

// The load of BenchmarkAlertLatency.
const (
	alertEvery = 2 * time.Millisecond
	alertStage = 20 * time.Microsecond // three of them
	bulkStage  = 200 * time.Microsecond
	loadTime   = 3 * time.Second
)

// work is a fixed amount of arithmetic. Spinning on the clock instead would
// count the time for which a goroutine was preempted as work done.
type work int

var workResult atomic.Uint64

func (w work) do() {
	x := uint64(1)
	for range w {
		x = x*6364136223846793005 + 1442695040888963407
	}
	workResult.Store(x)
}

// calibrate returns the work that takes d on an idle core.
func calibrate(d time.Duration) work {
	const sample work = 200_000
	quickest := time.Hour
	for range 20 {
		began := time.Now()
		sample.do()
		quickest = min(quickest, time.Since(began))
	}
	return work(float64(sample) * float64(d) / float64(quickest))
}

// mixedLoad is alerts beside bulk work, and what came of them.
type mixedLoad struct {
	alert, bulk work
	delays      []time.Duration
	bulkDone    atomic.Int64
}

func (l *mixedLoad) alertStep(due time.Time) time.Time { l.alert.do(); return due }
func (l *mixedLoad) bulkStep(v int) int                { l.bulk.do(); return v }

func (l *mixedLoad) lastAlertStep(due time.Time) {
	l.alert.do()
	l.delays = append(l.delays, time.Since(due))
}

// raiseAlerts emits each alert with the time at which it was due.
func raiseAlerts(emit func(due time.Time)) {
	began := time.Now()
	for after := alertEvery; after <= loadTime; after += alertEvery {
		due := began.Add(after)
		time.Sleep(time.Until(due))
		emit(due)
	}
}

// onActord and onChannels return the bulk messages finished a second.
func (l *mixedLoad) onActord(b *testing.B, bulkFlows int) float64 {
	node, err := runtime.Start(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	deploy := func(f *flow.Flow) *runtime.Job {
		job, err := node.Deploy(b.Context(), f)
		if err != nil {
			b.Fatal(err)
		}
		return job
	}
	began := time.Now()
	var bulkJobs []*runtime.Job
	for i := range bulkFlows {
		bulk := flow.New(fmt.Sprint("bulk", i), qos.Linear(0.001))
		first := flow.Map(flow.FromSeq(bulk, "endless", endless), "first", mapping(l.bulkStep))
		flow.Sink(first, "second", func(_ context.Context, v int) error {
			l.bulkStep(v)
			l.bulkDone.Add(1)
			return nil
		})
		bulkJobs = append(bulkJobs, deploy(bulk))
	}
	alerts := flow.New("alerts", qos.Deadline(5*time.Millisecond, 100))
	raised := flow.Source(alerts, "timer", func(ctx context.Context, e *flow.Emitter[time.Time]) error {
		raiseAlerts(func(due time.Time) { _ = e.EmitAt(ctx, due, due) })
		return nil
	})
	second := flow.Map(flow.Map(raised, "first", mapping(l.alertStep)), "second", mapping(l.alertStep))
	flow.Sink(second, "third", func(_ context.Context, due time.Time) error { l.lastAlertStep(due); return nil })
	if err := deploy(alerts).Wait(b.Context()); err != nil {
		b.Fatal(err)
	}
	rate := float64(l.bulkDone.Load()) / time.Since(began).Seconds()
	for _, job := range bulkJobs {
		job.Cancel()
	}
	if err := node.Shutdown(b.Context()); err != nil {
		b.Fatal(err)
	}
	return rate
}

func (l *mixedLoad) onChannels(bulkFlows int) float64 {
	var running sync.WaitGroup
	var stopped atomic.Bool
	step := func(v int) int {
		if !stopped.Load() {
			l.bulkStep(v)
		}
		return v
	}
	began := time.Now()
	for range bulkFlows {
		source := make(chan int, channelBuffer)
		running.Go(func() {
			defer close(source)
			for !stopped.Load() {
				source <- 0
			}
		})
		running.Go(func() {
			for v := range channelStage(source, step) {
				step(v)
				l.bulkDone.Add(1)
			}
		})
	}
	raised := make(chan time.Time, channelBuffer)
	go func() {
		defer close(raised)
		raiseAlerts(func(due time.Time) { raised <- due })
	}()
	for due := range channelStage(channelStage(raised, l.alertStep), l.alertStep) {
		l.lastAlertStep(due)
	}
	rate := float64(l.bulkDone.Load()) / time.Since(began).Seconds()
	stopped.Store(true)
	running.Wait()
	return rate
}

func (l *mixedLoad) p99() time.Duration {
	slices.Sort(l.delays)
	return l.delays[len(l.delays)*99/100]
}

// BenchmarkAlertLatency runs a three-stage alert flow beside two endless
// two-stage bulk flows for each core: on actord, and then on channels.
func BenchmarkAlertLatency(b *testing.B) {
	alert, bulk, bulkFlows := calibrate(alertStage), calibrate(bulkStage), 2*goruntime.GOMAXPROCS(0)
	ours, theirs := &mixedLoad{alert: alert, bulk: bulk}, &mixedLoad{alert: alert, bulk: bulk}
	var ourRate, theirRate float64
	for b.Loop() {
		ours.bulkDone.Store(0)
		theirs.bulkDone.Store(0)
		ourRate += ours.onActord(b, bulkFlows)
		theirRate += theirs.onChannels(bulkFlows)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.p99().Seconds()*1000, "p99-ms")
	b.ReportMetric(theirs.p99().Seconds()*1000, "channels-p99-ms")
	b.ReportMetric(float64(theirs.p99())/float64(ours.p99()), "x-lower")
	b.ReportMetric(ourRate/theirRate, "x-bulk")
}
