package flow

import (
	"cmp"
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state/window"
)

const defaultMaxAhead = time.Hour

// clocksAreSetFrom is the earliest time at which the default applies. A clock that reads less is virtual, or has not been set.
var clocksAreSetFrom = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// MaxAhead sets how far ahead of the clock [EventTime] believes a value's time. A value that is further ahead is
// processed, and shown as trouble, but it moves no watermark and expires nothing. So one wrong date cannot make
// all later values late. The default is one hour, while the clock reads 2020 or later.
func MaxAhead(d time.Duration) Option {
	return Option{
		name: fmt.Sprintf("MaxAhead(%v)", d), needs: stamping, meantFor: "EventTime",
		apply: func(s *graph.Settings) { s.MaxAhead = d },
	}.require(d > 0, "it must be above 0")
}

// horizon tells the event times that are too far ahead of the clock to be believed. Each replica needs its own copy.
type horizon struct {
	maxAhead time.Duration // 0 for the default
	believed int64         // no time up to this is ahead, which spares most values a reading of the clock
}

// bound returns the latest event time that is believed at present.
func (h *horizon) bound() int64 {
	now := time.Now()
	if h.maxAhead == 0 && now.Before(clocksAreSetFrom) {
		return message.AfterTime
	}
	return window.Shift(now.UnixNano(), cmp.Or(h.maxAhead, defaultMaxAhead))
}

// isAhead reports whether an event time is past the bound.
func (h *horizon) isAhead(at int64) bool {
	if at <= h.believed {
		return false
	}
	bound := h.bound()
	if bound != message.AfterTime { // a clock that has not been set may yet be
		h.believed = bound
	}
	return at > bound
}

// widened returns a horizon that believes all that either does.
func (h horizon) widened(other horizon) horizon {
	if cmp.Or(other.maxAhead, defaultMaxAhead) > cmp.Or(h.maxAhead, defaultMaxAhead) {
		return other
	}
	return h
}
