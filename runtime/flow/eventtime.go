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
// A time outside the years 1678 to 2261, such as the zero time, is a failure.
// The stage is named after the one above it, as in "readings.time".
func EventTime[T any](in Stream[T], at func(T) time.Time, lateness time.Duration, opts ...Option) Stream[T] {
	spec := stageSpec{timeStageName(in), graph.Operator, anyOperator | idling | stamping, opts, at == nil}
	partitioned := in.partitioned && in.timing == arrivalTime
	var stage *graph.Stage
	var logs []string
	out := addCode(in, keying[T]{}, spec, func(running *engine.Stage) func() engine.Handler[T, T] {
		return func() engine.Handler[T, T] {
			w := &watermarker{lateness: lateness, latest: message.BeforeTime, silence: silence{limit: stage.IdleAfter}}
			kept := &state.Kept{Kind: "an EventTime", Watermark: &w.latest, Dispensable: true}
			handler := engine.Stamping(func(h *message.Header, v T) error { return w.stamp(h, at(v)) })
			if partitioned && running != nil {
				w.partitions = partitionsOf(running).NewClock(logs, timeKeepersBelow(stage), stage.IdleAfter, in.durable(), siteOf(running).Reads)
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
	stage.IdleAfter = out.idleAfter
	out.horizon = horizon{maxAhead: stage.MaxAhead}
	stage.WakesAtStart = stage.IdleAfter > 0 || in.durable() // to pass on the time that is restored
	out.timing, out.inSequence, out.partitioned = eventTime, !in.labelled, partitioned
	return out
}

// IdleAfter keeps an input that has been silent for d from holding back windows,
// joins and timers. Give it to [EventTime], or to the source above that. While
// all of a stage's inputs are idle, its event time runs on with the clock, so
// values that come afterwards may be late. An input that is held up by a full
// queue, or cut off, is not idle.
func IdleAfter(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("IdleAfter(%v)", d), needs: idling, meantFor: "EventTime and sources",
		apply: func(s *graph.Settings) { s.IdleAfter = d },
	}.require(d > 0, "it must be above 0")
}

// AdvanceWhenIdle goes beside [IdleAfter]. While every input of a stage is idle, its event time then follows the clock,
// so the last windows close too. A producer that has stalled looks the same, and the values that it sends afterwards are late.
func AdvanceWhenIdle() Option {
	return Option{
		name: "AdvanceWhenIdle()", needs: idling, meantFor: "EventTime and sources",
		apply: func(s *graph.Settings) { s.AdvanceWhenIdle = true },
	}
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
	lateness   time.Duration
	latest     int64
	born       time.Duration // of the value that had the latest time
	silence    silence
	partitions *partition.Clock // nil unless it reads logs
}

func (w *watermarker) watermark() int64 { return window.Shift(w.latest, -w.lateness) }

func (w *watermarker) stamp(h *message.Header, at time.Time) error {
	instant, ok := window.Instant(at)
	if !ok {
		return errTimeOutOfRange(at)
	}
	if instant > w.latest {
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
	own := window.Shift(w.partitions.Observe(h.Time, instant), -w.lateness)
	w.followPartitions(h.Born)
	if h.Time, h.Mark = instant, w.watermark(); instant < own {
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
	p := &t.Progress
	if w.partitions != nil {
		w.partitions.Advance(p.Watermark)
		w.followPartitions(p.Born)
	}
	if p.Phase == message.Ended {
		// Not the end of time: an input that is idle beside this one may yet speak.
		p.Watermark, p.Idle = w.latest, false
		return
	}
	p.Watermark, p.Born = w.watermark(), w.born
	if p.Idle = p.Phase == message.Open && w.silence.idle(t); p.Idle {
		p.Born = t.Now
		if w.latest != message.BeforeTime {
			p.Watermark = window.Shift(p.Watermark, w.silence.limit)
		}
	}
	// A node that has no partition to read must not hold back those that have.
	p.Idle = p.Idle || t.Stage.Dealt && t.Stage.Shards > 1 && p.Phase == message.Open && !w.partitions.HasActive()
}

// idleRecheck is the least time between two looks at an input that is idle.
const idleRecheck = time.Second

// silence decides when an input is idle. It looks twice in each limit, since one
// look could fall between a blocked input's getting room and its using it.
type silence struct {
	limit   time.Duration // 0: never idle
	started bool
	lookAt  time.Duration
	looks   int // still to find the input free before it is idle
}

func (s *silence) idle(t *engine.Train) bool {
	if s.limit == 0 {
		return false
	}
	pause := s.limit - s.limit/2
	switch {
	case t.Input.Len() > 0 || !s.started:
		s.started, s.looks, s.lookAt = true, 2, after(t.Clock.Now(), pause)
	case t.Now < s.lookAt:
	case t.InputBusy():
		s.looks, s.lookAt = 3, after(t.Now, pause)
	case s.looks > 1:
		s.looks, s.lookAt = s.looks-1, after(t.Now, pause)
	default:
		s.looks, s.lookAt = 0, after(t.Now, max(s.limit, idleRecheck))
	}
	t.WakeAt = min(t.WakeAt, s.lookAt) // an early wake is cheaper than moving the timer for each train
	return s.looks == 0
}

// after returns the clock's reading d after now, or message.Never if there is none.
func after(now, d time.Duration) time.Duration { return time.Duration(window.Shift(int64(now), d)) }
