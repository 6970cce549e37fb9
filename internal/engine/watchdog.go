package engine

import (
	"runtime/metrics"
	"time"

	"github.com/actord/actord/internal/engine/watch"
)

const (
	// holdLimit is how long a handler may hold a worker before a spare takes its place.
	holdLimit = 2 * time.Millisecond
	// watchdogGap is the least time between two rounds of the watchdog.
	watchdogGap = 500 * time.Microsecond
)

// watchdog finds trains that have run for longer than holdLimit. It passes on
// what they have emitted, and on the CPU server frees their slots. Its timer
// runs only while trains do.
type watchdog struct {
	engine  *Engine
	trains  []*Train // running, and not yet dealt with
	running int      // trains in their handlers, dealt with or not
	waiting int      // those of them that are taken to be blocked, or are on named servers
	timer   *time.Timer
	set     signal        // due is not 0
	due     time.Duration // 0 while the timer is not set
	samples []metrics.Sample
}

func (w *watchdog) watch(t *Train) {
	t.watchIndex = len(w.trains)
	w.trains = append(w.trains, t)
	if w.due == 0 {
		w.arm(holdLimit)
	}
}

func (w *watchdog) unwatch(t *Train) {
	if t.watchIndex < 0 {
		return
	}
	if last := pop(&w.trains); last != t {
		w.trains[t.watchIndex], last.watchIndex = last, t.watchIndex
	}
	t.watchIndex = -1
}

// replace watches a train in place of the one that it was fused with.
func (w *watchdog) replace(old, t *Train) {
	w.trains[old.watchIndex], t.watchIndex, old.watchIndex = t, old.watchIndex, -1
}

func (w *watchdog) setWaits(t *Train, waits bool) {
	switch {
	case waits && !t.waits:
		w.waiting++
	case !waits && t.waits:
		w.waiting--
	}
	t.waits = waits
}

func (w *watchdog) arm(after time.Duration) {
	w.due = w.engine.now + after
	w.set.Swap(true)
	if w.timer == nil {
		w.timer = time.AfterFunc(after, w.round)
	} else {
		w.timer.Reset(after)
	}
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// round is called by the timer, without the lock.
func (w *watchdog) round() {
	e := w.engine
	e.lock()
	defer e.mu.Unlock()
	var verdict *watch.Verdict
	next := holdLimit
	for i := len(w.trains) - 1; i >= 0; i-- {
		if e.now-w.trains[i].since >= holdLimit {
			w.trains[i].uncouple()
		}
		t := w.trains[i]
		held := e.now - t.since
		if held < holdLimit {
			next = min(next, holdLimit-held)
			continue
		}
		warned := t.Attention.Swap(true)
		t.stamp(e.now)
		if t.pool.forward(t); warned {
			t.shedRest()
		}
		if t.pool.server.takesSpares() {
			if verdict == nil {
				verdict = w.judge()
			}
			t.pool.blocks = verdict.Blocks(t.waits)
			w.setWaits(t, t.pool.blocks)
			if held < verdict.Patience {
				continue
			}
			t.detach()
		}
		// An emit that overlapped the warning is seen only by the next round.
		if warned {
			w.unwatch(t)
		}
	}
	w.due = 0
	w.set.Swap(false)
	if e.tick(); len(w.trains) > 0 && !e.stopped {
		w.arm(max(next, watchdogGap))
	}
}

// judge looks at what the cores are doing.
func (w *watchdog) judge() *watch.Verdict {
	e := w.engine
	if e.now == w.due {
		// Only a virtual clock is ever exactly on time, and that moves only when all are blocked.
		return &watch.Verdict{SomeBlocked: true}
	}
	if w.samples == nil {
		w.samples = []metrics.Sample{
			{Name: "/sched/goroutines/running:goroutines"},
			{Name: "/sched/goroutines/runnable:goroutines"},
		}
	}
	metrics.Read(w.samples)
	busy := int(w.samples[0].Value.Uint64()+w.samples[1].Value.Uint64()) - 1 // less this goroutine
	return new(watch.Cores{Count: e.cores, Busy: busy, Calls: w.running, Blocked: w.waiting, Breathing: e.breathing}.Judge())
}
