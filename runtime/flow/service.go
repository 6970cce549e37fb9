package flow

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// ErrNoAnswer is what [Service.Call] returns when all that came of its request
// has finished without an answer, as when it was filtered out.
var ErrNoAnswer = errors.New("the request got no answer")

// Service is a part of a flow that is called like a function. It is safe for
// concurrent use.
type Service[Req, Resp any] struct{ entry entry[Req] }

// NewService adds a source of requests, the stages that build adds to it, and a
// sink, named name + ".reply", that hands each answer to the call that it came
// of. The source ends only when its job drains or is cancelled. The options are that source's.
//
// A failure ends the job, as anywhere, unless [OnError] says to skip it; most
// services want Defaults(OnError(Skip)). An output of a window, batch or join
// answers every call that went into it. Taking a batch or a pane apart again would lose
// whose each part is, and is a wrong graph.
func NewService[Req, Resp any](f *Flow, name string, build func(Stream[Req]) Stream[Resp], opts ...Option) *Service[Req, Resp] {
	s := new(Service[Req, Resp])
	requests := s.entry.addTo(f, stageSpec{name: name, options: opts, nilFunc: build == nil}, func(ctx context.Context) { <-ctx.Done() })
	if requests.flow == nil || build == nil {
		return s
	}

	requests.calls, requests.stage().Replay = ownCalls, graph.ByCaller
	built := build(requests)
	answers := Stream[Resp]{origin: origin{flow: f}}
	if answers.join(built.origin) {
		answers.feeds = built.feeds
	}
	spec := stageSpec{name: name + ".reply", kind: graph.Sink, traits: queued | delivering}
	reply := addStateless(answers, spec, engine.Handler[Resp, struct{}]{Value: s.reply})
	for above := range reply.stage().AndAbove {
		above.Answers = true
	}
	switch {
	case len(answers.feeds) == 0:
	case answers.calls == noCalls:
		reply.problem("reads a stream that does not come of the requests; return one built on the stream that NewService gives")
	case answers.calls == mixedCalls:
		reply.problem("cannot tell whose answer is whose once a batch or a pane is taken apart; " +
			"answer with the whole batch's results, and let each caller pick its own")
	}
	return s
}

// Call sends a request through the flow, and returns the first answer that comes
// of it. If none does, the error is the stage's failure, [ErrDropped],
// [ErrNoAnswer] or the context's. A request that is on its way when the context
// ends goes on, and its answer is discarded, unless the flow has [CallerContext]. One
// that had yet to find room is counted as dropped.
//
// Before the flow is first deployed, Call waits. Once its job is draining or
// over, and until it is deployed again, Call returns [ErrClosed]. If the flow
// runs as several jobs, the newest gets the request. A node that is shutting down
// goes on answering the stages of its flows until they have drained.
func (s *Service[Req, Resp]) Call(ctx context.Context, req Req) (Resp, error) {
	c := &call[Req, Resp]{service: s, outcome: make(chan outcome[Resp], 1)}
	var result outcome[Resp]
	if result.err = s.entry.send(ctx, false, req, engine.Birth{Done: c.done, Caller: c}); result.err == nil {
		select {
		case result = <-c.outcome:
			if result.err == ErrDropped { //nolint:errorlint // one that wraps it is a failure
				result.err = cmp.Or(hasLeft(ctx), result.err)
			}
		case <-ctx.Done():
			result.err = ctx.Err()
		}
	}
	return result.answer, result.err
}

// hasLeft is ctx.Err, but knows of a deadline whose timer has yet to fire.
func hasLeft(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

func (s *Service[Req, Resp]) reply(t *engine.Train, answer Resp, _ func(struct{})) error {
	if ticket := t.Current.Ticket; ticket != nil {
		s.answer(ticket.Caller, answer)
	}
	return nil
}

func (s *Service[Req, Resp]) answer(caller any, answer Resp) {
	switch caller := caller.(type) {
	case *call[Req, Resp]:
		if caller.service == s {
			caller.finish(outcome[Resp]{answer: answer})
		}
	case message.Callers:
		for _, member := range caller {
			s.answer(member, answer)
		}
	}
}

type call[Req, Resp any] struct {
	service  *Service[Req, Resp]
	finished sync.Once
	outcome  chan outcome[Resp]
}

type outcome[Resp any] struct {
	answer Resp
	err    error
}

// finish keeps the first outcome. It may be called under the engine's lock.
func (c *call[Req, Resp]) finish(o outcome[Resp]) { c.finished.Do(func() { c.outcome <- o }) }

func (c *call[Req, Resp]) done(err error) { c.finish(outcome[Resp]{err: cmp.Or(err, ErrNoAnswer)}) }
