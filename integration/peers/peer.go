package main

// pipeline is the work that each peer builds in its own way: a chain of steps, and a sink.
type pipeline struct {
	// Its input is values or, if that is nil, what feed emits one at a time.
	values []int64
	feed   func(emit func(int64))
	// endless says that feed never slows by itself, so the peer must hold it back.
	endless bool
	// urgent is what the pipeline's user would tell a peer that can be told.
	urgent bool
	// windowed has the steps' output counted by key in tumbling windows, and the
	// counts sent on. In actord, flow.EventTime then stands for the steps.
	windowed bool
	// orders, if set, takes the place of the steps.
	orders *orders
	steps  []func(int64) int64
	sink   func(int64)
}

// each emits the pipeline's input, one value at a time.
func (p pipeline) each(emit func(int64)) {
	if p.values == nil {
		p.feed(emit)
	}
	for _, v := range p.values {
		emit(v)
	}
}

// peer is one way to run pipelines.
type peer struct {
	name string
	// run runs them side by side, until their inputs have ended and all is delivered.
	run func(...pipeline) error
}

// buffer is the size of a channel, and matches the default of actord's queues.
const buffer = 1024

// A value of a windowed pipeline is an event: its own time, in microseconds,
// from which its key is drawn too.
const (
	windowKeys   = 10_000
	windowMicros = 100_000
)

func keyOf(event int64) int { return int(event * 7919 % windowKeys) }

// tumbler is the window stage that one writes by hand, for events in order.
type tumbler struct {
	end    int64
	counts map[int]int64
}

func newTumbler() *tumbler { return &tumbler{counts: map[int]int64{}} }

func (t *tumbler) add(event int64, emit func(int64)) {
	if event >= t.end {
		t.flush(emit)
		t.end = event - event%windowMicros + windowMicros
	}
	t.counts[keyOf(event)]++
}

func (t *tumbler) flush(emit func(int64)) {
	for _, count := range t.counts {
		emit(count)
	}
	clear(t.counts)
}
