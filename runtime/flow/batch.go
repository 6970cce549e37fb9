package flow

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// Batch adds a stage that gathers values into slices, in order. A batch leaves
// when it has size values, when its first has waited maxWait by the clock, or
// when the input ends or a job that is not [Durable] drains. It is never empty, and is the
// receiver's to keep. Its event time is the latest of its values'.
func Batch[T any](in Stream[T], name string, size int, maxWait time.Duration, opts ...Option) Stream[[]T] {
	spec := stageSpec{name: name, kind: graph.Operator, traits: anyOperator | keeping, options: opts}
	out := addOperator(in, keying[T]{}, spec, func(*graph.Stage) engine.Handler[T, []T] {
		b := &batcher[T]{size: size, maxWait: maxWait}
		return engine.Handler[T, []T]{Value: b.value, Advance: b.advance, State: b.state(in.durable())}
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
	out.stage().WakesAtStart = true // a batch that is restored needs its timer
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

	values  []T
	inputs  makers
	leaveAt time.Duration
	latest  stamp

	journal *state.Journal
	stamps  state.Column[stamp] // with a journal, what latest was after each value
}

// stamp is a message's Time and Mark.
type stamp struct{ time, mark int64 }

func (b *batcher[T]) value(t *engine.Train, v T, emit func([]T)) error {
	h := t.Current
	if len(b.values) == 0 {
		b.values, b.leaveAt = make([]T, 0, b.last), after(t.Clock.Now(), b.maxWait)
	}
	if len(b.values) == 0 || h.Time > b.latest.time {
		b.latest = stamp{h.Time, h.Mark}
	}
	if b.values = append(b.values, v); b.journal != nil {
		id := state.ID(len(b.values))
		b.journal.Touch(id)
		*b.stamps.At(id) = b.latest
	}
	if len(b.values) >= b.size {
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
		t.Progress.Watermark, t.Progress.Idle = min(t.Progress.Watermark, b.latest.time), false
	}
	return nil
}

func (b *batcher[T]) send(t *engine.Train, h message.Header, emit func([]T)) {
	values, inputs := b.values, b.inputs
	for id := 1; b.journal != nil && id <= len(values); id++ {
		b.journal.Remove(state.ID(id))
	}
	b.values, b.inputs, b.last = nil, makers{}, len(values)
	h.Time, h.Mark = b.latest.time, b.latest.mark
	for ; len(values) > b.size; values = values[b.size:] { // they were restored, and the size has been lowered
		b.out.send(t, h, makers{}, emit, slices.Clip(values[:b.size]))
	}
	b.out.send(t, h, inputs, emit, values)
}

// state has a record for each value, placed by its position and the batch's mark.
func (b *batcher[T]) state(durable bool) *state.Kept {
	describe := func(i int, latest stamp) state.Record[struct{}, T] {
		note := state.Note{Place: [2]int64{int64(i + 1), latest.mark}, At: latest.time, Used: int64(b.leaveAt), Flags: state.HasAt | state.HasUsed}
		if i == 0 && b.inputs.tracked() {
			note.Flags |= state.Tracked
		}
		return state.Record[struct{}, T]{Note: note, Value: b.values[i]}
	}
	book := &state.Book[struct{}, T]{Name: "values", Durable: durable, Restore: b.restore}
	book.Fits = func(n state.Note) bool { return 1 <= n.Place[0] && n.Place[0] <= maxHeld }
	book.All = func(yield func(state.Record[struct{}, T]) bool) {
		for i := range b.values {
			if !yield(describe(i, b.latest)) {
				return
			}
		}
	}
	b.journal = book.Journal(func(id state.ID, r *state.Record[struct{}, T]) { *r = describe(int(id-1), b.stamps.Get(id)) })
	return &state.Kept{Kind: "a Batch", Books: []state.AnyBook{book}}
}

func (b *batcher[T]) restore(r *state.Record[struct{}, T], origin state.Origin) {
	id, latest := state.ID(r.Place[0]), stamp{r.At, r.Place[1]}
	if more := int(id) - len(b.values); more > 0 {
		b.values, b.latest, b.leaveAt = append(b.values, make([]T, more)...), latest, time.Duration(r.Used)
	}
	b.values[id-1], *b.stamps.At(id) = r.Value, latest
	b.journal.Restored(id, origin)
	b.inputs.add(hold(origin.Carry))
}
