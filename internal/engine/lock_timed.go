//go:build locktime

package engine

import (
	"sync/atomic"
	"time"
)

// holdTimer times one in every few holds of the lock, so that timing slows little.
type holdTimer struct {
	holds uint
	began time.Duration
}

const timedEvery = 7

var (
	epoch       = time.Now()
	held, holds atomic.Int64
)

func (h *holdTimer) start() {
	if h.holds++; h.holds%timedEvery == 0 {
		h.began = time.Since(epoch)
	}
}

func (h *holdTimer) stop() {
	if h.holds%timedEvery == 0 {
		held.Add(timedEvery * int64(time.Since(epoch)-h.began))
		holds.Add(timedEvery)
	}
}

// LockTime estimates how long the locks of all engines have been held, with a
// reading of the clock in each hold, and how often.
func LockTime() (total time.Duration, times int64) { return time.Duration(held.Load()), holds.Load() }
