package sim

import (
	"strconv"
	"time"

	engine "github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/model/chance"
)

// This file has what a stage does with messages that fail, or that nobody wants any more.

func (c caller) name() string { return strconv.FormatInt(int64(c.member)<<8|int64(c.kind), 36) }

func (st *stage) fail(m message) {
	s := st.flow.sim
	pause := chance.Backoff(m.dice, int(m.failures), st.Backoff, st.MaxBackoff)
	if spent := int(m.failures) == st.Retries; spent || st.flow.DropExpired && st.slack(&m) < pause {
		st.lose(&m, spent)
		return
	}
	p, holds := st.server.scheduler.(*pool), 1
	if st.flow.Unordered {
		holds = 0
	}
	p.withdraw(st)
	st.backingOff += holds
	p.offer(st)
	m.failures, m.remaining = m.failures+1, float64(m.service)
	s.calendar.set(&timer{fire: func() {
		st.backingOff -= holds
		p.putBack(st, &m)
		p.wake()
	}}, s.now+pause)
}

func (st *stage) lose(m *message, failed bool) {
	st.lost++
	st.class.leave()
	for _, sink := range st.sinks {
		st.class.lose(m.caller, sink, st.flow.sim.now-m.Born, failed)
	}
	if st.freeKey(m); st.order.kept {
		st.passInOrder(m.number, nil)
	}
}

func (st *stage) slack(m *message) time.Duration {
	deadline := engine.Never
	if patience := st.class.Patience; patience > 0 {
		deadline = m.Born + patience
	}
	return st.reach.Slack(m.Born, deadline, st.flow.sim.now)
}

// dropUnwanted brings a message that is worth serving to the head, and reports whether that took any dropping.
func (st *stage) dropUnwanted() (dropped bool) {
	for st.Len() > 0 {
		var head message
		behind := st.queue.size
		if behind > 0 {
			head = *st.queue.at(0)
		} else {
			head = st.turns.At(0)
			behind = st.turns.Holds(head.name())
		}
		slack, patience := st.slack(&head), st.class.Patience
		st.overloaded = st.flow.DropExpired && (slack < 0 || st.overloaded)
		expired := st.overloaded && (slack < 0 || st.reach.CrowdsOut(behind-min(st.replicas.count, st.server.Workers), slack))
		if !expired && (patience == 0 || st.flow.sim.now-head.Born < patience) {
			break
		}
		if dropped = true; st.queue.size > 0 {
			st.queue.remove(0)
		} else {
			st.turns.DropNext()
		}
		st.lose(&head, false)
	}
	st.overloaded = st.overloaded && st.Len() > 1
	return dropped
}
