package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// A part stays on a node that is leaving for firstChance, or for lastChance if
	// it has nowhere else to go. When a whole cluster is stopped at once, the owner's
	// order to drain comes within that, and the part can finish where it is.
	firstChance = 100 * time.Millisecond
	lastChance  = 500 * time.Millisecond

	// Spread parts are looked at every balanceInterval, and one is moved off a node
	// that is more than busyLoad busy if that lowers the higher load by minGain.
	balanceInterval = 5 * time.Second
	busyLoad        = 0.6
	minGain         = 0.15

	// A part that has not been measured counts as this much load, and a
	// neighbour on the same node as that much less.
	assumedLoad   = 0.25
	neighbourPull = 0.05
)

// suits reports whether a node can be given a spread part.
func (j *Job) suits(p *peer) bool {
	return p == j.node.self || !p.status.Leaving && p.status.Flows[j.plan.Flow] == j.plan.Fingerprint
}

// place finds a node for each part that has none, and moves those that should.
func (j *Job) place() {
	live := j.node.live()
	// The owner's sources start last, when every node that is there has agreed.
	for _, own := range []bool{false, true} {
		for part, piece := range j.layout.parts {
			switch s := &j.seats[part]; {
			case piece.stays() != own, s.finished, j.plan.Over:
			case s.host != nil:
				j.moveIfDue(part, live)
			case !own || !j.starting():
				j.seat(part, live)
			}
		}
	}
}

func (j *Job) seat(part int, live []*peer) {
	s, piece, n := &j.seats[part], j.layout.parts[part], j.node
	if host := j.choose(part, live); host != nil {
		j.assign(part, host)
		return
	}
	waited := n.clock.Now() - s.since
	switch names := j.layout.names(part); {
	case (!s.ran || piece.spread) && j.refusedByAll(part): // one that has run may wait for its node to be put right
		j.refused = true
		j.fail(fmt.Errorf("flow %q: %s", j.plan.Flow, strings.Join(slices.Sorted(maps.Values(s.refusals)), "; ")))
	case j.plan.Draining && !piece.fed:
		s.finished = true
		j.unseat(part)
	case n.self.status.Leaving && waited > n.config.FailAfter:
		j.fail(fmt.Errorf("flow %q cannot drain: stages %q have had none of the nodes %q to run on for %v",
			j.plan.Flow, names, piece.nodes, waited.Round(time.Second)))
	case !s.warned && waited >= time.Second:
		s.warned = true
		n.logger.Warn("stages are waiting for a node that has registered their flow", "flow", j.plan.Flow, "stages", names, "nodes", piece.nodes)
	}
}

func (j *Job) refusedByAll(part int) bool {
	refusers := map[string]bool{}
	for p := range j.seats[part].refusals {
		refusers[p.Name] = true
	}
	return len(refusers) >= max(len(j.layout.parts[part].nodes), 1)
}

// choose returns the best node for a part, or nil.
func (j *Job) choose(part int, live []*peer) *peer {
	s, piece, self := &j.seats[part], j.layout.parts[part], j.node.self
	willing := slices.DeleteFunc(slices.Clone(live), func(p *peer) bool {
		_, refused := s.refusals[p]
		return refused || p != self && (p.status.Leaving || p.status.Flows[j.plan.Flow] == "")
	})
	switch {
	case piece.spread:
		willing = slices.DeleteFunc(willing, func(p *peer) bool { return !j.suits(p) })
		if slices.Contains(willing, s.work.target) {
			return s.work.target
		}
		if len(willing) > 0 {
			return slices.MinFunc(willing, func(a, b *peer) int { return cmp.Compare(j.burden(a, part), j.burden(b, part)) })
		}
	case piece.stays(), s.ran && !piece.fed: // all that is left of the latter is output to send
		if slices.Contains(willing, self) {
			return self
		}
	default:
		for _, name := range piece.nodes {
			if s.host != nil && s.host.Name == name && slices.Contains(willing, s.host) {
				return s.host
			}
			if i := slices.IndexFunc(willing, func(p *peer) bool { return p.Name == name }); i >= 0 {
				return willing[i]
			}
		}
	}
	return nil
}

