package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

type trainState uint8

const (
	unused        trainState = iota
	coupled                  // behind a train that it is fused with
	running                  // in its handler, with a slot or, if a spare has taken that, without
	emitting                 // its goroutine is about to wait in emit
	awaitingRoom             // its goroutine is parked in emit
	holdingWorker            // the same on a named server, where it keeps its slot
	awaitingCall             // its goroutine is in Await
	resumable                // its goroutine is parked until the train is picked
	aside                    // it has neither a goroutine nor a replica; see aside.go
	finished                 // its output is still to be sent
)

// Train is a run of messages that a replica handles on one decision of the policy. It is reused.
type Train struct {
	outbox
	Input   message.Load
	Stage   *graph.Stage
	Replica *Replica
	Clock   message.Clock
	// Job ends when the job is cancelled. [Yield] finds the train through it.
	Job context.Context
	// Context is for the handler of the current message.
	Context context.Context

	// Now is when the train last got a worker.
	Now time.Duration
	// QueuedBy says that no message queued before it is still to come.
	QueuedBy time.Duration
	// Progress is how far the input has come once this train's messages are
	// handled. It is then passed on, so Advance may change its watermark.
	Progress message.Progress
	// WakeAt is when the stage next needs a train, even an empty one, or Never.
	// It is kept from train to train until that time has come.
	WakeAt time.Duration
	// Flushes follow the train's messages. If there are any, Advance must emit, or finish, the values that it has gathered.
	// Only the handler of a replica that has an inbox to itself, and sets nothing aside, may look at them.
	Flushes []*Flush

	resultKey uint64 // see EmitFor

	pool  *pool
	chore chore
	saved bool // its chore has left nothing to save
	backlogs
	handling
	schedule
	coupling
}

// schedule is what the engine knows of a train, under its lock.
type schedule struct {
	older, younger *Train
	head           policies.Message
	state          trainState
	slot           *slot
	line           *line      // nil unless its messages are from a sorted inbox
	tenant         string     // of the first
	keys           []uint64   // that no other train may handle meanwhile; see keyIndex
	picked         *contender // whose picker has yet to be charged
	pickedAt       time.Duration
	concluded      bool          // its handler is done with its Input
	paused         bool          // it has a goroutine of its own, waiting on resumed
	backingOff     bool          // it is in Await, and so in no user's function
	waits          bool          // its handler is taken to be blocked, not computing
	overflows      bool          // its lanes may grow past a train; see relieve
	since          time.Duration // when it last started running
	yieldAt        atomic.Int64  // since, for Yield to read without the lock
	watchIndex     int
	abandoned      bool

	wait, service time.Duration

	// inherited is the progress of younger trains that have overtaken this one.
	inherited message.Progress
	overtaken bool

	// Its messages from kept on may have been cut off, and set aside. It is silent once its progress has gone with any.
	kept        int
	cut, silent bool
	backoff     *time.Timer // while it is set aside

	// pausing lets one goroutine at a time pause the train, since a handler may
	// call Yield from several.
	pausing sync.Mutex
	resumed chan struct{}
}

type trainKey struct{}

// TrainOf returns the train that gave a function its context, or nil.
func TrainOf(ctx context.Context) *Train {
	t, _ := ctx.Value(trainKey{}).(*Train)
	return t
}

func newTrain(p *pool) *Train {
	t := &Train{pool: p, Stage: p.Stage.Stage.Stage, Clock: p.engine.clock}
	t.watchIndex, t.resumed = -1, make(chan struct{}, 1)
	t.Job = context.WithValue(p.job.ctx, trainKey{}, t)
	t.Context = t.Job
	p.handler.bind(t, t.open(p.Stage, t))
	return t
}

// reset readies the train for the messages in its Input.
func (t *Train) reset() {
	t.position.Store(0)
	t.attempts, t.plain, t.service, t.overflows = 0, t.Stage.Timeout == 0, 0, false
	t.cut = false
	t.unpacked.Store(0)
	if t.Attention.Load() {
		t.Attention.Swap(false)
	}
	t.timeline.reset()
	t.rewind()
}

