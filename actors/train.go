package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

type trainState uint8

const (
	unused       trainState = iota
	running                 // in its handler, with a slot or, if a spare has taken that, without
	awaitingRoom            // its goroutine is parked in emit
	awaitingCall            // its goroutine is in Await
	resumable               // its goroutine is parked until the train is picked
	finished                // its output is still to be sent
)

// train is the engine's side of a graph.Train, and the message that an operator receives.
type train struct {
	graph.Train
	queue    *queue
	operator *operator
	outbox   outbox
	head     policies.Message

	state      trainState
	slot       *slot
	picked     bool          // the picker has yet to be charged
	paused     bool          // it has a goroutine of its own, waiting on resumed
	backingOff bool          // it is in Await, and so in no user's function
	waits      bool          // its handler is taken to be blocked, not computing
	since      time.Duration // when it last started running
	yieldAt    atomic.Int64  // since, for Yield to read without the lock
	watchIndex int
	abandoned  bool

	wait, service time.Duration
	deliveries    []graph.Deliveries

	// inherited is the progress of younger trains that have overtaken this one.
	inherited graph.Progress
	overtaken bool

	// pausing lets one goroutine at a time pause the train, since a handler may
	// call Yield from several.
	pausing sync.Mutex
	resumed chan struct{}
}

func newTrain(q *queue) *train {
	t := &train{queue: q, watchIndex: -1, resumed: make(chan struct{}, 1)}
	t.Stage, t.Clock, t.Courier = q.Stage, q.engine.clock, t
	t.Attach(q.job.ctx, t)
	q.replica.Bind(&t.Train, t.outbox.open(q.stage, &t.Outbox, t))
	return t
}

// start has the train run, on the slot that picked it or on none.
func (t *train) start(slot *slot) {
	e := t.queue.engine
	t.state, t.slot, t.picked = running, slot, slot != nil
	t.since = e.now
	t.yieldAt.Store(int64(e.now))
	if !t.paused {
		t.Now = e.now
	}
	if attention := t.queue.job.cancelled; attention != t.Attention.Load() {
		t.Attention.Swap(attention)
	}
	e.watchdog.running++
	e.watchdog.watch(t)
	if t.queue.blocks || !t.queue.server.takesSpares() {
		e.watchdog.setWaits(t, true)
	}
	if t.queue.blocks {
		t.detach()
	}
}

// detach lets a running train go on without its slot.
func (t *train) detach() {
	if slot, s := t.slot, t.queue.server; slot != nil {
		t.slot = nil
		s.busy += s.engine.now - t.since
		s.release(slot)
		s.wake()
	}
}

// stop charges for the time since start, and frees and returns the train's slot,
// if it has one. Its goroutine is seeking from now on, so that the work that the
// train has made ready wakes no second worker.
func (t *train) stop() *slot {
	q, e := t.queue, t.queue.engine
	elapsed := e.now - t.since
	t.service += elapsed
	if t.picked {
		q.server.picker.Charge(&q.view, elapsed, e.now)
	}
	if elapsed < holdLimit {
		q.blocks = false
	}
	e.watchdog.running--
	e.watchdog.setWaits(t, false)
	e.watchdog.unwatch(t)
	slot := t.slot
	if slot != nil {
		t.slot = nil
		q.server.busy += elapsed
		q.server.release(slot)
	}
	q.server.seeking++
	return slot
}

// run delivers the train to its operator. It is called without the lock.
func (t *train) run() {
	if err := t.operator.mailbox.deliver(t); err != nil {
		t.queue.fail(err)
	}
}

// conclude does what can be done for a train that has run before the lock is
// taken, and returns the time. It leaves pausing held, for finish to release.
func (t *train) conclude() time.Duration {
	t.pausing.Lock()
	q := t.queue
	now := q.engine.clock.Now()
	if q.ledger != nil {
		t.deliveries = t.Deliveries(t.deliveries[:0], now)
		q.ledger.Record(t.deliveries)
	}
	if n := t.Position(); q.probe != nil && n > 0 {
		q.probe.Served(now, n, t.wait, t.service+now-t.since, t.deliveries)
	}
	return now
}

// finish accounts for a stopped train, frees its operator, and passes on its output.
func (t *train) finish() {
	q := t.queue
	handled := t.Position()
	if left := t.Input.Len() - handled; left > 0 {
		q.discard(t.Input, handled, left, graph.Cancelled)
	}
	t.Input.Clear()
	if handled > 0 {
		q.counts.Done += int64(handled)
		q.served.add(handled, t.wait, t.service)
		q.sizer.observe(handled, t.service)
	}
	q.operators = append(q.operators, t.operator)
	t.state, t.operator = finished, nil
	t.pausing.Unlock()
	if t.Progress.Phase != graph.Open {
		t.WakeAt = graph.Never
	}
	q.setAlarm(t.WakeAt)
	if q.forward(t); t.state != unused { // retiring it has refreshed the queue
		q.refresh()
	}
}

func (t *train) roomAwaited(waiting bool) {
	q := t.queue
	if waiting {
		q.stalled++
	} else {
		q.stalled--
		q.forward(t)
	}
	q.refresh()
}
