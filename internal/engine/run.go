package engine

import (
	"context"
	"errors"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// handling is what a train's own goroutine knows of it.
type handling struct {
	runner     typedRunner
	position   cursor // read meanwhile, so that a train that is stuck can be accounted for
	attempts   int    // failures of the current message so far
	unpacked   bool
	plain      bool           // a message with no ticket needs neither begin nor end
	entered    bool           // still true on entry to Run if the handler ended its goroutine
	traced     message.Header // Current, while a traced message is handled
	retried    message.Trace  // of the current message's last attempt
	endTimeout context.CancelFunc
	timeline   timeline
	deliveries []stats.Deliveries
}

// Ending reports whether the job is being stopped, or the input has ended.
func (t *Train) Ending() bool {
	return t.Progress.Phase == message.Ended || t.pool.job.windDownCtx.Err() != nil
}

// Position returns how many of the train's messages have been handled or lost.
func (t *Train) Position() int { return int(t.position.Load()) }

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
	if t.chore != noChore {
		t.doChore()
		return
	}
	if t.entered {
		t.failed(ErrGoexit)
	}
	for t.Job.Err() == nil {
		t.entered = true
		err := t.attempt()
		t.entered = false
		if err == nil {
			return
		}
		t.failed(err)
	}
	t.entered = false
}

func (t *Train) attempt() (err error) {
	defer message.Recover(&err)
	return t.runner.run(t)
}

// failed retries, rescues or loses the current message or timer.
func (t *Train) failed(err error) {
	var h *message.Header
	if position := t.Position(); position < t.Input.Len() {
		h = t.Input.Header(position)
	}
	_, dropped := err.(message.DropReason) //nolint:errorlint // only our own handlers return one, never wrapped
	switch {
	case dropped:
	case t.Job.Err() != nil:
		err = message.Cancelled
	case !t.LastAttempt():
		t.attempts++
		t.plain = false // so that end forgets the attempts
		t.retried = message.TraceOf(&t.traced)
		t.leave(err)
		t.Await(func() { wake.Sleep(t.Job, t.Stage.Backoff) })
		return
	case h != nil && t.runner.rescue(t, err):
		t.leave(err)
		t.end(h, nil)
		t.position.Store(t.position.Load() + 1)
		return
	}
	t.attempts = 0
	t.Lose(h, err)
	if h != nil {
		t.end(h, err)
	}
}

// begin sets up the timeout and the trace of one attempt.
func (t *Train) begin(h *message.Header) {
	if t.Stage.Timeout > 0 {
		t.Context, t.endTimeout = context.WithTimeout(t.Job, t.Stage.Timeout)
	}
	trace := message.TraceOf(h)
	if t.attempts > 0 {
		trace, t.retried = t.retried, nil
	}
	if trace == nil {
		return
	}
	if t.Context, trace = trace.Enter(t.Context, t.Stage, *h, t.Clock.Now()); trace != nil {
		h.Ticket.Retain()
		t.traced = *h
		t.traced.Ticket = message.Derive(h.Ticket)
		t.traced.Ticket.Trace, t.Current = trace, &t.traced
	}
}

// leave undoes begin.
func (t *Train) leave(err error) {
	if t.endTimeout != nil {
		t.endTimeout()
		t.endTimeout = nil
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
func (t *Train) end(h *message.Header, err error) {
	t.leave(err)
	t.attempts = 0
	if h.Ticket == nil {
		return
	}
	// An operator that saw its context end may have left output unmade.
	_, dropped := err.(message.DropReason) //nolint:errorlint // as in failed
	if dropped || (err == nil && t.Stage.Kind != graph.Sink && t.Job.Err() != nil) {
		err = message.ErrDropped
	}
	h.Ticket.Release(err)
}
