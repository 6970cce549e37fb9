package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/ratelimit"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
)

// maxSlots keeps a run of a few messages over years from taking hours.
const maxSlots = 10_000_000

// A predictor measures each slot for the controller, and applies its limits.
type predictor struct {
	sim        *simulation
	controller *burstcontrol.Controller
	slot       time.Duration
	servers    []burstcontrol.Server
	timer      timer
}

func (s *simulation) startBurstControl() error {
	if s.config.Burst == nil || s.config.Burst.Mode == burst.Off {
		return nil
	}
	config, err := s.config.Burst.Resolve()
	if err != nil {
		return err
	}
	p := &predictor{sim: s, slot: config.Slot}
	if p.controller, err = burstcontrol.NewController(config); err != nil {
		return err
	}
	rate := 0.0
	for _, f := range s.flows {
		rate += f.birthRate()
		f.gate = &gate{flow: f, bucket: ratelimit.New(p.slot, f.Cost)}
		f.gate.seen = f.rows()
		f.gate.timer.fire = f.gate.release
	}
	if cmp.Or(s.model.For.Seconds(), float64(s.model.Messages)/rate) > maxSlots*p.slot.Seconds() {
		return p.tooLong()
	}
	for _, server := range s.servers {
		p.servers = append(p.servers, burstcontrol.Server{Name: server.Name, Workers: server.Workers, Policy: s.config.Policy.Name()})
	}
	p.timer.fire = p.step
	s.calendar.set(&p.timer, p.slot)
	return nil
}

func (p *predictor) tooLong() error {
	return fmt.Errorf("the run is longer than %d slots of %v, the limit under burst control; lengthen burst.slot", maxSlots, p.slot)
}

func (p *predictor) step() {
	s := p.sim
	m := burstcontrol.Measurement{End: time.Unix(0, int64(s.now)).UTC(), Servers: p.servers}
	for _, f := range s.flows {
		m.Flows = append(m.Flows, f.gate.measure())
	}
	out, err := p.controller.Step(m)
	if err != nil {
		s.err = err
		return
	}
	s.decisions = append(s.decisions, out.Decisions...)
	for i, f := range s.flows {
		f.gate.bucket.SetRate(s.now, out.Flows[i].Limit)
		f.gate.release()
	}
	if s.now/p.slot > 2*maxSlots {
		s.err = p.tooLong()
	}
	if slices.ContainsFunc(s.flows, func(f *flow) bool { return s.unborn > 0 && f.timer.slot != 0 || f.gate.held.size > 0 }) {
		s.calendar.set(&p.timer, s.now+p.slot)
	}
}

// A gate applies a flow's limit to the messages that are born.
type gate struct {
	flow   *flow
	bucket ratelimit.Bucket
	held   queue
	timer  timer

	// The totals at the end of the last slot.
	seen []stats.Row
}

// pass reports whether a new message may enter. If not, it is dropped or held.
func (g *gate) pass(id uint64) bool {
	f, s := g.flow, g.flow.sim
	if g.held.size == 0 {
		if taken, _ := g.bucket.Take(s.now, 1); taken == 1 {
			return true
		}
	}
	if f.Sheddable {
		c, from := f.whose(id)
		for _, sink := range c.sinks {
			c.lose(from, sink, 0, false)
		}
	} else if s.hold(f.classes[0].first[0]) {
		*g.held.push() = message{Message: policies.Message{Born: s.now}, dice: chance.Dice(id)}
		g.release()
	}
	return false
}

// release admits the held messages that the limit has room for.
func (g *gate) release() {
	s := g.flow.sim
	for g.held.size > 0 {
		if taken, wait := g.bucket.Take(s.now, 1); taken == 0 {
			s.calendar.set(&g.timer, s.now+wait)
			return
		}
		m := *g.held.at(0)
		g.held.remove(0)
		s.backlog--
		g.flow.admit(m.Born, uint64(m.dice))
	}
	s.calendar.cancel(&g.timer)
}

// measure returns what has happened since it was last called.
func (g *gate) measure() burstcontrol.Flow {
	f, before := g.flow, g.seen
	g.seen = f.rows()
	job := stats.JobSurvey{Flow: f.Name, Share: f.tenancies[0].view.Share, NeverHeld: f.DropExpired && !f.Sheddable, Rows: g.seen, Costs: stats.Costs{"": f.Cost}}
	load, _ := job.Load(func(row int) (*stats.Row, float64) { return &before[row], 1 })
	load.BornAgo, load.Held = map[int]int{0: load.Offered}, g.held.size > 0
	return load
}

// rows returns the flow's counters as a live node has them, its source's first.
func (f *flow) rows() []stats.Row {
	rows := make([]stats.Row, 1+len(f.Stages))
	rows[0].Name, rows[0].In = strconv.Itoa(Source), f.tally.born
	for i, st := range f.Stages {
		r := &rows[i-Source]
		r.Name, r.Kind, r.Server, r.Link = strconv.Itoa(i), graph.Operator, st.Server, st.Link
		for _, c := range f.classes {
			own := c.stages[i]
			r.Served, r.Out, r.Service = r.Served+own.totals.Served, r.Out+own.emitted, r.Service+own.totals.Service
			r.Waiting += own.totals.Arrived - own.totals.Served - own.lost
		}
		for _, above := range st.After {
			r.Inputs = append(r.Inputs, strconv.Itoa(above))
		}
	}
	rows[len(f.Stages)].Outcome = stats.Outcome{Delivered: f.tally.delivered, OnTime: f.tally.onTime}
	return rows
}
