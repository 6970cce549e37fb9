package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// maxHeld is the most panes or values that one replica of a window or join holds.
const maxHeld = 1 << 24

var errTooMuchHeld = fmt.Errorf("it holds %d panes or values, which is the limit; "+
	"shorten its windows, raise Parallel, or give a silent input IdleAfter", maxHeld)

// timeKeeper is the logic of a replica that holds things until their time has come.
type timeKeeper[T, U any] interface {
	Value(t *engine.Train, v T, emit func(U)) error
	// Next returns the watermark at which the first thing held falls due.
	Next() (due int64, ok bool)
	// Release acts on that thing, and removes it even if it fails.
	Release(t *engine.Train, emit func(U)) error
	State() *state.Kept
}

// absorber is a timeKeeper with a short cut in event time; see engine.Handler.Absorb.
type absorber[T any] interface {
	Absorb(h *message.Header, v T) bool
}

// follower is a timeKeeper that has more to do at the end of each train.
type follower[U any] interface {
	Follow(t *engine.Train, emit func(U)) error
}

// addTimeKeeper adds a keyed stage that goes by event time or by arrival, as its
// input does. An output's time may be up to lag before the watermark that releases it.
func addTimeKeeper[T, U any](in Stream[T], keys keying[T], spec stageSpec, lag time.Duration,
	newKeeper func(*stageClock) timeKeeper[T, U]) Stream[U] {
	out := timeStage(in, addOperator(in, keys, spec, func(stage *graph.Stage) engine.Handler[T, U] {
		clock := newStageClock(in.origin)
		clock.stage = stage
		keeper := newKeeper(clock)
		follower, _ := keeper.(follower[U])
		handler := engine.Handler[T, U]{
			Value: keeper.Value,
			Advance: func(t *engine.Train, emit func(U)) error {
				clock.advance(t)
				due, holding := keeper.Next()
				for n := 0; holding && clock.releases(t, due, n); n++ {
					if err := keeper.Release(t, emit); err != nil {
						return err
					}
					due, holding = keeper.Next()
				}
				if clock.passOn(t, due, holding, lag); follower != nil {
					return follower.Follow(t, emit)
				}
				return nil
			},
			State: clock.keep(keeper.State()),
		}
		if a, ok := keeper.(absorber[T]); ok && clock.event {
			handler.Absorb(a.Absorb)
		}
		return handler
	}))
	if out.flow != nil {
		out.late = []any{engine.Feed[T]{Edge: graph.Edge{From: out.stage(), Port: graph.LatePort}}}
	}
	return out
}

// timeStage finishes adding a stage that goes by the time of in, and returns out.
func timeStage[T, U any](in Stream[T], out Stream[U]) Stream[U] {
	if out.flow == nil {
		return out
	}
	out.stage().ByArrival = in.timing&eventTime == 0
	out.stage().KeepsTime = true
	out.stage().WakesAtStart = true // state that is restored needs its timer
	if in.timing == eventTime|arrivalTime {
		out.problem("reads one input in event time and another in arrival time; put flow.EventTime on all of them, or on none")
		out.timing = eventTime // said once is enough
	}
	return out
}

// stageClock tells one replica the time, in Unix nanoseconds, whichever kind it goes by.
type stageClock struct {
	stage          *graph.Stage // nil in a ProcessTimed
	event, durable bool
	// watermark is how far time has come. It never goes back.
	watermark int64
	// zero is the time at which the node's clock read 0, while time follows that
	// clock: always for arrival time, and for event time while the input is idle.
	zero      int64
	following bool
	idleFrom  int64 // the input's watermark when zero was set
	input     int64 // the input's latest
}

func newStageClock(in origin) *stageClock {
	return &stageClock{event: in.timing&eventTime != 0, durable: in.durable(), watermark: message.BeforeTime, input: message.BeforeTime}
}

// keep adds the clock to what a replica keeps.
func (c *stageClock) keep(kept *state.Kept) *state.Kept {
	if kept.Watermark = &c.watermark; c.event {
		kept.Kind += " in event time"
	} else {
		kept.Kind += " in arrival time"
	}
	return kept
}

