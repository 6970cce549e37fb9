package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state/window"
)

// IdleAfter leaves an input out of the watermark once it has been silent for d, so that it does not hold back windows,
// joins and timers. Give it to [EventTime], or to the source above that. An input that is held up by a full queue, or
// cut off, is not idle, and neither is a partition of a [Log] unless it is caught up.
//
// It moves no time by itself; [AdvanceWhenIdle] does. When one input wakes after all were idle, the others count again
// for another d. Values that an idle input sends afterwards are late if the other inputs have taken time past them.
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
