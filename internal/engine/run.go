package engine

import (
	"context"
	"errors"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// handling is what a train's own goroutine knows of it.
type handling struct {
	runner     typedRunner
	position   cursor         // read meanwhile, so that a train that is stuck can be accounted for
	attempts   int            // failures of the current message so far
	unpacked   cursor         // 1 once others may read its Input
	wantsTurn  bool           // it is backing off, and its next attempt is a call like any other
	plain      bool           // a message with no ticket needs neither begin nor end
	entered    bool           // still true on entry to Run if the handler ended its goroutine
	traced     message.Header // Current, while a traced message is handled
	retried    message.Trace  // of the current message's last attempt
	endContext [3]func()      // undo what begin did to Context
	timeline   timeline
	deliveries []stats.Deliveries
}

// Ending reports whether the job is being stopped, or the input has ended.
func (t *Train) Ending() bool {
	return t.Progress.Phase == message.Ended || t.pool.job.windDownCtx.Err() != nil
}

// Position returns how many of the train's messages have been handled or lost.
func (t *Train) Position() int { return int(t.position.Load()) }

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
	case t.isAbandoned(h):
		err = message.Abandoned
	case !t.GivesUp(err):
		if err = t.retry(h, err); err == nil {
			return
		}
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

func (t *Train) isAbandoned(h *message.Header) bool {
	w := message.LabelOf(h).Waiter
	return w != nil && t.Stage.Answers && t.pool.job.Graph.CallerContext && w.Gone(t.Clock.Now())
}

// begin sets up the context and the trace of one attempt, unless the message is to be dropped.
func (t *Train) begin(h *message.Header) error {
	if label := message.LabelOf(h); label.Waiter != nil && t.pool.job.Graph.CallerContext {
		if t.isAbandoned(h) {
			return message.Abandoned
		}
		t.adopt(label.Waiter.Context)
	}
	if carried := message.LabelOf(h).Carried; carried != nil {
		t.Context = carried.Into(t.Context)
	}
	if t.Stage.Timeout > 0 {
		t.Context, t.endContext[0] = context.WithTimeout(t.Context, t.Stage.Timeout)
	}
	trace := message.TraceOf(h)
	if t.attempts > 0 {
		trace, t.retried = t.retried, nil
	}
	if trace == nil {
		return nil
	}
	if t.Context, trace = trace.Enter(t.Context, t.Stage, *h, t.Clock.Now()); trace != nil {
		h.Ticket.Retain()
		t.traced = *h
		t.traced.Ticket = message.Derive(h.Ticket)
		t.traced.Ticket.Trace, t.Current = trace, &t.traced
	}
	return nil
}

// adopt gives the handler a caller's context, which also ends with the job. Work that is not for the answer outlives the call.
func (t *Train) adopt(caller context.Context) {
	if !t.Stage.Answers {
		caller = context.WithoutCancel(caller)
	}
	ctx, cancel := context.WithCancel(context.WithValue(caller, trainKey{}, t))
	stop := context.AfterFunc(t.Job, cancel)
	t.Context, t.endContext[1], t.endContext[2] = ctx, func() { stop() }, cancel
}

// leave undoes begin.
func (t *Train) leave(err error) {
	for i, end := range t.endContext {
		if end != nil {
			end()
			t.endContext[i] = nil
		}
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
