package sim

import (
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/model/fair"
	"github.com/actord/actord/internal/outlook"
	"github.com/actord/actord/policies"
)

type stage struct {
	*Stage
	flow    *flow
	class   *class
	server  *server
	tenancy *tenancy
	next    []*stage
	draws   chance.Stage
	visits  float64 // messages here for each one born

	pricing  *pricing   // nil unless it is a last stage
	sinks    []*pricing // of the last stages that it leads to, or its own
	replicas *replicas
	order    sequence
	keys     []keyQueue // nil unless it is keyed

	queue   queue
	turns   fair.Queue[message] // behind the queue, which then has only what has been begun, if the class has tenants
	view    policies.Queue
	offered bool // the picker has the queue

	backingOff int  // messages that the rest must wait for
	overloaded bool // a message has expired since it was last empty
	reach      outlook.Reach

	link      queue // messages on their way here, which all take equally long
	linkTimer timer

	totals        feedback.Sample // since the start of the run
	emitted, lost int64
	gauge         gauge
}

func newStage(c *class, spec *Stage, server *server, r *replicas, visits float64) *stage {
	f := c.flow
	st := &stage{Stage: spec, flow: f, class: c, server: server, visits: visits, replicas: r}
	st.draws = chance.Measured(chance.NewStage(spec.Name, spec.Service, int(spec.Distribution), spec.Selectivity), spec.Measured)
	if r.stages = append(r.stages, st); spec.Keyed {
		st.keys = make([]keyQueue, r.count)
	} else if spec.InOrder && !f.Unordered && len(c.Tenants) == 0 {
		st.order = sequence{kept: true, early: map[uint32]*message{}}
	}
	st.linkTimer.fire = st.leaveLink
	st.tenancy = server.join(st)
	st.view = policies.Queue{Flow: &st.tenancy.view, Stage: spec.Name, Messages: st, Unordered: f.Unordered && len(c.Tenants) == 0}
	return st
}

// Len and At make the stage its own [policies.Messages], which is how a pool
// finds the stage of a queue that was picked.
func (st *stage) Len() int { return st.queue.size + st.turns.Len() }

func (st *stage) At(i int) policies.Message {
	if i < st.queue.size {
		return st.queue.at(i).Message
	}
	return st.turns.At(i - st.queue.size).Message
}

// take removes a message that is to be served.
func (st *stage) take(position int, into *message) {
	if position >= st.queue.size {
		*into = st.turns.Take(0)
		return
	}
	*into = *st.queue.at(position)
	st.queue.remove(position)
}

// send starts a message on its way to the stage.
func (st *stage) send(m policies.Message, id uint64, from caller) {
	s := st.flow.sim
	if !st.draws.Takes(id, st.Takes) || !s.hold(st) {
		return
	}
	if st.class.enter(); st.Link == 0 {
		st.enqueue(m, id, from)
		return
	}
	m.Arrived = s.now + st.Link
	*st.link.push() = message{Message: m, dice: chance.Dice(id), caller: from}
	if st.link.size == 1 {
		s.calendar.set(&st.linkTimer, m.Arrived)
	}
}

func (st *stage) leaveLink() {
	m := st.link.at(0)
	st.enqueue(m.Message, uint64(m.dice), m.caller)
	st.link.remove(0)
	if st.link.size > 0 {
		st.flow.sim.calendar.set(&st.linkTimer, st.link.at(0).Arrived)
	}
}

func (st *stage) enqueue(times policies.Message, id uint64, from caller) {
	service, dice := st.draws.Service(id)
	m := message{Message: times, queued: st.flow.sim.now, service: service, remaining: float64(service), dice: dice, caller: from}
	m.number, st.order.given = st.order.given, st.order.given+1
	switch {
	case st.waitsForItsKey(&m, id):
	case len(st.class.Tenants) > 0:
		st.turns.Push(from.name(), m)
	default:
		*st.queue.push() = m
	}
	st.totals.Arrived++
	st.class.stir()
	st.server.scheduler.enqueued(st)
}

// finish passes on what comes of a message that has had all its service.
func (st *stage) finish(m *message) {
	c, now := st.class, st.flow.sim.now
	if st.server.work += float64(m.service); st.Fails > 0 && chance.Fails(m.dice, int(m.failures), st.Fails) {
		st.fail(*m)
		return
	}
	st.totals.Served++
	st.totals.Service += m.service
	st.totals.Wait += now - m.queued - m.service
	c.stir()
	if st.freeKey(m); st.order.kept {
		st.passInOrder(m.number, m)
	} else {
		st.pass(m)
	}
}

func (st *stage) pass(m *message) {
	st.class.leave()
	for range st.draws.Outputs(&m.dice) {
		if len(st.next) == 0 {
			st.class.deliver(m, st.pricing)
			continue
		}
		st.emitted++
		id := m.dice.Next()
		for _, next := range st.next {
			next.send(policies.Message{Born: m.Born, Arrived: st.arrivalAt(next, m)}, id, m.caller)
		}
	}
}

// arrivalAt keeps a message's place in line while it stays on one server, so
// that cutting a stage in two changes nothing.
func (st *stage) arrivalAt(next *stage, m *message) time.Duration {
	if next.server == st.server {
		return m.Arrived
	}
	return st.flow.sim.now
}