// start has the train run, on the slot that picked it or on none.
func (t *Train) start(slot *slot) {
	p, e := t.pool, t.pool.engine
	t.state, t.slot, t.picked, t.since, t.pickedAt = running, slot, nil, e.now, e.now
	t.yieldAt.Store(int64(e.now))
	if slot != nil {
		p.server.busy.begin(e.now)
	}
	if !t.paused {
		t.Now = e.now
	}
	if attention := p.job.cancelled || t.cut; attention != t.Attention.Load() {
		t.Attention.Swap(attention)
	}
	e.watchdog.running++
	e.watchdog.watch(t)
	if p.blocks || !p.server.takesSpares() {
		e.watchdog.setWaits(t, true)
	}
	if p.blocks {
		t.detach()
	}
}

// detach lets a running train go on without its slot.
func (t *Train) detach() {
	if slot, s := t.slot, t.pool.server; slot != nil {
		t.slot = nil
		s.busy.end(s.engine.now)
		s.release(slot)
		s.wake()
	}
}

// stop charges for the time since start, and frees and returns the train's slot,
// if it has one. Its goroutine is seeking from now on, so that the work that the
// train has made ready wakes no second worker.
func (t *Train) stop() *slot {
	p, e := t.pool, t.pool.engine
	elapsed := e.now - t.pickedAt
	t.service += e.now - t.since
	if t.picked != nil {
		p.server.pickerOf(t.picked).Charge(&t.picked.view, elapsed, e.now)
	}
	if elapsed < holdLimit {
		p.blocks = false
	}
	e.tickIfDue()
	e.watchdog.running--
	e.watchdog.setWaits(t, false)
	e.watchdog.unwatch(t)
	slot := t.slot
	if slot != nil {
		t.slot = nil
		p.server.busy.end(e.now)
		p.server.release(slot)
	} else {
		p.counts.Blocked += e.now - t.since
	}
	p.server.seeking++
	return slot
}

// deliver hands the train to its replica. It is called without the lock.
func (t *Train) deliver() {
	if t.unpacked.Load() == 0 {
		t.Input.Unpack(t.Stage.ByArrival)
		t.unpacked.Store(1)
	}
	if err := t.Replica.Deliver(t); err != nil {
		t.pool.Fail(err)
	}
}

// conclude does what can be done for a train that has run before the lock is
// taken. It leaves pausing held, for finish to release.
func (t *Train) conclude(now time.Duration) {
	t.pausing.Lock()
	p := t.pool
	if p.Delivered != nil && p.committed == nil {
		t.deliveries = t.delays(t.deliveries[:0], now)
		p.Delivered(t.deliveries)
	}
	if n := t.Position(); p.probe != nil && n > 0 {
		p.probe.Served(now, n, t.wait, t.service+now-t.since, t.deliveries)
	}
	t.Input.Clear(0, t.Position())
}

// finish accounts for a stopped train, frees its replica, and passes on its output.
func (t *Train) finish() {
	p := t.pool
	t.account()
	t.state, t.concluded = finished, false
	t.pausing.Unlock()
	if t.Progress.Phase != message.Open {
		t.WakeAt = message.Never
	}
	p.setAlarm(t.WakeAt)
	if p.forward(t); t.state != unused { // retiring it has refreshed the pool
		p.refresh()
	}
}

// account counts a train's messages, and frees its input and its replica.
func (t *Train) account() {
	p, handled := t.pool, t.Position()
	if handled < t.Input.Len() {
		t.dropUnhandled()
	}
	if t.Input.Return(); handled > 0 {
		p.served += int64(handled)
		if p.noteServed(handled, t.wait, t.service, p.pace.Observe(handled, t.service)); t.line != nil {
			t.line.charge(t, handled)
		}
	}
	t.endCalls()
	p.free, t.Replica = append(p.free, t.Replica), nil
}

func (t *Train) dropUnhandled() {
	for i := t.Position(); i < t.length(); i++ {
		t.pool.discard(t.Input.Header(i), message.Cancelled)
	}
	t.Input.Clear(t.Position(), t.Input.Len())
}

func (t *Train) roomAwaited(waiting bool) {
	p := t.pool
	if waiting {
		p.stalled++
	} else {
		p.stalled--
		p.forward(t)
	}
	p.refresh()
}
