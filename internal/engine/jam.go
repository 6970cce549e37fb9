package engine

import (
	"maps"
	"slices"

	"github.com/actord/actord/internal/graph"
)

// A call on a named server may hold what the server stands for, such as a
// connection. So it keeps its worker while it waits in emit. If every worker is
// kept so, and the room that they wait for could only be made on that server, or
// on another in the same state, the servers are jammed. One call is then let off:
// its lanes grow, so that it can return.

// maxOverflow is the most messages that such a lane holds.
const maxOverflow = 1 << 20

// makeRoomHoldingWorker reports false if room can be made only by giving the worker up.
func (t *Train) makeRoomHoldingWorker(full *lane) bool {
	if t.overflows && (full.written < full.size || full.grow(maxOverflow)) {
		return true
	}
	if t.overflows = false; t.slot == nil { // it was cancelled, so its output is dropped at once
		return false
	}
	t.holdWorker()
	if t.rewind(); full.written < full.size || full.grow(maxOverflow) {
		return true
	}
	p := t.pool
	p.engine.logger.Warn("a call waits for room that only its own server can make, so another call runs beside it; "+
		"give the stages servers of their own, or emit less in a call",
		"flow", p.job.Graph.Name, "stage", p.Name, "server", p.Server, "limit", maxOverflow)
	return false
}

// holdWorker returns when the train's lanes have been sent, or it may overflow.
func (t *Train) holdWorker() {
	s, e := t.pool.server, t.pool.engine
	t.stamp(e.now)
	t.state, s.holders = holdingWorker, append(s.holders, t)
	t.pool.forward(t)
	s.relieve()
	e.mu.Unlock()
	<-t.resumed
	e.lock()
}

// letGo ends holdWorker.
func (t *Train) letGo() {
	s := t.pool.server
	i := slices.Index(s.holders, t)
	t.state, s.holders = running, slices.Delete(s.holders, i, i+1)
	t.resumed <- struct{}{}
}

func (s *Server) blocked() bool { return len(s.holders) >= s.workers && s.ready > 0 }

// relieve lets a call overflow, if the server has just become part of a jam.
func (s *Server) relieve() {
	if !s.blocked() {
		return
	}
	jammed := map[string]*Server{}
	for name, other := range s.engine.servers {
		if other.blocked() {
			jammed[name] = other
		}
	}
	for before := -1; before != len(jammed); {
		before = len(jammed)
		maps.DeleteFunc(jammed, func(_ string, other *Server) bool {
			return slices.ContainsFunc(other.holders, func(t *Train) bool { return !t.mayWaitFor(jammed) })
		})
	}
	if jammed[s.name] != nil {
		t := s.holders[0]
		t.overflows = true
		t.Attention.Swap(true) // so that it waits for room as soon as the call has returned
		t.letGo()
	}
}

// mayWaitFor reports whether the room that a train wants could depend on one of the servers.
func (t *Train) mayWaitFor(servers map[string]*Server) bool {
	p := t.pool
	if p.job.CallsOut() || p.job.durable() || t.older != nil && !p.Unordered && (p.sorter != nil || p.inbox.resumable.len() > 0 || p.trains.first.state == holdingWorker) {
		return len(servers) > 0
	}
	for below := range t.Stage.Below {
		// Another node's servers may in turn be waiting for ours.
		if servers[below.Server] != nil || below.Server != graph.CPU && p.job.Graph.Whole != nil {
			return true
		}
	}
	return false
}
