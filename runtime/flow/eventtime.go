package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/partition"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// EventTime adds a stage that gives each value the time that at reads from it.
// The windows, joins and timers below go by that time, instead of by arrival.
//
// Its watermark is the latest time that it has seen, less lateness. Windows
// close as the watermark passes them, so values may be out of order by up to
// lateness and lose nothing. Give each input an EventTime of its own, before
// any [Merge]: the slowest then sets the pace. The partitions of a [Log] each have a
// watermark of their own in the same way, if only stages that handle each value by
// itself stand between it and this one.
//
// A time that is far ahead of the clock moves no watermark; see [MaxAhead].
// A time outside the years 1678 to 2261, such as the zero time, is a failure.
// The stage is named after the one above it, as in "readings.time".
func EventTime[T any](in Stream[T], at func(T) time.Time, lateness time.Duration, opts ...Option) Stream[T] {
	spec := stageSpec{timeStageName(in), graph.Operator, anyOperator | idling | stamping, opts, at == nil}
	partitioned := in.partitioned && in.timing == arrivalTime
	var stage *graph.Stage
	var logs []string
	out := addCode(in, keying[T]{}, spec, func(running *engine.Stage) func() engine.Handler[T, T] {
		return func() engine.Handler[T, T] {
			w := &watermarker{
				running: running, lateness: lateness, latest: message.BeforeTime,
				horizon: horizon{maxAhead: stage.MaxAhead}, silence: silence{limit: stage.IdleAfter},
			}
			kept := &state.Kept{Kind: "an EventTime", Watermark: &w.latest, Dispensable: true}
			kept.Loaded = func(time.Duration) { w.latest = min(w.latest, w.horizon.bound()) }
			handler := engine.Stamping(func(h *message.Header, v T) error { return w.stamp(h, at(v)) })
			if partitioned && running != nil {
				site := siteOf(running)
				w.partitions = partitionsOf(running).NewClock(partition.ClockConfig{
					Sources: logs, Keepers: timeKeepersBelow(stage), IdleAfter: stage.IdleAfter,
					Durable: in.durable(), KeepOpen: site.KeepOpen, Reads: site.Reads, Bound: w.horizon.bound,
				})
				handler = engine.Stamping(func(h *message.Header, v T) error { return w.stampInPartition(h, at(v)) })
				if in.durable() {
					kept.Books = []state.AnyBook{&w.partitions.Book}
				}
			}
			handler.State, handler.Advance = kept, func(t *engine.Train, _ func(T)) error {
				w.advance(t)
				return nil
			}
			return handler
		}
	})
	if out.flow == nil {
		return out
	}
	if lateness < 0 {
		out.problem("has a lateness of %v; it may not be negative", lateness)
	}
	if stage = out.stage(); partitioned {
		logs = out.keepBesideLogs()
	}
	for above := range stage.AndAbove {
		above.InOrder = true
	}
	stage.IdleAfter, stage.AdvanceWhenIdle = out.idleAfter, stage.AdvanceWhenIdle || in.advancesWhenIdle
	if stage.AdvanceWhenIdle && stage.IdleAfter == 0 {
		out.problem("has AdvanceWhenIdle, but is never idle; give it or its source flow.IdleAfter")
	}
	out.timeRules = timeRules{horizon{maxAhead: stage.MaxAhead}, lateness, stage.IdleAfter, stage.AdvanceWhenIdle}
	stage.WakesAtStart = stage.IdleAfter > 0 || in.durable() // to pass on the time that is restored
	out.timing, out.inSequence, out.partitioned = eventTime, !in.labelled, partitioned
	return out
}

func timeStageName[T any](in Stream[T]) string {
	if len(in.feeds) == 0 {
		return "time"
	}
	base := in.feeds[0].From.Name + ".time"
	name := base
	for n := 2; in.flow.graph.Has(name); n++ {
		name = fmt.Sprint(base, n)
	}
	return name
}

