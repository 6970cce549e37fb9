package flow

import (
	"cmp"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// Batch adds a stage that gathers values into slices, in order. A batch leaves
// when it has size values, when its first has waited maxWait by the clock, or
// when the input ends. If the flow is not [Durable], it also leaves when the job drains, and
// about once a second below a [Resumer], whose positions wait for it. It is never empty, and is the
// receiver's to keep. Its event time is the latest of its values'. Below [Classes] each class has batches of its own.
// Below a keyed stage, one of those leaves early when a later result of one of its keys has another class.
//
// Each value's delay counts from its own birth, and the batch is on time only if all are.
// What comes of taking it apart again is as old as its oldest value.
func Batch[T any](in Stream[T], name string, size int, maxWait time.Duration, opts ...Option) Stream[[]T] {
	spec := stageSpec{name: name, kind: graph.Operator, traits: anyOperator | keeping | gathering, options: opts}
	out := addOperator(in, keying[T]{}, spec, func(stage *graph.Stage) engine.Handler[T, []T] {
		b := &batcher[T]{size: size, maxWait: maxWait, classes: len(in.flow.graph.ClassCosts(stage))}
		b.keepsKeys = stage.InKeyOrder && (stage.Labelled || stage.KeysWanted)
		b.keepsUnfinished = !in.durable() && stage.FollowsLog()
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
	out.batching = wholeBatches
	if out.calls == ownCalls {
		out.calls = batchedCalls
	}
	return out
}

// InTime has a [Batch] leave early rather than make a value late: by its cost's knee or its caller's deadline, less
// twice what feedback says that the stages below take, and a tenth of the knee.
func InTime() Option {
	return Option{name: "InTime()", needs: gathering, meantFor: "Batch", apply: func(s *graph.Settings) { s.InTime = true }}
}

type batcher[T any] struct {
	size    int
	maxWait time.Duration
	classes int
	out     outlet[[]T]
	open    []*batch[T] // by class
	book    *state.Book[struct{}, T]
	// keepsUnfinished says that a value is not to count as finished while it is in a batch, even if nobody tracks it. The node
	// that sent it then sends it again if this one dies. Otherwise a log's position would pass a value that was lost.
	keepsUnfinished bool
	keepsKeys       bool // its values are results, whose keys decide which batch may pass which
	loaded          bool // it has passed on that its input has loaded
}

// batch is the values of one class that have yet to leave.
type batch[T any] struct {
	class   uint8
	values  []T
	last    int // the length of the last batch, as a guess at the next
	inputs  makers
	keys    keySet
	carried []*message.Ticket // retained, and not tracked; see keepsUnfinished
	births  []message.Births  // as readings of the clock, until it leaves
	leaveAt time.Duration
	hurryAt time.Duration // when it must leave to be in time, or Never
	latest  stamp

	journal *state.Journal
	stamps  state.Column[stamp] // with a journal, what latest was after each value
}

// stamp is a message's Time and Mark.
type stamp struct{ time, mark int64 }

func (b *batcher[T]) of(class uint8) *batch[T] {
	for len(b.open) <= int(class) {
		o := &batch[T]{class: uint8(len(b.open)), keys: keySet{}}
		o.journal = b.book.Journal(func(id state.ID, r *state.Record[struct{}, T]) { *r = o.describe(int(id-1), o.stamps.Get(id)) })
		b.open = append(b.open, o)
	}
	return b.open[class]
}

func (b *batcher[T]) value(t *engine.Train, v T, emit func([]T)) error {
	h, label := t.Current, message.LabelOf(t.Current)
	o := b.of(label.Class)
	if b.keepsKeys {
		b.keepKeyOrder(t, o, label.KeysAt(t.Stage.Batched), emit)
	}
	if len(o.values) == 0 {
		o.values, o.leaveAt, o.hurryAt = make([]T, 0, o.last), after(t.Clock.Now(), b.maxWait), message.Never
	}
	if len(o.values) == 0 || h.Time > o.latest.time {
		o.latest = stamp{h.Time, h.Mark}
	}
	if o.values = append(o.values, v); o.journal != nil {
		id := state.ID(len(o.values))
		o.journal.Touch(id)
		*o.stamps.At(id) = o.latest
	}
	if !t.Stage.Batched || label.Births == nil {
		o.noteBirths(h.Born, 1)
	}
	for i := 0; t.Stage.Batched && i < len(label.Births); i++ {
		o.noteBirths(h.Born+label.Births[i].After, label.Births[i].Count)
	}
	if t.Stage.InTime {
		o.hurryAt = min(o.hurryAt, t.LeaveBy())
	}
	if len(o.values) >= b.size {
		b.send(t, o, *h, emit)
	} else {
		o.inputs.add(hold(h.Ticket))
		if b.keepsUnfinished {
			o.carry(h.Ticket)
		}
	}
	return nil
}

// keepKeyOrder is called before a value with those keys joins a batch. Another class's batch that has an older result
// of one of them leaves now. So no two open batches share a key, and they may leave in any order.
func (b *batcher[T]) keepKeyOrder(t *engine.Train, joined *batch[T], keys []uint64, emit func([]T)) {
	for _, other := range b.open {
		if other != joined && other.keys.meets(keys) {
			b.send(t, other, message.Header{Arrived: t.Now}, emit)
		}
	}
	for _, key := range keys {
		joined.keys[key] = struct{}{}
	}
}

// carry keeps a ticket, which may be nil, active until the batch has finished. Values that came over a link together share one.
func (o *batch[T]) carry(ticket *message.Ticket) {
	if ticket == nil || ticket.Tracked || len(o.carried) > 0 && o.carried[len(o.carried)-1] == ticket {
		return
	}
	ticket.Retain()
	o.carried = append(o.carried, ticket)
}

func (o *batch[T]) noteBirths(born time.Duration, n int) {
	if last := len(o.births) - 1; last >= 0 && o.births[last].After == born {
		o.births[last].Count += n
	} else {
		o.births = append(o.births, message.Births{After: born, Count: n})
	}
}

func (b *batcher[T]) advance(t *engine.Train, emit func([]T)) error {
	moving := t.Progress.Phase == message.Suspended && b.keepsUnfinished // what it carries cannot move with it
	flush := t.Progress.Phase == message.Ended || len(t.Flushes) > 0 || moving
	if t.Progress.Loaded && !b.loaded { // a table below has not loaded while some of its rows are here
		b.loaded, flush = true, true
	}
	for _, o := range b.open {
		switch due := min(o.leaveAt, o.hurryAt); {
		case len(o.values) == 0:
		// Not Now: a backlog should fill batches, not cut them short.
		case flush || t.ClassQueuedBy(o.class) >= due:
			b.send(t, o, message.Header{Arrived: t.Now}, emit)
		default:
			if due <= t.Now && t.HasBacklog(o.class) {
				// The trains of its backlog will send it, unless that is dropped. A time that has passed would hide other classes' timers.
				due = after(t.Now, b.maxWait)
			}
			t.WakeAt = min(t.WakeAt, due)
			// The windows below must wait for what is held here.
			t.Progress.Watermark, t.Progress.Idle = min(t.Progress.Watermark, o.latest.time), false
		}
	}
	return nil
}

func (b *batcher[T]) send(t *engine.Train, o *batch[T], h message.Header, emit func([]T)) {
	values, inputs, label := o.values, o.inputs, message.Label{Births: slices.Clone(o.births), Keys: o.keys.take()}
	for id := 1; o.journal != nil && id <= len(values); id++ {
		o.journal.Remove(state.ID(id))
	}
	o.values, o.inputs, o.births, o.last = nil, makers{}, o.births[:0], len(values)
	if int(o.class) <= b.classes { // or it was restored, and its class has gone
		label.Class = o.class
	}
	slices.SortFunc(label.Births, func(a, b message.Births) int { return cmp.Compare(a.After, b.After) })
	h.Born, h.Time, h.Mark = label.Births[0].After, o.latest.time, o.latest.mark
	for i := range label.Births {
		label.Births[i].After -= h.Born
	}
	for ; len(values) > b.size; values = values[b.size:] { // they were restored, and the size has been lowered
		b.out.sendAs(t, h, makers{}, &message.Label{Class: label.Class, Keys: label.Keys}, emit, slices.Clip(values[:b.size]))
	}
	if o.carried != nil {
		if h.Ticket != nil {
			h.Ticket.Retain()
		}
		h.Ticket = message.Join(h.Ticket, o.carried)
		defer h.Ticket.Release(nil)
		o.carried = nil
	}
	b.out.sendAs(t, h, inputs, &label, emit, values)
}

// classShift puts a batch's class above the positions of its values.
const classShift = 32

// describe gives a value a record, placed by its class and position, and the batch's mark.
func (o *batch[T]) describe(i int, latest stamp) state.Record[struct{}, T] {
	note := state.Note{
		Place: [2]int64{int64(o.class)<<classShift | int64(i+1), latest.mark}, At: latest.time, Used: int64(o.leaveAt), Flags: state.HasAt | state.HasUsed,
	}
	if i == 0 && o.inputs.tracked() {
		note.Flags |= state.Tracked
	}
	return state.Record[struct{}, T]{Note: note, Value: o.values[i]}
}

func (b *batcher[T]) state(durable bool) *state.Kept {
	b.book = &state.Book[struct{}, T]{Name: "values", Durable: durable, Restore: b.restore}
	b.book.Fits = func(n state.Note) bool {
		position := uint32(n.Place[0])
		return 1 <= position && position <= maxHeld && uint64(n.Place[0])>>classShift <= graph.MaxClasses
	}
	b.book.All = func(yield func(state.Record[struct{}, T]) bool) {
		for _, o := range b.open {
			for i := range o.values {
				if !yield(o.describe(i, o.latest)) {
					return
				}
			}
		}
	}
	return &state.Kept{Kind: "a Batch", Books: []state.AnyBook{b.book}}
}

// restore takes a value to have been born when its batch began.
func (b *batcher[T]) restore(r *state.Record[struct{}, T], origin state.Origin) {
	o, id, latest := b.of(uint8(r.Place[0]>>classShift)), state.ID(uint32(r.Place[0])), stamp{r.At, r.Place[1]}
	if more := int(id) - len(o.values); more > 0 {
		o.values, o.latest, o.leaveAt, o.hurryAt = append(o.values, make([]T, more)...), latest, time.Duration(r.Used), message.Never
	}
	o.values[id-1], *o.stamps.At(id) = r.Value, latest
	o.noteBirths(time.Duration(r.Used)-b.maxWait, 1)
	if b.keepsKeys { // keys are not saved
		o.keys[message.AnyKey] = struct{}{}
	}
	o.journal.Restored(id, origin)
	o.inputs.add(hold(origin.Carry))
}
