package sim

import (
	"math"
	"time"

	"github.com/actord/actord/policies"
)

// A pool gives each free worker the message that the policy picks.
type pool struct {
	*server
	picker policies.Picker
	ready  int // queues that the picker has
	idle   []*worker
	busy   int

	turn     time.Duration // between calls, if the server has a rate
	nextTurn timer         // is set until the next may start
}

type worker struct {
	timer   timer
	stage   *stage
	message message
	turn    time.Duration // the service that it is giving now
}

func newPool(s *server) *pool {
	picker := s.sim.config.Policy.NewPicker(policies.Server{Workers: s.Workers})
	p := &pool{server: s, picker: picker}
	if p.nextTurn.fire = p.wake; s.Rate > 0 {
		p.turn = time.Duration(math.Ceil(1e9 / s.Rate))
	}
	return p
}

func (p *pool) enqueued(st *stage) {
	p.offer(st)
	if p.busy < p.Workers {
		p.wake()
	}
}

func (p *pool) offer(st *stage) {
	if !st.offered && st.Len() > 0 && st.backingOff == 0 && st.mayStart() {
		st.offered = true
		p.ready++
		p.picker.Add(&st.view, p.sim.now)
	}
}

func (p *pool) withdraw(st *stage) {
	if st.offered {
		p.picker.Remove(&st.view)
		st.offered = false
		p.ready--
	}
}

// review follows a change in how many replicas are free.
func (p *pool) review(r *replicas) {
	for _, st := range r.stages {
		if p.offer(st); !st.mayStart() {
			p.withdraw(st)
		}
	}
}

// putBack may change the queue's head, so the picker must see it afresh.
func (p *pool) putBack(st *stage, m *message) {
	p.withdraw(st)
	st.queue.restore(m)
	p.offer(st)
}

func (p *pool) decide() {
	s := p.sim
	for p.ready > 0 && p.busy < p.Workers && p.nextTurn.slot == 0 {
		view, position := p.picker.Pick(s.now)
		st := view.Messages.(*stage)
		st.offered = false
		p.ready--
		if (st.flow.DropExpired || st.class.Patience > 0) && st.dropUnwanted() {
			p.withdraw(st) // a drop may have let in the next of its key
			if position = 0; st.Len() == 0 {
				p.picker.Charge(view, 0, s.now)
				continue
			}
		}
		w := p.takeWorker()
		for _, pursued := range st.class.pursued {
			pursued.round.Contested = pursued.round.Contested || p.ready > 0
		}
		w.stage = st
		st.take(position, &w.message)
		st.replicas.running++
		p.review(st.replicas)

		w.turn = time.Duration(w.message.remaining)
		if p.turn > 0 {
			s.calendar.set(&p.nextTurn, s.now+p.turn)
		} else if s.model.Slice > 0 {
			w.turn = min(w.turn, s.model.Slice)
		}
		s.calendar.set(&w.timer, s.now+w.turn)
	}
}

func (p *pool) takeWorker() *worker {
	p.busy++
	if last := len(p.idle) - 1; last >= 0 {
		w := p.idle[last]
		p.idle = p.idle[:last]
		return w
	}
	w := &worker{}
	w.timer.fire = func() { p.endTurn(w) }
	return w
}

func (p *pool) endTurn(w *worker) {
	st := w.stage
	st.replicas.running--
	p.picker.Charge(&st.view, w.turn, p.sim.now)
	if w.message.remaining -= float64(w.turn); w.message.remaining <= 0 {
		if p.turn == 0 && st.turns.Tenants() > 1 { // tenants share time, unless it is turns that are scarce
			st.turns.Charge(w.message.name(), float64(w.message.service)/float64(st.Service))
		}
		st.finish(&w.message)
	} else {
		p.putBack(st, &w.message)
	}
	p.review(st.replicas)
	p.busy--
	p.idle = append(p.idle, w)
	p.wake()
}
