package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/policies"
)

// Messages can be set aside from a train: one that backs off, or those behind a slow call. They become a train of their
// own, which has no replica or goroutine until it is picked. It keeps its place among the pool's trains, so no watermark passes it.

// setAside moves some of a running train's messages to a new one, which takes over its progress.
func (t *Train) setAside(from, until int) *Train {
	p := t.pool
	rest := p.spareTrain()
	t.Input.Copy(from, until, rest.Input)
	rest.reset()
	first := rest.Input.Header(0)
	rest.head, rest.wait, rest.chore = policies.Message{Born: first.Born, Arrived: first.Arrived}, 0, noChore
	rest.line, rest.tenant, rest.state = t.line, message.LabelOf(first).Tenant, aside
	rest.Progress, rest.QueuedBy, rest.silent, t.silent = t.Progress, t.QueuedBy, t.silent, true
	rest.inherited, rest.overtaken, t.overtaken = t.inherited, t.overtaken, false
	rest.Flushes, t.Flushes = t.Flushes, nil
	p.trains.addAfter(t, rest)
	p.aside++
	rest.contender().aside++
	return rest
}

// length returns how many of the messages in its Input are still the train's own.
func (t *Train) length() int {
	if t.cut {
		return t.kept
	}
	return t.Input.Len()
}

// endAt has the handler stop before a position.
func (t *Train) endAt(position int) {
	t.kept, t.cut = position, true
	t.Attention.Swap(true)
}

// shedRest gives the messages behind a slow call to another replica. The handler must have been asked for Attention a while before.
func (t *Train) shedRest() {
	p, next := t.pool, t.Position()+1
	if p.Unordered && p.size > 1 && p.SetsAside() && !p.job.cancelled && t.unpacked.Load() == 1 && next < t.length() {
		t.setAside(next, t.length()).fallDue()
		t.endAt(next)
	}
}

// backOffAside has the current message wait for its next attempt without the replica. In an ordered stage the rest of its
// class waits behind it. It is called without the lock, and reports false if the job has been cancelled.
func (t *Train) backOffAside(pause time.Duration) bool {
	p, position := t.pool, t.Position()
	t.lock()
	defer p.engine.mu.Unlock()
	if p.job.cancelled {
		return false
	}
	var rest *Train
	if p.Unordered {
		rest = t.setAside(position, position+1)
		t.passOver()
	} else {
		rest = t.setAside(position, t.length())
		t.endAt(position)
	}
	rest.attempts, rest.retried, rest.plain, t.attempts, t.retried = t.attempts, t.retried, false, 0, nil
	rest.backoff = time.AfterFunc(pause, func() {
		p.engine.lock()
		defer p.engine.mu.Unlock()
		if !p.job.cancelled {
			rest.fallDue()
		}
	})
	p.refresh()
	return true
}

func (t *Train) fallDue() {
	t.contender().due.push(t)
	t.pool.refresh()
}

// mayRestart reports whether a train that was set aside could run.
func (p *pool) mayRestart() bool {
	return p.hasReplica() && (p.trains.length == 0 || p.trains.last.chore != crosses)
}

// takeUp ends a train's being set aside.
func (t *Train) takeUp() {
	t.pool.aside--
	if t.contender().aside--; t.line != nil {
		t.line.trains++
	}
	t.backoff, t.WakeAt = nil, t.pool.alarm.at
}

// dropAside ends a train that was set aside when its job was cancelled.
func (t *Train) dropAside() {
	if t.backoff != nil {
		t.backoff.Stop()
	}
	t.takeUp()
	t.dropUnhandled()
	t.Input.Return()
	t.state = finished
}
