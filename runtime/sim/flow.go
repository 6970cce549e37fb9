package sim

import (
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
)

type flow struct {
	*Flow
	sim         *simulation
	classes     []*class   // one, if it has none
	replicas    []replicas // by stage
	sinks       []*tally   // by stage; nil unless it has a cost of its own
	tenancies   []*tenancy
	subscribers []*flow

	births *chance.Births
	timer  timer
	factor float64 // on the rate, at the last birth

	tally tally
	gate  *gate // nil without burst control
}

func newFlow(s *simulation, spec *Flow, servers map[string]*server) *flow {
	f := &flow{Flow: spec, sim: s, births: chance.NewBirths(spec.Name, spec.Arrivals, s.config.Seed), factor: -1, tally: newTally()}
	f.timer.fire = f.born
	f.replicas, f.sinks = make([]replicas, len(spec.Stages)), make([]*tally, len(spec.Stages))
	for i, st := range spec.Stages {
		if f.replicas[i].count = st.replicasOn(servers[st.Server].Server); st.Cost != (qos.Func{}) {
			f.sinks[i] = new(newTally())
		}
	}
	classes, whole := spec.Classes, 0.0
	if len(classes) == 0 {
		classes = []Class{{Part: 1, Cost: spec.Cost, Tenants: spec.Tenants, Patience: spec.Patience}}
	}
	for _, c := range classes {
		whole += c.Part
	}
	for _, c := range classes {
		c.Part /= whole
		f.classes = append(f.classes, newClass(f, c, servers))
	}
	for _, other := range s.flows {
		if other.Name == spec.Subscribes {
			other.subscribers = append(other.subscribers, f)
		}
	}
	return f
}

func (f *flow) awaitBirth() {
	if f.births.At <= f.sim.lastBirth && f.Subscribes == "" {
		f.sim.calendar.set(&f.timer, f.births.At)
	}
}

// born brings one batch into being.
func (f *flow) born() {
	s := f.sim
	batch := min(int64(f.Arrivals.Batch), s.unborn)
	if batch == 0 {
		return
	}
	if f.factor != f.births.Factor {
		f.factor = f.births.Factor
		for _, tenancy := range f.tenancies {
			tenancy.server.notePeak()
		}
	}
	s.unborn -= batch
	f.tally.born += batch
	for range batch {
		if id := f.births.Dice.Next(); f.gate == nil || f.gate.pass(id) {
			f.admit(s.now, id)
		}
	}
	f.births.Advance()
	f.awaitBirth()
}

// admit passes a message from the source to the first stages of its class.
func (f *flow) admit(born time.Duration, id uint64) {
	c, from := f.whose(id)
	for _, st := range c.first {
		st.send(policies.Message{Born: born, Arrived: f.sim.now}, id, from)
	}
}

// whose draws the class and the tenant of a new message, and counts it as theirs.
func (f *flow) whose(id uint64) (c *class, from caller) {
	if c = f.classes[0]; len(f.classes) > 1 {
		i, _ := chance.Choose(id, "class", f.Classes, func(c *Class) float64 { return c.Part })
		c = f.classes[i]
	}
	if len(c.Tenants) > 0 {
		kind, within := chance.Choose(id, "tenant", c.Tenants, func(t *Tenant) float64 { return t.Part })
		from = caller{int32(within * float64(c.Tenants[kind].Count)), uint8(kind)}
	}
	for _, t := range c.tallies[from.kind][1:] {
		t.born++
	}
	return c, from
}
