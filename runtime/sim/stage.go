package sim

import (
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
)

type stage struct {
	*Stage
	flow    *flow
	server  *server
	tenancy *tenancy
	next    []*stage
	draws   chance.Stage
	visits  float64 // messages here for each one born

	queue   queue
	view    policies.Queue
	offered bool // the picker has the queue

	link      queue // messages on their way here, which all take equally long
	linkTimer timer

	totals  feedback.Sample // since the start of the run
	emitted int64
	gauge   gauge
}

func newStage(f *flow, spec *Stage, server *server, visits float64) *stage {
	st := &stage{Stage: spec, flow: f, server: server, visits: visits}
	st.draws = chance.NewStage(spec.Name, spec.Service, int(spec.Distribution), spec.Selectivity)
	st.linkTimer.fire = st.leaveLink
	st.tenancy = server.join(st)
	st.view = policies.Queue{Flow: &st.tenancy.view, Stage: spec.Name, Messages: st, Unordered: f.Unordered}
	return st
}

// Len and At make the stage its own [policies.Messages], which is how a pool
// finds the stage of a queue that was picked.
func (st *stage) Len() int { return st.queue.size }

func (st *stage) At(i int) policies.Message { return st.queue.at(i).Message }

// send starts a message on its way to the stage.
func (st *stage) send(m policies.Message, id uint64) {
	s := st.flow.sim
	if !s.hold(st) {
		return
	}
	if st.Link == 0 {
		st.enqueue(m, id)
		return
	}
	m.Arrived = s.now + st.Link
	*st.link.push() = message{Message: m, dice: chance.Dice(id)}
	if st.link.size == 1 {
		s.calendar.set(&st.linkTimer, m.Arrived)
	}
}

func (st *stage) leaveLink() {
	m := st.link.at(0)
	st.enqueue(m.Message, uint64(m.dice))
	st.link.remove(0)
	if st.link.size > 0 {
		st.flow.sim.calendar.set(&st.linkTimer, st.link.at(0).Arrived)
	}
}

func (st *stage) enqueue(times policies.Message, id uint64) {
	m := st.queue.push()
	m.Message, m.queued = times, st.flow.sim.now
	m.service, m.dice = st.draws.Service(id)
	m.remaining = float64(m.service)
	st.totals.Arrived++
	st.flow.stir()
	st.server.scheduler.enqueued(st)
}

// finish passes on what comes of a message that has had all its service.
func (st *stage) finish(m *message) {
	f := st.flow
	now := f.sim.now
	f.sim.backlog--
	st.totals.Served++
	st.totals.Service += m.service
	st.totals.Wait += now - m.queued - m.service
	st.server.work += float64(m.service)
	f.stir()
	for range st.draws.Outputs(&m.dice) {
		if len(st.next) == 0 {
			f.tally.deliver(now - m.Born)
			continue
		}
		st.emitted++
		id := m.dice.Next()
		for _, next := range st.next {
			next.send(policies.Message{Born: m.Born, Arrived: st.arrivalAt(next, m)}, id)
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
