package telemetry

import (
	"sync"
	"time"
)

const (
	// reportAfter gathers hops, since waking a goroutine for each would cost a
	// worker more than making the span itself.
	reportAfter = 2 * time.Millisecond
	// maxUnreported bounds the hops that wait for a slow tracer.
	maxUnreported = 1 << 14
)

// reporter makes the spans of the hops that have ended, off the workers. That
// keeps the tracer's time out of the delays that it measures, and its calls out
// from under the engine's lock.
type reporter struct {
	reporting sync.Mutex // taken before mu
	mu        sync.Mutex
	pending   []*hop
	timer     *time.Timer
}

// add takes a hop, unless too many wait. It never blocks.
func (r *reporter) add(h *hop) (taken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pending) == maxUnreported {
		return false
	}
	if len(r.pending) == 0 {
		r.timer = time.AfterFunc(reportAfter, r.flush)
	}
	r.pending = append(r.pending, h)
	return true
}

// flush returns when all that was added before has been reported.
func (r *reporter) flush() {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.mu.Lock()
	batch := r.pending
	if r.pending = nil; len(batch) > 0 {
		r.timer.Stop()
	}
	r.mu.Unlock()
	for _, h := range batch {
		h.report()
	}
}
