package sim

import (
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/objective"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
)

// A class has its own queue at each of its flow's stages.
type class struct {
	Class
	flow   *flow
	stages []*stage
	first  []*stage // those that the source feeds
	knee   time.Duration
	// tallies has, for each kind of tenant, those that its messages count in, from the flow's to the narrowest.
	tallies [][]*tally

	reporter reporter
	priced   qos.Func // by which it is scheduled

	objective *objective.Controller // nil unless it has one
	round     objective.Round
	timer     timer
	present   int // messages in queues, in service and on links
}

func newClass(f *flow, spec Class, servers map[string]*server) *class {
	c := &class{Class: spec, flow: f, priced: spec.Cost, objective: objective.New(spec.Cost), knee: chance.EndOfTime}
	if knee, ok := spec.Cost.Knee(); ok {
		c.knee = knee
	}
	if c.timer.fire = c.followObjective; c.objective != nil {
		c.priced = c.objective.Cost()
	}
	shared := []*tally{&f.tally}
	if len(f.Classes) > 0 {
		shared = append(shared, new(newTally()))
	}
	for range spec.Tenants {
		c.tallies = append(c.tallies, append(shared[:len(shared):len(shared)], new(newTally())))
	}
	if c.tallies == nil {
		c.tallies = [][]*tally{shared}
	}
	for i, visits := range f.visits() {
		st := newStage(c, &f.Stages[i], servers[f.Stages[i].Server], visits*spec.Part)
		for _, above := range st.After {
			if above == Source {
				c.first = append(c.first, st)
			} else {
				c.stages[above].next = append(c.stages[above].next, st)
			}
		}
		c.stages = append(c.stages, st)
	}
	for _, st := range c.stages {
		if len(st.next) == 1 && st.next[0].server == st.server {
			st.view.Later = []*policies.Queue{&st.next[0].view}
		}
	}
	return c
}

// deliver ends a message that has left a last stage, and gives it to the flow's subscribers.
func (c *class) deliver(m *message) {
	f := c.flow
	delay := f.sim.now - m.Born
	if c.Patience > 0 && delay >= c.Patience {
		c.lose(m.caller, delay, false)
		return
	}
	cost := c.Cost.Cost(delay)
	for _, t := range c.tallies[m.kind] {
		t.deliver(delay, cost, delay <= c.knee)
	}
	if c.objective != nil {
		c.noteEnd(delay > c.knee, delay > c.objective.CloseAfter())
	}
	if len(f.subscribers) > 0 {
		id := m.dice.Next()
		for _, subscriber := range f.subscribers {
			subscriber.tally.born++
			subscriber.admit(m.Born, id)
		}
	}
}

func (c *class) lose(from caller, age time.Duration, failed bool) {
	for _, t := range c.tallies[from.kind] {
		t.lose(c.Cost.DropCost(age), failed)
	}
	c.noteEnd(true, true)
}

func (c *class) noteEnd(missed, closely bool) {
	if c.round.Finished++; missed {
		c.round.Missed++
	}
	if closely {
		c.round.Close++
	}
}

// enter counts a message in. An objective has its rounds while there are any.
func (c *class) enter() {
	if c.present++; c.objective != nil && c.timer.slot == 0 {
		c.flow.sim.calendar.set(&c.timer, c.flow.sim.now+reportInterval)
	}
}

func (c *class) leave() {
	c.present--
	c.flow.sim.backlog--
}

func (c *class) followObjective() {
	s := c.flow.sim
	for _, st := range c.stages {
		if st.Len() > 0 {
			c.round.Oldest = max(c.round.Oldest, s.now-st.At(0).Born)
		}
	}
	c.round.Now = s.now
	c.objective.Observe(c.round)
	if c.round = (objective.Round{}); c.objective.Cost() != c.priced {
		c.priced = c.objective.Cost()
		s.reportUpFrom(c)
	}
	if c.present > 0 {
		s.calendar.set(&c.timer, s.now+reportInterval)
	}
}