// releases reports whether a train that has released so many things is to release one that
// falls due at due. A million windows that close at once must not hold up a checkpoint.
func (c *stageClock) releases(t *engine.Train, due int64, released int) bool {
	const aheadOfBarrier = 256
	return c.isDue(t, due) && (released < aheadOfBarrier || !t.HoldsUpBarrier()) && t.GoesOn()
}

func (c *stageClock) isDue(t *engine.Train, due int64) bool {
	return due <= c.watermark || t.Progress.Phase == message.Ended
}

// firedUpTo returns the time up to which all has been released. If anything is held, the first falls due at due.
func (c *stageClock) firedUpTo(due int64, holding bool) int64 {
	if holding {
		return min(c.watermark, window.Shift(due, -1))
	}
	return c.watermark
}

// read returns the time of the current message, and the watermark that decides
// whether it is late. That is its own input's, as it was when the message got its
// time, and so does not depend on scheduling, unless the input has been idle.
func (c *stageClock) read(t *engine.Train) (at, watermark int64) {
	if c.event {
		return t.Current.Time, max(t.Current.Mark, c.watermark)
	}
	return max(c.wall(t, t.Current.Queued), c.watermark), c.watermark
}

// wall returns the arrival time of a reading of the node's clock.
func (c *stageClock) wall(t *engine.Train, reading time.Duration) int64 {
	if !c.following {
		c.zero, c.following = t.Clock.Time(0).UnixNano(), true
	}
	return window.Shift(c.zero, reading)
}

// advance moves the watermark to where a train's end brings it.
func (c *stageClock) advance(t *engine.Train) {
	if !c.event {
		c.watermark = max(c.watermark, c.wall(t, t.QueuedBy))
		return
	}
	p := t.Progress
	c.watermark, c.input = max(c.watermark, p.Watermark), p.Watermark
	switch {
	case !p.Idle || p.Phase != message.Open || c.watermark == message.BeforeTime:
		c.following = false
	case !c.following || t.Input.Len() > 0 || p.Watermark != c.idleFrom:
		from := p.Watermark
		if from == message.BeforeTime { // the input is new, and the state has been restored
			from = c.watermark
		}
		c.zero, c.following, c.idleFrom = window.Shift(from, -t.Now), true, p.Watermark
	default:
		c.watermark = max(c.watermark, window.Shift(c.zero, t.Now))
	}
}

// ranOn reports whether it is the clock, and not the input, that has brought time to at.
func (c *stageClock) ranOn(at int64) bool { return !c.event || at > c.input }

// reading returns what the node's clock reads at a time, while time follows it.
func (c *stageClock) reading(at int64) time.Duration {
	return time.Duration(window.Shift(at, -time.Duration(max(c.zero, message.BeforeTime+1))))
}

// header returns the header of an output that has the time at, and fell due at
// due. It is as old as what released it: a timer, or what moved the watermark.
func (c *stageClock) header(t *engine.Train, due, at int64) message.Header {
	born := t.Progress.Born
	if byTimer := c.following && due <= c.watermark && (!c.event || due > c.idleFrom); byTimer {
		born = min(max(c.reading(due), 0), t.Now)
	}
	return message.Header{Born: born, Arrived: t.Now, Time: at, Mark: message.BeforeTime}
}

// passOn sets the train's progress and timer. If anything is held, the first falls due at due.
func (c *stageClock) passOn(t *engine.Train, due int64, holding bool, lag time.Duration) {
	t.WakeAt = message.Never
	if holding && c.following {
		t.WakeAt = c.reading(due)
	}
	if holding && c.isDue(t, due) { // the rest has been left for the next train
		t.WakeAt, t.Progress.Phase, t.Progress.Idle = t.Now, message.Open, false
	}
	if !c.event {
		return
	}
	t.Progress.Watermark = window.Shift(c.firedUpTo(due, holding), -lag)
	if holding && t.Progress.Idle {
		// More output is to come, so the stages below wait for this one, and must be told the time.
		t.Progress.Idle, t.Progress.Born = false, t.Now
		t.WakeAt = min(t.WakeAt, t.Now+idleRecheck)
	}
}

func unixTime(at int64) time.Time { return time.Unix(0, at).UTC() }