// burden says how poor a home p would be for a spread part.
func (j *Job) burden(p *peer, part int) float64 {
	burden := p.status.Load
	for _, other := range j.node.jobs {
		for i, s := range other.seats {
			staying := s.host == nil && other.layout.parts[i].stays() && p == j.node.self
			if (s.host == p || staying) && !s.work.measured {
				burden += assumedLoad
			}
		}
	}
	for _, sibling := range j.layout.homes[j.layout.parts[part].stages[0]] {
		if j.seats[sibling].host == p {
			burden++ // replicas are there to run side by side
		}
	}
	return burden - j.pull(p, part)
}

func (j *Job) pull(p *peer, part int) float64 {
	if slices.ContainsFunc(j.layout.routes, func(r route) bool {
		return r.from == part && j.seats[r.to].host == p || r.to == part && j.seats[r.from].host == p
	}) {
		return neighbourPull
	}
	return 0
}

// moveIfDue suspends a part whose node is leaving, or is only its standby.
func (j *Job) moveIfDue(part int, live []*peer) {
	s, piece, now := &j.seats[part], j.layout.parts[part], j.node.clock.Now()
	if !s.confirmed || j.plan.Places[part].Suspend {
		return
	}
	if s.host == j.node.self || !s.host.status.Leaving {
		// Moving would end its sources, so a part that has some stays put.
		if len(piece.nodes) > 0 && !piece.sources && !j.plan.Draining {
			if best := j.choose(part, live); best != nil && best != s.host {
				j.suspend(part)
			}
		}
		return
	}
	if !s.leaving {
		s.leaving, s.since = true, now
	}
	// A draining job's part may as well finish where it is, unless it could be
	// waiting on one that has no node.
	stranded := slices.ContainsFunc(j.seats, func(s seat) bool { return s.host == nil && !s.finished })
	finishing := j.plan.Draining && !stranded && (j.node.self.status.Leaving || j.choose(part, live) == nil)
	if waited := now - s.since; !finishing && (waited >= lastChance || waited >= firstChance && j.choose(part, live) != nil) {
		j.suspend(part)
	}
}

func (j *Job) suspend(part int) { j.plan.Places[part].Suspend, j.dirty = true, true }

// work is the measured load of a part.
type work struct {
	service  time.Duration // in all, when it was last looked at
	at       time.Duration
	workers  float64 // how many it has kept busy since the time before
	measured bool
	target   *peer // where it was last sent for balance
}

// balance measures the parts of the node's jobs, and makes the one move that
// most lowers the load of a busy node, if any does.
func (n *Node) balance() {
	type move struct {
		job  *Job
		part int
		to   *peer
	}
	var best move
	bestGain, now := minGain, n.clock.Now()
	for _, j := range n.jobs {
		for part := range j.seats {
			s := &j.seats[part]
			if s.host == nil || !s.confirmed {
				continue
			}
			w, service := &s.work, j.ledger.service(part)
			if w.at > 0 {
				w.workers, w.measured = float64(service-w.service)/float64(now-w.at), true
			}
			w.service, w.at, w.target = service, now, nil
			from := s.host.status
			if !j.layout.parts[part].spread || s.finished || j.plan.Draining || from.Load < busyLoad {
				continue
			}
			for _, p := range n.live() {
				if _, refused := s.refusals[p]; refused || p == s.host || !j.suits(p) {
					continue
				}
				after := max(from.Load-w.workers/float64(from.Workers), p.status.Load+w.workers/float64(p.status.Workers))
				if gain := from.Load - after + j.pull(p, part) - j.pull(s.host, part); gain > bestGain {
					best, bestGain = move{j, part, p}, gain
				}
			}
		}
	}
	if best.job != nil {
		best.job.seats[best.part].work.target = best.to
		best.job.suspend(best.part)
	}
}
