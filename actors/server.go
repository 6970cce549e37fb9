package actors

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/policies"
)

const (
	// staleness is how old a picker's index may be.
	staleness = time.Millisecond
	// guardShare is the part of a server that goes round the queues that its policy passes over.
	guardShare = 0.01
)

// server is a pool of workers, and the queues that compete for them.
//
// A worker is a slot, not a goroutine. Whichever goroutine holds a slot may run
// a train, and one that has to wait hands its slot on.
type server struct {
	engine  *Engine
	pid     *actor.PID
	name    string
	workers int
	picker  policies.Picker
	tenants map[string]*tenant

	ready     int         // queues that the picker has
	wanted    atomic.Bool // ready > 0, for Yield to read without the lock
	lingering atomic.Bool // a worker is looking for an offer; see linger
	free      []*slot
	seeking   int // slots whose holders are about to pick
	resting   []*worker
	busy      time.Duration
}

// tenant is a flow on a server. In a cluster several jobs may be parts of it.
type tenant struct {
	policies.Flow
	queues int
}

// slot is the right to run one train on a server.
type slot struct {
	breathAt time.Duration // when its holder must next let other goroutines run
	freedAt  time.Duration
}

func newServer(e *Engine, name string, workers int) *server {
	picker := e.config.Policy.NewPicker(policies.Server{Workers: workers, Staleness: staleness})
	s := &server{
		engine: e, name: name, workers: workers,
		picker: policies.Guard(picker, guardShare), tenants: map[string]*tenant{},
	}
	for range workers {
		s.free = append(s.free, new(slot))
	}
	return s
}

// takesSpares reports whether a held worker may be replaced. A named server
// stands for something scarce, so it never exceeds its workers.
func (s *server) takesSpares() bool { return s.name == graph.CPU }

func (s *server) attach(q *queue) {
	g := q.job.graph
	if s.tenants[g.Name] == nil {
		s.tenants[g.Name] = &tenant{Flow: policies.Flow{Name: g.Name, Share: g.Share}}
	}
	s.tenants[g.Name].queues++
	q.view.Flow = &s.tenants[g.Name].Flow
	s.engine.queues++
}

func (s *server) detach(q *queue) {
	name := q.job.graph.Name
	if s.tenants[name].queues--; s.tenants[name].queues == 0 {
		delete(s.tenants, name)
	}
	s.engine.queues--
}

func (s *server) offer(q *queue) {
	q.offered = true
	s.picker.Add(&q.view, s.engine.now)
	s.ready++
	if s.lingering.Load() {
		s.lingering.Store(false)
	}
	s.wake()
}

func (s *server) withdraw(q *queue) {
	q.offered = false
	s.picker.Remove(&q.view)
	s.ready--
}

// wake finds a worker for each ready queue, as far as there are slots.
func (s *server) wake() {
	for s.ready > s.seeking && len(s.free) > 0 {
		s.seeking++
		s.rouse(assignment{slot: s.takeSlot()})
	}
	if wanted := s.ready > s.seeking; wanted != s.wanted.Load() {
		s.wanted.Store(wanted)
	}
}

// takeSlot returns a free slot, or nil.
func (s *server) takeSlot() *slot {
	if len(s.free) == 0 {
		return nil
	}
	slot := pop(&s.free)
	if s.engine.now-slot.freedAt > restAsBreath {
		slot.breathAt = s.engine.now + breathInterval
	}
	return slot
}

func (s *server) release(slot *slot) {
	slot.freedAt = s.engine.now
	s.free = append(s.free, slot)
	s.wake()
}

// pick ends the seeking of a slot's holder: it starts, on that slot, the train
// that the policy wants next. It returns nil, and frees the slot, if there is none.
func (s *server) pick(slot *slot) *train {
	if s.ready == 0 {
		s.seeking--
		s.release(slot)
		return nil
	}
	view, position := s.picker.Pick(s.engine.now)
	q := view.Messages.(*queue)
	q.offered = false
	s.ready--
	s.seeking--
	t := q.nextTrain(position)
	t.start(slot)
	s.wake()
	return t
}

func (s *server) stats() graph.ServerStats {
	stats := graph.ServerStats{
		Name: s.name, Node: s.engine.config.Node, Workers: s.workers, Busy: s.busy,
		Shares: make(map[string]float64, len(s.tenants)),
	}
	for name, tenant := range s.tenants {
		stats.Shares[name] = tenant.Share
	}
	return stats
}

// pop removes and returns the last element.
func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	(*stack)[last] = nil
	*stack = (*stack)[:last]
	return top
}
