package actors

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/graph"
)

// accounts are what a stage counts, under the engine's lock.
type accounts struct {
	// counts lacks what the queues count, and the trains still running. Its Done
	// has every message that a train got past, less those that Lose was told of.
	counts    graph.Counts
	losses    losses
	lastError string
	// below is the latest feedback, which has the costs of the sinks below.
	below feedback.Report

	pricing sync.Mutex // taken before the engine's lock
	lost    graph.Outcome
}

// losses are messages that were dropped or failed, and are yet to be priced.
type losses struct {
	count   int64
	seconds float64 // the sum of their ages
}

func (l *losses) add(n int, age time.Duration) {
	l.count += int64(n)
	l.seconds += float64(n) * max(age, 0).Seconds()
}

// tally is the work that a queue has had done.
type tally struct {
	count         int64
	wait, service time.Duration
}

func (t *tally) add(n int, meanWait, service time.Duration) {
	t.count += int64(n)
	t.wait += time.Duration(n) * meanWait
	t.service += service
}

// discard drops n messages of a queue's or a train's buffer.
func (s *stage) discard(from graph.Buffer, position, n int, reason graph.DropReason) {
	for i := position; i < position+n; i++ {
		h := from.Header(i)
		s.losses.add(1, s.engine.now-h.Born)
		if h.Ticket == nil {
			continue
		}
		if h.Ticket.Trace != nil {
			h.Ticket.Trace.Dropped(s.Stage, reason, s.engine.now)
		}
		h.Ticket.Release(graph.ErrDropped)
	}
	from.Delete(position, n)
	s.counts.Dropped[reason] += int64(n)
}

// Lose counts what a handler failed on or dropped. It is called without the lock.
func (t *train) Lose(h *graph.Header, err error) {
	s, e := t.queue.stage, t.queue.engine
	reason, dropped := err.(graph.DropReason) //nolint:errorlint // a user's error that wraps ours is a failure
	text := fmt.Sprint(err)                   // which survives an Error method that panics

	e.lock()
	if h != nil {
		t.Skip()
		s.counts.Done--
		s.losses.add(1, e.now-h.Born)
	} else {
		s.counts.In++ // a timer counts as a message only if it is lost
	}
	if dropped {
		s.counts.Dropped[reason]++
		e.mu.Unlock()
		return
	}
	s.counts.Failed++
	s.lastError = text
	failures := s.counts.Failed
	e.mu.Unlock()

	if !s.Skip {
		s.fail(err)
	} else if bits.OnesCount64(uint64(failures)) == 1 { // the 1st, 2nd, 4th…, not to flood the log
		e.config.Logger.Warn("skipped a message",
			"flow", s.job.graph.Name, "stage", s.Name, "failures", failures, "error", withStack(err))
	}
}

// fail ends the stage's job. It is called without the lock.
func (s *stage) fail(err error) {
	s.job.noteFailure(s, err)
	s.job.Cancel()
}

// withStack adds its stack to the text of a panic.
func withStack(err error) error {
	if p, ok := errors.AsType[*graph.Panic](err); ok {
		return fmt.Errorf("%w\n\n%s", err, p.Stack)
	}
	return err
}

// priceLosses returns what the stage's losses have cost. They are priced some
// ten times a second, at their mean age. It is called without the lock.
func (s *stage) priceLosses() graph.Outcome {
	s.pricing.Lock()
	defer s.pricing.Unlock()
	s.engine.mu.Lock()
	unpriced, below := s.losses, s.below
	s.losses = losses{}
	s.engine.mu.Unlock()
	if unpriced.count > 0 {
		age := time.Duration(unpriced.seconds / float64(unpriced.count) * float64(time.Second))
		for _, path := range below.Paths {
			s.lost.Lost += unpriced.count
			s.lost.Cost += float64(unpriced.count) * path.Cost.DropCost(age)
		}
	}
	return s.lost
}

// stats returns all but the stage's outcome.
func (s *stage) stats() graph.StageStats {
	stats := graph.StageStats{
		Name: s.Name, Kind: s.Kind, Node: s.engine.config.Node, Replicas: s.replicas,
		Counts: s.counts, LastError: s.lastError,
	}
	for _, above := range s.above {
		stats.Inputs = append(stats.Inputs, above.Name)
	}
	for _, q := range s.queues {
		stats.Server = s.Server
		stats.Capacity += s.Capacity
		stats.Add(graph.Counts{In: q.arrived, Served: q.served.count, Wait: q.served.wait, Service: q.served.service})
		stats.Waiting += int64(q.buffer.Len())
		for _, t := range q.trains {
			if t.state != finished {
				handled := t.Position()
				stats.Done += int64(handled)
				stats.Waiting += int64(t.Input.Len() - handled)
			}
		}
	}
	return stats
}
