package sim

import (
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
}

type worker struct {
	timer   timer
	stage   *stage
	message message
	turn    time.Duration // the service that it is giving now
}

func newPool(s *server) *pool {
	picker := s.sim.config.Policy.NewPicker(policies.Server{Workers: s.Workers})
	return &pool{server: s, picker: picker}
}

func (p *pool) enqueued(st *stage) {
	p.offer(st)
	if p.busy < p.Workers {
		p.wake()
	}
}

func (p *pool) offer(st *stage) {
	if !st.offered && st.queue.size > 0 {
		st.offered = true
		p.ready++
		p.picker.Add(&st.view, p.sim.now)
	}
}

func (p *pool) decide() {
	s := p.sim
	for p.ready > 0 && p.busy < p.Workers {
		view, position := p.picker.Pick(s.now)
		st, w := view.Messages.(*stage), p.takeWorker()
		st.offered = false
		p.ready--
		w.stage, w.message = st, *st.queue.at(position)
		st.queue.remove(position)
		p.offer(st)

		w.turn = time.Duration(w.message.remaining)
		if s.model.Slice > 0 {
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
	p.picker.Charge(&st.view, w.turn, p.sim.now)
	if w.message.remaining -= float64(w.turn); w.message.remaining <= 0 {
		st.finish(&w.message)
	} else {
		// The queue's head may change, so the picker must see it afresh.
		if st.offered {
			p.picker.Remove(&st.view)
			st.offered = false
			p.ready--
		}
		st.queue.restore(&w.message)
		p.offer(st)
	}
	p.busy--
	p.idle = append(p.idle, w)
	p.wake()
}
