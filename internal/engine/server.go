package engine

import (
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/breath"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
)

const (
	// staleness is how old a picker's index may be.
	staleness = time.Millisecond
	// guardShare is the part of a server that goes round the inboxes that its policy passes over.
	guardShare = 0.01
)

// Server is a pool of workers, and the inboxes that compete for them.
//
// A worker is a slot, not a goroutine. Whichever goroutine holds a slot may run
// a train, and one that has to wait gives its slot up.
type Server struct {
	engine  *Engine
	name    string
	workers int
	picker  policies.Picker
	flows   map[string]*share
	turns   *turns // nil unless it has a rate

	ready     int         // contenders that could be picked now
	wanted    atomic.Bool // ready > 0, for Yield to read without the lock
	lingering atomic.Bool // a worker is looking for an offer; see linger
	slots     int         // more than workers, until those in use come back
	free      []*slot
	seeking   int // goroutines that are about to pick
	resting   []*worker
	holders   []*Train // see holdWorker

	busy         stopwatch
	available    time.Duration // as of configuredAt
	configuredAt time.Duration
}

// stopwatch adds up the time of calls, with those that are still running. Its sum may wrap round in between.
type stopwatch struct{ running, endsLessBeginnings time.Duration }

func (w *stopwatch) begin(now time.Duration) {
	w.running, w.endsLessBeginnings = w.running+1, w.endsLessBeginnings-now
}
func (w *stopwatch) end(now time.Duration) {
	w.running, w.endsLessBeginnings = w.running-1, w.endsLessBeginnings+now
}

func (w *stopwatch) read(now time.Duration) time.Duration {
	return w.endsLessBeginnings + w.running*now
}

// share is a flow on a server. In a cluster several jobs may be parts of it.
type share struct {
	policies.Flow
	inboxes int
}

// slot is the right to run one train on a server.
type slot struct {
	rhythm  breath.Rhythm
	freedAt time.Duration
}

// AddServer adds a server, which must be configured before any job is prepared.
func (e *Engine) AddServer(name string) *Server {
	e.servers[name] = &Server{engine: e, name: name, flows: map[string]*share{}}
	return e.servers[name]
}

// Configure sets the server's policy and workers. Trains that are running go on.
func (s *Server) Configure(policy policies.Policy, workers int) {
	picker := policies.Guard(policy.NewPicker(policies.Server{Workers: workers, Staleness: staleness}), guardShare)
	e := s.engine
	e.lock()
	defer e.mu.Unlock()
	for _, j := range e.jobs {
		for _, stage := range j.Stages {
			for _, p := range stage.pools {
				for c := range p.contenders {
					if stage.server == s && c.offered && (s.turns == nil || c.line != nil) {
						s.picker.Remove(&c.view)
						picker.Add(&c.view, e.now)
					}
				}
			}
		}
	}
	s.available, s.configuredAt = s.availableBy(e.now), e.now
	if s.picker == nil {
		s.configuredAt = 0
	}
	for s.picker, s.workers = picker, workers; s.slots < workers; s.slots++ {
		s.free = append(s.free, new(slot))
	}
	for ; s.slots > workers && len(s.free) > 0; s.slots-- {
		pop(&s.free)
	}
	s.wake()
}

func (s *Server) availableBy(now time.Duration) time.Duration {
	return time.Duration(min(float64(s.available)+float64(now-s.configuredAt)*float64(s.workers), 1<<62))
}

// SetShares gives flows, by name, their shares of the server. Others keep theirs.
func (s *Server) SetShares(shares map[string]float64) {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	for name, weight := range shares {
		if f := s.flows[name]; f != nil {
			f.Share = weight
		}
	}
}

// takesSpares reports whether a held worker may be replaced. A named server
// stands for something scarce, so it never exceeds its workers.
func (s *Server) takesSpares() bool { return s.name == graph.CPU }

func (s *Server) attach(p *pool) {
	g := p.job.Graph
	if s.flows[g.Name] == nil {
		s.flows[g.Name] = &share{Flow: policies.Flow{Name: g.Name, Share: g.Share}}
	}
	s.flows[g.Name].inboxes++
	for c := range p.contenders {
		c.view.Flow = &s.flows[g.Name].Flow
	}
}

func (s *Server) detach(p *pool) {
	name := p.job.Graph.Name
	if s.flows[name].inboxes--; s.flows[name].inboxes == 0 {
		delete(s.flows, name)
	}
}

func (s *Server) offer(c *contender) {
	c.offered = true
	s.pickerOf(c).Add(&c.view, s.engine.now)
	s.count(c, 1)
	if s.lingering.Load() {
		s.lingering.Store(false)
	}
	s.wake()
	s.relieve()
}

func (s *Server) withdraw(c *contender) {
	c.offered = false
	s.pickerOf(c).Remove(&c.view)
	s.count(c, -1)
}

// wake finds a worker for each ready inbox, as far as there are slots.
func (s *Server) wake() {
	for s.ready > s.seeking && len(s.free) > s.seeking {
		s.seeking++
		s.rouse(nil)
	}
	if wanted := s.ready > s.seeking; wanted != s.wanted.Load() {
		s.wanted.Store(wanted)
	}
}

// release frees a slot. It is on top, for its holder to take again if it picks at once.
func (s *Server) release(slot *slot) {
	if s.slots > s.workers {
		s.slots--
		return
	}
	slot.freedAt = s.engine.now
	s.free = append(s.free, slot)
}

// pick ends a goroutine's seeking: it starts the train that the policy wants
// next. It returns nil if there is none, or no slot for it.
func (s *Server) pick() *Train {
	if s.ready == 0 || len(s.free) == 0 {
		s.stopSeeking()
		return nil
	}
	now, slot := s.engine.now, pop(&s.free)
	if now-slot.freedAt > restAsBreath {
		slot.rhythm.Rested(now)
	}
	view, position := s.nextPicker().Pick(now)
	var c *contender
	if in, plain := view.Messages.(*inbox); plain {
		c = &in.contender
	} else {
		c = &view.Messages.(*line).contender
	}
	c.offered = false
	if s.count(c, -1); s.ready > 0 {
		c.pool.contested++
	}
	s.seeking--
	t := c.nextTrain(position, slot)
	t.picked = c
	s.wake()
	return t
}

func (s *Server) stopSeeking() {
	s.seeking--
	s.wake()
}

// Stats returns the server's state.
func (s *Server) Stats() stats.Server {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	row := stats.Server{
		Name: s.name, Node: s.engine.node, Workers: s.workers, Busy: s.busy.read(s.engine.elapsed()), Available: s.availableBy(s.engine.elapsed()),
		Shares: make(map[string]float64, len(s.flows)),
	}
	if s.turns != nil {
		row.Rate = 1 / s.turns.interval.Seconds()
	}
	for name, f := range s.flows {
		row.Shares[name] = f.Share
	}
	return row
}
