package sim

import (
	"time"

	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/objective"
	"github.com/actord/actord/qos"
)

// A pricing is the cost of one class at one last stage.
type pricing struct {
	class  *class
	cost   qos.Func
	knee   time.Duration
	priced qos.Func // by which it is scheduled
	tally  *tally   // nil unless the cost is the stage's own
	way    []*stage // the last stage, and all that lead to it

	objective *objective.Controller // nil unless it has one
	round     objective.Round
	timer     timer
}

func newPricing(c *class, cost qos.Func, t *tally) *pricing {
	p := &pricing{class: c, cost: cost, priced: cost, tally: t, objective: objective.New(cost), knee: chance.EndOfTime}
	if knee, ok := cost.Knee(); ok {
		p.knee = knee
	}
	if p.timer.fire = p.followObjective; p.objective != nil {
		p.priced, c.pursued = p.objective.Cost(), append(c.pursued, p)
	}
	return p
}

func (p *pricing) noteEnd(missed, closely bool) {
	if p.round.Finished++; missed {
		p.round.Missed++
	}
	if closely {
		p.round.Close++
	}
}

func (p *pricing) awaitRound() {
	if s := p.class.flow.sim; p.timer.slot == 0 {
		s.calendar.set(&p.timer, s.now+reportInterval)
	}
}

func (p *pricing) followObjective() {
	c, s := p.class, p.class.flow.sim
	for _, st := range p.way {
		if st.Len() > 0 {
			p.round.Oldest = max(p.round.Oldest, s.now-st.At(0).Born)
		}
	}
	p.round.Now = s.now
	p.objective.Observe(p.round)
	if p.round = (objective.Round{}); p.objective.Cost() != p.priced {
		p.priced = p.objective.Cost()
		s.reportUpFrom(c)
	}
	if c.present > 0 {
		p.awaitRound()
	}
}

func (p *pricing) unmet() (unmet bool) {
	if p.objective != nil {
		_, unmet = p.objective.Penalty()
	}
	return unmet
}
