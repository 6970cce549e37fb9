package sim

import (
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/policies"
)

type flow struct {
	*Flow
	sim       *simulation
	stages    []*stage
	first     []*stage // those that the source feeds
	tenancies []*tenancy

	births *chance.Births
	timer  timer
	factor float64 // on the rate, at the last birth

	reporter reporter
	tally    tally
	gate     *gate // nil without burst control
}

func newFlow(s *simulation, spec *Flow, servers map[string]*server) *flow {
	f := &flow{Flow: spec, sim: s, births: chance.NewBirths(spec.Name, spec.Arrivals, s.config.Seed), factor: -1, tally: newTally(spec.Cost)}
	f.timer.fire = f.born
	for i, visits := range spec.visits() {
		st := newStage(f, &spec.Stages[i], servers[spec.Stages[i].Server], visits)
		for _, above := range st.After {
			if above == Source {
				f.first = append(f.first, st)
			} else {
				f.stages[above].next = append(f.stages[above].next, st)
			}
		}
		f.stages = append(f.stages, st)
	}
	for _, st := range f.stages {
		if len(st.next) == 1 && st.next[0].server == st.server {
			st.view.Later = []*policies.Queue{&st.next[0].view}
		}
	}
	return f
}

func (f *flow) start() {
	f.startReports()
	f.awaitBirth()
}

func (f *flow) awaitBirth() {
	if f.births.At <= f.sim.lastBirth {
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

// admit passes a message from the source to the flow's first stages.
func (f *flow) admit(born time.Duration, id uint64) {
	for _, st := range f.first {
		st.send(policies.Message{Born: born, Arrived: f.sim.now}, id)
	}
}
