package main

import (
	"sync/atomic"
	"time"
)

// work is a fixed amount of arithmetic. Spinning on the clock instead would
// count the time for which a goroutine was preempted as work done.
type work int

var impossibleResults atomic.Int64

func (w work) step(v int64) int64 {
	x := v
	for range w {
		x = x*6364136223846793005 + 1442695040888963407
	}
	if x == v+1 { // keeps the compiler from dropping the loop
		impossibleResults.Add(1)
	}
	return v
}

// calibrate returns the work that takes d on an idle core.
func calibrate(d time.Duration) work {
	const sample work = 200_000
	quickest := time.Hour
	for range 20 {
		began := time.Now()
		sample.step(0)
		quickest = min(quickest, time.Since(began))
	}
	return work(float64(sample) * float64(d) / float64(quickest))
}

// background is a set of endless pipelines, and the count of what they finish.
type background struct {
	pipelines []pipeline
	stopped   atomic.Bool
	counters  []counter
	settle    func() // waits until it is fit to measure
}

// counter has a cache line to itself, and is written only now and then.
type counter struct {
	private int64
	shared  atomic.Int64
	_       [48]byte
}

// newBackground returns pipelines of so many stages, each of which does step.
// A sink publishes its count after each grain messages.
func newBackground(pipelines, stages int, step func(int64) int64, grain int64) *background {
	b := &background{counters: make([]counter, pipelines), settle: func() {}}
	unlessStopped := func(v int64) int64 {
		if b.stopped.Load() {
			return v
		}
		return step(v)
	}
	for i := range pipelines {
		count := &b.counters[i]
		p := pipeline{endless: true, feed: b.feed, sink: func(v int64) {
			unlessStopped(v)
			if count.private++; count.private == grain {
				count.private = 0
				count.shared.Add(grain)
			}
		}}
		for range stages - 1 {
			p.steps = append(p.steps, unlessStopped)
		}
		b.pipelines = append(b.pipelines, p)
	}
	return b
}

func (b *background) feed(emit func(int64)) {
	for v := int64(0); !b.stopped.Load(); v++ {
		emit(v)
	}
}

func (b *background) finished() (n int64) {
	for i := range b.counters {
		n += b.counters[i].shared.Load()
	}
	return n
}

// rateDuring returns the messages finished a second while fn runs, and stops the pipelines.
func (b *background) rateDuring(fn func()) float64 {
	defer b.stopped.Store(true)
	began, before := time.Now(), b.finished()
	fn()
	return float64(b.finished()-before) / time.Since(began).Seconds()
}
