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
// a train, and one that has to wait gives its slot up.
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
	seeking   int // goroutines that are about to pick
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
	breaths
	freedAt time.Duration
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
	for s.ready > s.seeking && len(s.free) > s.seeking {
		s.seeking++
		s.rouse(nil)
	}
	if wanted := s.ready > s.seeking; wanted != s.wanted.Load() {
		s.wanted.Store(wanted)
	}
}

// release frees a slot. It is on top, for its holder to take again if it picks at once.
func (s *server) release(slot *slot) {
	slot.freedAt = s.engine.now
	s.free = append(s.free, slot)
}

// pick ends a goroutine's seeking: it starts the train that the policy wants
// next. It returns nil if there is none, or no slot for it.
func (s *server) pick() *train {
	if s.ready == 0 || len(s.free) == 0 {
		s.stopSeeking()
		return nil
	}
	now, slot := s.engine.now, pop(&s.free)
	if now-slot.freedAt > restAsBreath {
		slot.rested(now)
	}
	view, position := s.picker.Pick(now)
	q := view.Messages.(*queue)
	q.offered = false
	s.ready--
	s.seeking--
	t := q.nextTrain(position, slot)
	s.wake()
	return t
}

func (s *server) stopSeeking() {
	s.seeking--
	s.wake()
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
