package sim

import (
	"slices"
	"time"

	"github.com/actord/actord/policies"
)

// A class has its own queue at each of its flow's stages.
type class struct {
	Class
	flow   *flow
	stages []*stage
	first  []*stage // those that the source feeds
	// tallies has, for each kind of tenant, those that its messages count in, from the flow's to the narrowest.
	tallies [][]*tally

	reporter reporter
	sinks    []*pricing // one for each last stage
	pursued  []*pricing // those of them that have objectives
	present  int        // messages in queues, in service and on links
}

func newClass(f *flow, spec Class, servers map[string]*server) *class {
	c := &class{Class: spec, flow: f}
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
		st := newStage(c, &f.Stages[i], servers[f.Stages[i].Server], &f.replicas[i], visits*spec.Part)
		for _, above := range st.After {
			if above == Source {
				c.first = append(c.first, st)
			} else {
				c.stages[above].next = append(c.stages[above].next, st)
			}
		}
		c.stages = append(c.stages, st)
	}
	c.priceSinks()
	for _, st := range c.stages {
		if len(st.next) == 1 && st.next[0].server == st.server {
			st.view.Later = []*policies.Queue{&st.next[0].view}
		}
	}
	return c
}

// priceSinks gives each last stage a pricing of its own, and tells the stages above that it is one of their sinks.
func (c *class) priceSinks() {
	for i, st := range c.stages {
		if len(st.next) > 0 {
			continue
		}
		if t := c.flow.sinks[i]; t != nil && c.Cost == c.flow.Cost {
			st.pricing = newPricing(c, st.Cost, t)
		} else {
			st.pricing = newPricing(c, c.Cost, nil)
		}
		c.sinks, st.sinks = append(c.sinks, st.pricing), []*pricing{st.pricing}
	}
	for _, st := range slices.Backward(c.stages) {
		for _, next := range st.next {
			for _, p := range next.sinks {
				if !slices.Contains(st.sinks, p) {
					st.sinks = append(st.sinks, p)
				}
			}
		}
		for _, p := range st.sinks {
			p.way = append(p.way, st)
		}
	}
}

// deliver ends a message that has left a last stage, and gives it to the flow's subscribers.
func (c *class) deliver(m *message, p *pricing) {
	f := c.flow
	delay := f.sim.now - m.Born
	if c.Patience > 0 && delay >= c.Patience {
		c.lose(m.caller, p, delay, false)
		return
	}
	cost := p.cost.Cost(delay)
	for _, t := range c.tallies[m.kind] {
		t.deliver(delay, cost, delay <= p.knee)
	}
	if p.tally != nil {
		p.tally.deliver(delay, cost, delay <= p.knee)
	}
	if p.objective != nil {
		p.noteEnd(delay > p.knee, delay > p.objective.CloseAfter())
	}
	if len(f.subscribers) > 0 {
		id := m.dice.Next()
		for _, subscriber := range f.subscribers {
			subscriber.tally.born++
			subscriber.admit(m.Born, id)
		}
	}
}

func (c *class) lose(from caller, p *pricing, age time.Duration, failed bool) {
	for _, t := range c.tallies[from.kind] {
		t.lose(p.cost.DropCost(age), failed)
	}
	if p.noteEnd(true, true); p.tally != nil {
		p.tally.lose(p.cost.DropCost(age), failed)
	}
}

// enter counts a message in. An objective has its rounds while there are any.
func (c *class) enter() {
	c.present++
	for _, p := range c.pursued {
		p.awaitRound()
	}
}

func (c *class) leave() {
	c.present--
	c.flow.sim.backlog--
}
