package flow

import (
	"context"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Slot is one key's state and timer in a [ProcessTimed] stage. It is valid only
// during the call that it was given to.
type Slot[K comparable, S any] struct {
	Key   K
	State S

	now     int64
	wake    time.Time
	moved   bool // wake has been set during this call
	deleted bool
	final   bool
}

// WakeAt sets the key's one timer, in place of any other. The zero time cancels
// it, and a time that has passed fires it as soon as can be.
func (s *Slot[K, S]) WakeAt(t time.Time) {
	s.wake, s.moved = t, true
	s.deleted = s.deleted && t.IsZero()
}

// Delete clears the state and the timer. The key is forgotten when the call
// returns, unless the timer has been set again.
func (s *Slot[K, S]) Delete() {
	*s = Slot[K, S]{Key: s.Key, now: s.now, final: s.final, moved: true, deleted: true}
}

// Now returns the time of the value being handled, or that to which the timer was set.
func (s *Slot[K, S]) Now() time.Time { return unixTime(s.now) }

// Final reports whether the timer is firing before its time, because the input
// has ended or the job is draining. It will not fire again. The key's state stays, unless the call deletes it.
func (s *Slot[K, S]) Final() bool { return s.final }

// ProcessTimed is [Process] with a timer for each key. It calls onValue for each
// value, late or not, and onTimer when time reaches what [Slot.WakeAt] was given:
// the watermark below [EventTime], and otherwise the clock. A replica makes one
// call at a time. At the end of input, and on drain unless the flow is [Durable],
// each timer left fires once more: one that has fallen behind the clock does not catch up first.
//
// [StateTTL] counts from a key's last call, and spares a key whose timer is set.
func ProcessTimed[K comparable, T, S, U any](in Keyed[K, T], name string,
	onValue func(context.Context, *Slot[K, S], T, func(U)) error,
	onTimer func(context.Context, *Slot[K, S], func(U)) error, opts ...Option) Stream[U] {
	spec := stageSpec{name, graph.Operator, perMessage&^reorderable | stateful | keeping, opts, onValue == nil || onTimer == nil}
	var stage *graph.Stage
	out := timeStage(in.stream, addCode(in.stream, in.keying(), spec, func(running *engine.Stage) func() engine.Handler[T, U] {
		return func() engine.Handler[T, U] {
			states := newStates[K](stage.StateTTL, in.stream.durable(), stateIn[K, S])
			p := &timedProcess[K, T, S, U]{
				slots: slots[K, S]{states: states, clock: newStageClock(in.stream.origin), deferred: map[state.ID]int64{}},
				key:   in.key, onValue: onValue, onTimer: onTimer, passed: message.BeforeTime,
				guard: newGuard[U](stage), attempts: newAttempts[S, U](stage, running, true),
				inSequence: in.stream.inSequence, partitioned: in.stream.partitioned,
			}
			return guarding(p.guard, p.look, engine.Handler[T, U]{Value: p.value, Advance: p.advance, State: p.state()})
		}
	}))
	if out.flow != nil {
		stage = out.stage()
		stage.Revises = true
		checkStateOptions(in.stream.origin, out)
		checkUndo[S](out)
	}
	return out
}

// timedProcess is one replica of a ProcessTimed stage.
type timedProcess[K comparable, T, S, U any] struct {
	slots[K, S]
	key                     func(T) K
	onValue                 func(context.Context, *Slot[K, S], T, func(U)) error
	onTimer                 func(context.Context, *Slot[K, S], func(U)) error
	guard                   *guard[U]
	attempts                *attempts[S, U]
	inSequence, partitioned bool
	passed                  int64          // the watermark that the stages below have been given
	retrying                bool           // the current message has been to onValue before
	header                  message.Header // of what a timer emits
}

func (p *timedProcess[K, T, S, U]) state() *state.Kept {
	kept := keepStates(p.states, p.clock.durable, stateIn, &p.slots)
	kept.Kind = "a ProcessTimed"
	kept = p.clock.keep(kept)
	load := kept.Loaded
	kept.Loaded = func(now time.Duration) {
		saved := p.clock.watermark // which loading brings back, if it is ahead
		load(now)
		p.followClockBack(saved)
		p.passed = p.clock.firedUpTo(p.timers.Next())
	}
	return kept
}

func (p *timedProcess[K, T, S, U]) value(t *engine.Train, v T, emit func(U)) error {
	ctx := t.Context
	at, watermark := p.clock.read(t)
	if !p.clock.event {
		watermark = at
	}
	// Timers that were due before this value go first, however trains were cut.
	// One that is late has the mark of its own partition, which may be ahead of the rest.
	if !p.retrying && (!p.clock.event || p.inSequence && !t.Stage.BelowDealt && (!p.partitioned || t.Current.Mark <= at)) {
		p.clock.watermark, p.clock.input = watermark, max(p.clock.input, t.Current.Mark)
		fired, err := p.fireDue(t, emit)
		if err != nil {
			return err
		}
		if fired > 0 && t.Stage.Timeout > 0 { // they have used up some of the value's time
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(t.Job, t.Stage.Timeout)
			defer stop()
		}
	}

	p.retrying = !t.GivesUp(nil)
	id, slot, isNew := p.slot(p.key(v), t.Now)
	slot.now, slot.final = at, false
	defer func() {
		switch {
		case !p.attempts.undidLast():
			p.settle(t, id, slot)
		case isNew:
			p.forget(id)
		default:
			slot.moved, slot.deleted = false, false
		}
	}()
	err := p.attempts.run(&slot.State, p.guard.holdBack(emit), func(emit func(U)) error { return p.onValue(ctx, slot, v, emit) })
	p.retrying = err != nil && !t.GivesUp(err)
	return err
}

func (p *timedProcess[K, T, S, U]) advance(t *engine.Train, emit func(U)) error {
	p.clock.advance(t)
	if _, err := p.fireDue(t, emit); err != nil {
		return err
	}
	due, holding := p.timers.Next()
	p.clock.passOn(t, due, holding, 0)
	p.passed = max(p.passed, p.clock.firedUpTo(due, holding))
	t.WakeAt = min(t.WakeAt, p.expire(t.Now, nil))
	return nil
}

// fireDue fires the timers that the watermark has reached, or at the end all. It returns
// only an error that is to be retried, and counts the others itself, since it
// may be running ahead of a message that is not to blame.
func (p *timedProcess[K, T, S, U]) fireDue(t *engine.Train, emit func(U)) (fired int, err error) {
	isDue := func(due int64) bool { return p.clock.releases(t, due, fired) }
	if t.Current != nil { // they go ahead of that message, however many they are
		isDue = func(due int64) bool { return due <= p.clock.watermark && t.GoesOn() }
	}
	for due, ok := p.timers.Next(); ok && isDue(due); due, ok = p.timers.Next() {
		fired++
		if err := p.fire(t, p.timers.First(), due > p.clock.watermark || due == message.AfterTime, emit); err != nil {
			if !t.GivesUp(err) || t.Job.Err() != nil {
				return fired, err
			}
			t.Lose(nil, err)
		}
		t.Succeeded()
	}
	return fired, nil
}

func (p *timedProcess[K, T, S, U]) fire(t *engine.Train, id state.ID, final bool, emit func(U)) (err error) {
	ctx, current := t.Job, t.Current
	due, _ := p.dueAt(id)
	if t.Stage.Timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, t.Stage.Timeout)
		defer stop()
	}
	p.header = p.clock.header(t, due, max(due, p.passed))
	if current != nil && p.clock.event {
		p.header.Born = current.Born
	}
	t.Current = &p.header
	entry := p.At(id)
	slot := entry.Value
	slot.Key, slot.now, slot.final = entry.Key, due, final
	emitFor(t, entry.Key)
	defer endEmitFor(t)
	err = engine.ErrGoexit // unless the function returns, or panics
	defer func() {
		t.Current = current
		if p.attempts.undidLast() {
			slot.moved, slot.deleted = false, false
		}
		if err != nil && !t.GivesUp(err) {
			return
		}
		p.timers.Cancel(id)
		if final { // it may not be set again, but the state stays for a durable flow's next run
			slot.WakeAt(time.Time{})
		}
		p.settle(t, id, slot)
		// A periodic timer that has fallen behind would hold the end up for all the periods that it owes.
		if next, set := p.timers.At(id); set && next <= p.clock.watermark && p.clock.ranOn(next) && t.Ending() {
			p.putOff(id, next)
		}
	}()
	defer message.Recover(&err)
	defer p.guard.release(emit)
	return p.attempts.run(&slot.State, p.guard.holdBack(emit), func(emit func(U)) error { return p.onTimer(ctx, slot, emit) })
}

// instant returns a time that a user gave, as the stage counts it.
func (c *stageClock) instant(t *engine.Train, at time.Time) int64 {
	if !c.event {
		return c.wall(t, t.Clock.At(at)) // by the monotonic clock, if it came from time.Now
	}
	instant, _ := window.Instant(at)
	return instant
}
