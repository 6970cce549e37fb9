package flow

import (
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// stageClock tells one replica the time, in Unix nanoseconds, whichever kind it goes by.
type stageClock struct {
	// Both are nil in a ProcessTimed, and the second in a replica that is only to be looked at.
	stage          *graph.Stage
	running        *engine.Stage
	rules          timeRules
	event, durable bool
	// watermark is how far time has come. It never goes back.
	watermark int64
	// zero is the time at which the node's clock read 0, while time follows that
	// clock: always for arrival time, and with AdvanceWhenIdle for event time while the input is idle.
	zero      int64
	following bool
	idleFrom  int64 // the input's watermark when zero was set
	input     int64 // the input's latest, in this run

	// owesNothing says that no output will come of what the replica holds, unless more input does.
	owesNothing bool
	// ended says that the input has, and dueAtEnd how far time had come but for that.
	ended    bool
	dueAtEnd int64
	// flushed says that the end of input, in this run or an earlier one, has released something before its time.
	flushed bool
}

func newStageClock(in origin) *stageClock {
	return &stageClock{rules: in.timeRules, event: in.timing&eventTime != 0, durable: in.durable(), watermark: message.BeforeTime, input: message.BeforeTime}
}

// keep adds the clock to what a replica keeps.
func (c *stageClock) keep(kept *state.Kept) *state.Kept {
	kept.Watermark, kept.Flushed = &c.watermark, &c.flushed
	if c.event {
		kept.Kind += " in event time"
	} else {
		kept.Kind += " in arrival time"
	}
	load := kept.Loaded
	kept.Loaded = func(now time.Duration) {
		c.distrustRestoredTime()
		load(now)
	}
	return kept
}

// clockSlack is how far arrival time may be ahead of the clock after a restore. Nodes' clocks differ by a little,
// and it is better to wait for so long than to open a window again that has been closed.
const clockSlack = 2 * time.Second

// distrustRestoredTime brings back a watermark that a wrong clock, or a wrong value, has taken into the future.
func (c *stageClock) distrustRestoredTime() {
	if c.event {
		c.watermark = min(c.watermark, c.rules.horizon.bound())
	} else if now := time.Now(); c.watermark > now.Add(clockSlack).UnixNano() {
		c.watermark = now.UnixNano()
	}
}

// releases reports whether a train that has released so many things is to release one that
// falls due at due. A million windows that close at once must not hold up a checkpoint.
func (c *stageClock) releases(t *engine.Train, due int64, released int) bool {
	const aheadOfBarrier = 256
	if !c.isDue(t, due) || released >= aheadOfBarrier && t.HoldsUpBarrier() || !t.GoesOn() {
		return false
	}
	c.flushed = c.flushed || c.ended && due > c.dueAtEnd
	return true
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
	p := t.Progress
	endsNow := p.Phase == message.Ended && !c.ended
	c.ended = c.ended || endsNow
	if !c.event {
		c.watermark = max(c.watermark, c.wall(t, t.QueuedBy))
		c.dueAtEnd = c.watermark
		return
	}
	if endsNow && p.CutShort {
		c.dueAtEnd = max(c.watermark, p.Watermark)
	} else if endsNow { // an input that has ended gives its latest time, without taking its lateness off
		c.dueAtEnd = max(c.watermark, window.Shift(p.Watermark, -c.rules.lateness))
	}
	c.watermark, c.input = max(c.watermark, p.Watermark), p.Watermark
	switch {
	case !c.rules.advancesWhenIdle || !p.Idle || p.Phase != message.Open || c.watermark == message.BeforeTime:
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
	if holding && t.Progress.Idle && (c.following || !c.owesNothing) {
		// More output is to come, so the stages below wait for this one, and must be told the time if it runs on.
		t.Progress.Idle, t.Progress.Born = false, t.Now
		if c.following {
			t.WakeAt = min(t.WakeAt, t.Now+idleRecheck)
		}
	}
	if c.ended && c.durable && !holding && !c.flushed {
		c.watermark = c.dueAtEnd // the end has changed nothing, so a later run can go on as if there had been none
	}
}

func unixTime(at int64) time.Time { return time.Unix(0, at).UTC() }
