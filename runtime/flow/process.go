package flow

import (
	"context"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Process adds a stage that keeps a state for each key, which starts as the zero S. The pointer is valid
// only during the call, though the state may point into itself. State is kept in memory, until
// [StateTTL] or [EventTTL] forgets it or, unless the flow is [Durable], the job ends.
func Process[K comparable, T, S, U any](in Keyed[K, T], name string,
	fn func(ctx context.Context, key K, state *S, v T, emit func(U)) error, opts ...Option) Stream[U] {
	spec := stageSpec{name, graph.Operator, perMessage | stateful | keeping | expiring, opts, fn == nil}
	return addProcess(in, spec, processLogic[K, T, S, U]{
		step: func(t *engine.Train, key K, kept *S, v T, emit func(U)) (bool, error) {
			return false, fn(t.Context, key, kept, v, emit)
		},
		changesInPlace: true,
	})
}

// processLogic is what tells Process, Aggregate, Top and Distinct apart.
type processLogic[K comparable, T, S, U any] struct {
	step func(t *engine.Train, key K, kept *S, v T, emit func(U)) (forget bool, _ error)
	// changesInPlace says that step may change what an S refers to.
	changesInPlace bool
	// retract emits what takes back the result of a key that has expired. It is nil if the stage does not revise its results.
	retract func(key K, kept S, emit func(U))
}

// addProcess adds a stage that keeps a state for each key.
func addProcess[K comparable, T, S, U any](in Keyed[K, T], spec stageSpec, logic processLogic[K, T, S, U]) Stream[U] {
	var stage *graph.Stage
	out := addCode(in.stream, in.keying(), spec, func(running *engine.Stage) func() engine.Handler[T, U] {
		return func() engine.Handler[T, U] { return newProcess(in, logic, stage, running).handler() }
	})
	if out.flow == nil {
		return out
	}
	stage = out.stage()
	stage.WakesAtStart = stage.StateTTL > 0 // state that is restored needs its timer
	checkStateOptions(in.stream.origin, out)
	if logic.changesInPlace {
		checkUndo[S](out)
	}
	if stage.EventTTL > 0 {
		stage.Independent = false // a value that backs off must not be passed by the watermark that would make it late
		out.late = []any{engine.Feed[T]{Edge: graph.Edge{From: stage, Port: graph.LatePort}}}
	}
	hasTTL := stage.StateTTL > 0 || stage.EventTTL > 0
	if logic.retract != nil && hasTTL && stage.Expiry == 0 {
		stage.Expiry = graph.KeepUnlessCounted
	}
	if hasTTL && stage.Expiry == graph.RetractResult && out.timing&eventTime == 0 {
		out.partitioned = false // a retraction is from no partition
	}
	return out
}

func whole[S any](s *S) *S { return s }

func checkStateOptions[U any](in origin, out Stream[U]) {
	stage := out.stage()
	if stage.EventTTL > 0 && (in.timing != eventTime || stage.StateTTL > 0) {
		out.problem("has an EventTTL, which needs flow.EventTime on all its inputs, and no StateTTL")
	}
	if !stage.Queryable {
		return
	}
	if err := plan.CheckState(stage); err != nil {
		out.problem("cannot be Queryable, since an answer is a copy: %v", err)
	}
}

// process is one replica of a stage that addProcess has added.
type process[K comparable, T, S, U any] struct {
	processLogic[K, T, S, U]
	*keyedStates[K, S]
	in       origin
	key      func(T) K
	guard    *guard[U]
	attempts *attempts[S, U]
	// marked is the latest watermark that a value has brought, if that is one of the whole input.
	marked int64
	header message.Header // of a retraction
}

func newProcess[K comparable, T, S, U any](in Keyed[K, T], logic processLogic[K, T, S, U], stage *graph.Stage, running *engine.Stage) *process[K, T, S, U] {
	p := &process[K, T, S, U]{
		processLogic: logic, keyedStates: newKeyedStates[K, S](stage, in.stream.durable()), in: in.stream.origin, key: in.key,
		guard: newGuard[U](stage), attempts: newAttempts[S, U](stage, running, logic.changesInPlace), marked: message.BeforeTime,
	}
	p.horizon, p.leavesTombstones = in.stream.horizon, true
	if stage.Expiry != graph.RetractResult {
		p.retract = nil
	} else if p.in.timing&eventTime != 0 {
		p.kept.Watermark = &p.watermark // a retraction's event time, even under StateTTL
	}
	return p
}

func (p *process[K, T, S, U]) handler() engine.Handler[T, U] {
	h := engine.Handler[T, U]{Value: p.value, Advance: p.advance, State: p.kept}
	if p.ttl == 0 && p.eventTTL == 0 && p.attempts == nil {
		h.Value = p.plainValue
	}
	return guarding(p.guard, p.look, h)
}

// look returns a key's state for a query, or nil.
func (p *process[K, T, S, U]) look(key K) *S {
	id := p.Locate(key)
	if id == 0 || p.hasExpired(id, p.watermark) {
		return nil
	}
	return p.Peek(id).Value
}

// plainValue is value for a stage that has neither a TTL nor Retry.
func (p *process[K, T, S, U]) plainValue(t *engine.Train, v T, emit func(U)) error {
	key := p.key(v)
	id, kept, _ := p.add(key)
	forget, err := p.step(t, key, kept, v, p.guard.holdBack(emit))
	if forget {
		p.drop(id)
	}
	return err
}

func (p *process[K, T, S, U]) value(t *engine.Train, v T, emit func(U)) error {
	at, watermark := p.timeOf(t.Current)
	if p.eventTTL > 0 && window.Shift(at, p.eventTTL) <= watermark {
		return message.Late
	}
	key := p.key(v)
	id, kept, isNew := p.add(key)
	restarts := !isNew && (p.hasExpired(id, at) || p.isIdle(id, t.Now))
	if !restarts && p.hasExpired(id, watermark) { // it belongs to a state that has been forgotten
		return message.Late
	}

	var forget bool
	defer func() {
		switch undone := p.attempts.undidLast(); {
		case undone && isNew, !undone && forget:
			p.drop(id)
		case !undone:
			p.renew(id, t.Now, at)
		}
	}()
	return p.attempts.run(kept, p.guard.holdBack(emit), func(emit func(U)) (err error) {
		if restarts {
			old := *kept
			*kept = *new(S)
			if p.retract != nil {
				p.retract(key, old, emit)
			}
		}
		forget, err = p.step(t, key, kept, v, emit)
		return err
	})
}

// timeOf returns the time from which a value's EventTTL counts, and the watermark by which it may be late.
func (p *process[K, T, S, U]) timeOf(h *message.Header) (at, watermark int64) {
	if p.eventTTL == 0 {
		return message.BeforeTime, message.BeforeTime
	}
	if p.in.inSequence && h.Mark <= h.Time { // or else it may be the mark of one partition
		p.marked = max(p.marked, h.Mark)
	}
	watermark = max(h.Mark, p.watermark)
	if p.horizon.isAhead(h.Time) {
		return watermark, watermark
	}
	return h.Time, watermark
}

func (p *process[K, T, S, U]) advance(t *engine.Train, emit func(U)) error {
	watermark := t.Progress.Watermark
	// The last watermark leaves no room for values out of order, which a durable flow's next run may bring.
	if t.Progress.Phase == message.Ended && (p.in.durable() || watermark == message.AfterTime) {
		watermark = p.marked
	}
	var expired func(K, S, int64)
	if p.retract != nil {
		passed := p.watermark
		if p.eventTTL == 0 {
			passed = max(passed, watermark)
		}
		expired = func(key K, kept S, due int64) { p.emitRetraction(t, key, kept, max(due, passed), emit) }
	}
	t.WakeAt = min(t.WakeAt, p.expireAndTell(t.Now, watermark, expired))
	return nil
}

func (p *process[K, T, S, U]) emitRetraction(t *engine.Train, key K, kept S, at int64, emit func(U)) {
	p.header = message.Header{Born: t.Now, Arrived: t.Now, Time: at, Mark: message.BeforeTime}
	t.Current = &p.header
	emitFor(t, key)
	defer endEmitFor(t)
	p.retract(key, kept, p.guard.holdBack(emit))
	p.guard.release(emit)
}

// isIdle reports whether a key has outlived its StateTTL.
func (p *process[K, T, S, U]) isIdle(id state.ID, now time.Duration) bool {
	return p.ttl > 0 && now-p.idle.At(id) >= p.ttl
}
