package graph

import (
	"context"
	"errors"
	"time"
)

// Train is a run of messages that a stage handles on one decision of the
// scheduler. It is reused: the engine fills Input and calls Reset, then Run.
type Train struct {
	Outbox
	Input Buffer
	Stage *Stage
	Clock Clock
	Host  Host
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
	Progress Progress
	// WakeAt is when the stage next needs a train, even an empty one, or Never.
	// It is kept from train to train until that time has come.
	WakeAt time.Duration

	runner   typedRunner
	position cursor // read meanwhile, so that a train that is stuck can be accounted for
	attempts int    // failures of the current message so far
	plain    bool   // a message with no ticket needs neither begin nor end
	running  bool   // still true on entry to Run if the handler ended its goroutine
	traced   Header // Current, while a traced message is handled
	retried  Trace  // of the current message's last attempt
	stop     context.CancelFunc
	timeline timeline
}

// Host is the engine's side of a train.
type Host interface {
	// Checkpoint passes on output and lets more urgent work run. It reports
	// whether the job is still running.
	Checkpoint() bool
	// Yield is Checkpoint for a user's function, from any of its goroutines.
	Yield()
	// Await calls wait, holding no worker meanwhile.
	Await(wait func())
	// Lose counts a failure or a drop: of the message h, which it then passes
	// over with [Train.Skip], or, if h is nil, of a timer.
	Lose(h *Header, err error)
	// InputBusy reports whether messages are on their way to this stage, or
	// are being held back from it.
	InputBusy() bool
	Draining() bool
}

// Ending reports whether the job is draining, or the input has ended.
func (t *Train) Ending() bool { return t.Progress.Phase == Ended || t.Host.Draining() }

type hostKey struct{}

// Attach gives a new train its engine and its job's context.
func (t *Train) Attach(job context.Context, host Host) {
	t.Host = host
	t.Job = context.WithValue(job, hostKey{}, host)
	t.Context = t.Job
}

// Yield calls Yield on the host of the train that ctx came from, if there is one.
func Yield(ctx context.Context) {
	if host, ok := ctx.Value(hostKey{}).(Host); ok {
		host.Yield()
	}
}

// Reset readies the train for the messages in its Input.
func (t *Train) Reset() {
	t.position.Store(0)
	t.attempts = 0
	t.plain = t.Stage.Timeout == 0
	t.timeline.reset()
}

// Position returns how many of the train's messages have been handled or lost.
func (t *Train) Position() int { return int(t.position.Load()) }

// Skip moves on from a message that was lost.
func (t *Train) Skip() {
	t.timeline.lost = append(t.timeline.lost, t.Position())
	t.position.Store(t.position.Load() + 1)
}

// LastAttempt reports whether a failure now would not be retried.
func (t *Train) LastAttempt() bool { return t.attempts >= t.Stage.Retries }

// Succeeded tells the train that what Advance was retrying has worked, so that
// the next timer gets all its attempts.
func (t *Train) Succeeded() { t.attempts = 0 }

// ErrGoexit is the failure of a function that never returned.
var ErrGoexit = errors.New("the function ended its goroutine, as runtime.Goexit and t.Fatal do")

// Run handles the train's messages, until the job is cancelled. A failure costs
// only its own message. If a handler ends the goroutine, call Run again on another.
func (t *Train) Run() {
	if t.running {
		t.failed(ErrGoexit)
	}
	for t.Job.Err() == nil {
		t.running = true
		err := t.attempt()
		t.running = false
		if err == nil {
			return
		}
		t.failed(err)
	}
	t.running = false
}

func (t *Train) attempt() (err error) {
	defer Recover(&err)
	return t.runner.run(t)
}

// failed retries, rescues or loses the current message or timer.
func (t *Train) failed(err error) {
	var h *Header
	if position := t.Position(); position < t.Input.Len() {
		h = t.Input.Header(position)
	}
	_, dropped := err.(DropReason) //nolint:errorlint // only our own handlers return one, never wrapped
	switch {
	case dropped:
	case t.Job.Err() != nil:
		err = Cancelled
	case !t.LastAttempt():
		t.attempts++
		t.plain = false // so that end forgets the attempts
		t.retried = TraceOf(&t.traced)
		t.leave(err)
		t.Host.Await(func() { Sleep(t.Job, t.Stage.Backoff) })
		return
	case h != nil && t.runner.rescue(t, err):
		t.leave(err)
		t.end(h, nil)
		t.position.Store(t.position.Load() + 1)
		return
	}
	t.attempts = 0
	t.Host.Lose(h, err)
	if h != nil {
		t.end(h, err)
	}
}

// begin sets up the timeout and the trace of one attempt.
func (t *Train) begin(h *Header) {
	if t.Stage.Timeout > 0 {
		t.Context, t.stop = context.WithTimeout(t.Job, t.Stage.Timeout)
	}
	trace := TraceOf(h)
	if t.attempts > 0 {
		trace, t.retried = t.retried, nil
	}
	if trace == nil {
		return
	}
	if t.Context, trace = trace.Enter(t.Context, t.Stage, *h, t.Clock.Now()); trace != nil {
		h.Ticket.Retain()
		t.traced = *h
		t.traced.Ticket = Derive(h.Ticket)
		t.traced.Ticket.Trace, t.Current = trace, &t.traced
	}
}

// leave undoes begin.
func (t *Train) leave(err error) {
	if t.stop != nil {
		t.stop()
		t.stop = nil
	}
	if ticket := t.traced.Ticket; ticket != nil {
		now := t.Clock.Now()
		if err == nil {
			t.timeline.stamp(t.Position()+1, now)
		}
		ticket.Trace.Leave(now, err)
		ticket.Release(nil)
		t.traced.Ticket = nil
	}
	t.Context = t.Job
}

// end finishes with a message.
func (t *Train) end(h *Header, err error) {
	t.leave(err)
	t.attempts = 0
	if h.Ticket == nil {
		return
	}
	// An operator that saw its context end may have left output unmade.
	_, dropped := err.(DropReason) //nolint:errorlint // as in failed
	if dropped || (err == nil && t.Stage.Kind != Sink && t.Job.Err() != nil) {
		err = ErrDropped
	}
	h.Ticket.Release(err)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
