package actors

import (
	"runtime/metrics"
	"time"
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
	trains  []*train // running, and not yet dealt with
	running int      // trains in their handlers, dealt with or not
	waiting int      // those of them that are taken to be blocked, or are on named servers
	timer   *time.Timer
	due     time.Duration // 0 while the timer is not set
	samples []metrics.Sample
}

func (w *watchdog) watch(t *train) {
	t.watchIndex = len(w.trains)
	w.trains = append(w.trains, t)
	if w.due == 0 {
		w.set(holdLimit)
	}
}

func (w *watchdog) unwatch(t *train) {
	if t.watchIndex < 0 {
		return
	}
	if last := pop(&w.trains); last != t {
		w.trains[t.watchIndex], last.watchIndex = last, t.watchIndex
	}
	t.watchIndex = -1
}

func (w *watchdog) setWaits(t *train, waits bool) {
	switch {
	case waits && !t.waits:
		w.waiting++
	case !waits && t.waits:
		w.waiting--
	}
	t.waits = waits
}

func (w *watchdog) set(after time.Duration) {
	w.due = w.engine.now + after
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
	var load *coreLoad
	next := holdLimit
	for i := len(w.trains) - 1; i >= 0; i-- {
		t := w.trains[i]
		held := e.now - t.since
		if held < holdLimit {
			next = min(next, holdLimit-held)
			continue
		}
		warned := t.Attention.Swap(true)
		t.Stamp(e.now)
		t.queue.forward(t)
		if t.queue.server.takesSpares() {
			if load == nil {
				load = w.load()
			}
			t.queue.blocks = load.someBlocked || (t.waits && load.stillBlocked)
			w.setWaits(t, t.queue.blocks)
			if held < load.patience {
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
	if len(w.trains) > 0 && !e.stopped {
		w.set(max(next, watchdogGap))
	}
}

// coreLoad says whether a spare worker would help.
type coreLoad struct {
	someBlocked  bool          // a handler is waiting, besides those known to
	stillBlocked bool          // those known to wait do not seem to be computing
	patience     time.Duration // how long a handler may hold its worker
}

// load tells handlers that block from handlers that compute. While a core is
// idle, a spare is free. While none is, each spare is one more goroutine that
// Go runs in turn, blind to cost, so we wait about as long as it would.
func (w *watchdog) load() *coreLoad {
	if w.engine.now == w.due {
		// Only a virtual clock is ever exactly on time, and that moves only when all are blocked.
		return &coreLoad{someBlocked: true}
	}
	if w.samples == nil {
		w.samples = []metrics.Sample{
			{Name: "/sched/goroutines/running:goroutines"},
			{Name: "/sched/goroutines/runnable:goroutines"},
		}
	}
	metrics.Read(w.samples)
	busy := int(w.samples[0].Value.Uint64()+w.samples[1].Value.Uint64()) - 1 // less this goroutine
	unexplained := busy - (w.running - w.waiting)
	load := &coreLoad{someBlocked: unexplained < 0, stillBlocked: busy < w.running && unexplained < w.engine.cores}
	if excess := busy + w.engine.breathing - w.engine.cores; excess >= 0 && !load.someBlocked {
		load.patience = time.Duration(1+excess) * maxBreathInterval
	}
	return load
}