// watermarker is the state of an EventTime stage.
type watermarker struct {
	running    *engine.Stage
	lateness   time.Duration
	latest     int64
	born       time.Duration // of the value that had the latest time
	horizon    horizon
	silence    silence
	partitions *partition.Clock // nil unless it reads logs

	// The values that were too far ahead of the clock: how many, how many have been shown as trouble, and the last one's time.
	ahead, shownAhead int64
	lastAhead         int64
}

func (w *watermarker) watermark() int64 { return window.Shift(w.latest, -w.lateness) }

// believes counts a time that is too far ahead of the clock to move the watermark.
func (w *watermarker) believes(at int64) bool {
	if !w.horizon.isAhead(at) {
		return true
	}
	w.ahead++
	w.lastAhead = at
	return false
}

func (w *watermarker) stamp(h *message.Header, at time.Time) error {
	instant, ok := window.Instant(at)
	if !ok {
		return errTimeOutOfRange(at)
	}
	if instant > w.latest && w.believes(instant) {
		w.latest, w.born = instant, h.Born
	}
	h.Time, h.Mark = instant, w.watermark()
	return nil
}

// stampInPartition has a value be late by its own partition, so that how they interleave does not matter.
func (w *watermarker) stampInPartition(h *message.Header, at time.Time) error {
	instant, ok := window.Instant(at)
	if !ok {
		return errTimeOutOfRange(at)
	}
	believed := instant
	if !w.believes(instant) {
		believed = message.BeforeTime
	}
	own := window.Shift(w.partitions.Observe(h.Time, believed), -w.lateness)
	w.followPartitions(h.Born)
	h.Time, h.Mark = instant, w.watermark()
	if instant < own {
		h.Mark = max(h.Mark, own)
	}
	return nil
}

func (w *watermarker) followPartitions(born time.Duration) {
	if w.partitions.Latest > w.latest {
		w.latest, w.born = w.partitions.Latest, born
	}
}

func errTimeOutOfRange(at time.Time) error {
	return fmt.Errorf("a value's event time, %v, is not in the years 1678 to 2261", at)
}

func (w *watermarker) advance(t *engine.Train) {
	w.showAhead()
	p := &t.Progress
	if w.partitions != nil {
		if again := w.partitions.Advance(p.Watermark); again > 0 {
			t.WakeAt = min(t.WakeAt, after(t.Clock.Now(), again))
		}
		w.followPartitions(p.Born)
	}
	if p.CutShort {
		p.Watermark, p.Idle = w.watermark(), false
		return
	}
	if p.Phase == message.Ended {
		// Not the end of time: an input that is idle beside this one may yet speak.
		p.Watermark, p.Idle = w.latest, false
		return
	}
	p.Watermark, p.Born, p.Idle = w.watermark(), w.born, w.isIdle(t)
	if p.Idle {
		p.Born = t.Now
	}
	if p.Idle && t.Stage.AdvanceWhenIdle && p.Phase == message.Open && w.latest != message.BeforeTime {
		p.Watermark = window.Shift(p.Watermark, w.silence.limit) // time has run on since the silence began
	}
	// A node that has no partition to read must not hold back those that have.
	p.Idle = p.Idle || t.Stage.Dealt && t.Stage.Shards > 1 && !w.partitions.HasActive()
}

func (w *watermarker) isIdle(t *engine.Train) bool {
	isOpen := t.Progress.Phase == message.Open
	switch {
	case w.partitions == nil:
	case w.partitions.HasActive():
		w.silence.started = false
		return false
	case w.partitions.HasIdle():
		return true
	}
	return isOpen && w.silence.idle(t)
}

func (w *watermarker) showAhead() {
	if w.ahead == w.shownAhead {
		return
	}
	w.shownAhead = w.ahead
	w.running.Job().Troubles.Note(fmt.Sprintf("stage %q has had values from the future", w.running.Name),
		fmt.Errorf("%d so far, the last dated %s; they are processed, but move no watermark. If such times are right, give flow.EventTime a longer flow.MaxAhead",
			w.ahead, unixTime(w.lastAhead).Format(time.RFC3339)))
}
