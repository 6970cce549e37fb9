package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// Batch adds a stage that gathers values into slices, in order. A batch leaves
// when it has size values, when its first has waited maxWait by the clock, or
// when the input ends or the job drains. It is never empty, and is the
// receiver's to keep. Its event time is the latest of its values'.
func Batch[T any](in Stream[T], name string, size int, maxWait time.Duration, opts ...Option) Stream[[]T] {
	spec := stageSpec{name: name, kind: graph.Operator, traits: anyOperator, options: opts}
	out := addOperator(in, keying[T]{}, spec, func(*graph.Stage) engine.Handler[T, []T] {
		b := &batcher[T]{size: size, maxWait: maxWait}
		return engine.Handler[T, []T]{Value: b.value, Advance: b.advance, State: state.Portable(b.save, b.load)}
	})
	if out.flow == nil {
		return out
	}
	if size < 1 || size > maxHeld {
		out.problem("has a size of %d; a batch holds 1 to %d values", size, maxHeld)
	}
	if maxWait <= 0 {
		out.problem("has a maxWait of %v; it must be above 0", maxWait)
	}
	out.stage().WakesAtStart = true // a batch that came from another node needs its timer
	if out.calls == ownCalls {
		out.calls = batchedCalls
	}
	return out
}

type batcher[T any] struct {
	size    int
	maxWait time.Duration
	out     outlet[[]T]
	last    int // the length of the last batch, as a guess at the next

	values     []T
	inputs     makers
	leaveAt    time.Duration
	time, mark int64 // of its latest value
}

func (b *batcher[T]) value(t *engine.Train, v T, emit func([]T)) error {
	h := t.Current
	if len(b.values) == 0 {
		b.values, b.leaveAt = make([]T, 0, b.last), after(t.Clock.Now(), b.maxWait)
	}
	if len(b.values) == 0 || h.Time > b.time {
		b.time, b.mark = h.Time, h.Mark
	}
	if b.values = append(b.values, v); len(b.values) >= b.size {
		b.send(t, *h, emit)
	} else {
		b.inputs.add(hold(h.Ticket))
	}
	return nil
}

func (b *batcher[T]) advance(t *engine.Train, emit func([]T)) error {
	switch {
	case len(b.values) == 0:
	case t.Progress.Phase == message.Ended:
		b.send(t, message.Header{Born: min(t.Progress.Born, b.leaveAt), Arrived: t.Now}, emit)
	case t.QueuedBy >= b.leaveAt: // not Now: a backlog should fill batches, not cut them short
		b.send(t, message.Header{Born: b.leaveAt, Arrived: t.Now}, emit)
	default:
		t.WakeAt = min(t.WakeAt, b.leaveAt)
		// The windows below must wait for what is held here.
		t.Progress.Watermark, t.Progress.Idle = min(t.Progress.Watermark, b.time), false
	}
	return nil
}

func (b *batcher[T]) send(t *engine.Train, h message.Header, emit func([]T)) {
	values, inputs := b.values, b.inputs
	b.values, b.inputs, b.last = nil, makers{}, len(values)
	h.Time, h.Mark = b.time, b.mark
	b.out.send(t, h, inputs, emit, values)
}

type savedBatch[T any] struct {
	Values     []T
	Time, Mark int64
	Left       time.Duration // of its wait
	Tracked    bool
}

func (b *batcher[T]) save(now time.Duration) savedBatch[T] {
	return savedBatch[T]{b.values, b.time, b.mark, b.leaveAt - now, b.inputs.tracked()}
}

func (b *batcher[T]) load(saved savedBatch[T], move state.Move) {
	b.values, b.time, b.mark, b.leaveAt = saved.Values, saved.Time, saved.Mark, after(move.At, saved.Left)
	if saved.Tracked {
		b.inputs.add(hold(move.Carry))
	}
}
