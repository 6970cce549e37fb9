package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	// A part stays on a node that is leaving for firstChance, or for lastChance if
	// it has nowhere else to go. When a whole cluster is stopped at once, the owner's
	// order to drain comes within that, and the part can finish where it is.
	firstChance = 100 * time.Millisecond
	lastChance  = 500 * time.Millisecond

	// A part that has not been measured counts as this much load, and a
	// neighbour on the same node as that much less.
	assumedLoad   = 0.25
	neighbourPull = 0.05
)

// suits reports whether a node can be given a spread part.
func (j *Job) suits(w *World, n Node) bool {
	return n.ID == w.Self.ID || !n.Leaving && n.Flows[j.Flow] == j.Fingerprint
}

// place finds a node for each part that has none, and moves those that should.
func (j *Job) place(w *World) {
	// The owner's sources start last, when every node that is there has agreed.
	for _, own := range []bool{false, true} {
		for i, planned := range j.Layout.Parts {
			switch {
			case planned.Stays() != own, j.parts[i].finished, j.Over:
			case j.Places[i].Host != uuid.Nil:
				j.moveIfDue(w, i)
			case !own || !j.Starting():
				j.findHost(w, i)
			}
		}
	}
}

func (j *Job) findHost(w *World, i int) {
	if host, ok := j.choose(w, i); ok {
		j.assign(i, host)
		return
	}
	p, planned := &j.parts[i], j.Layout.Parts[i]
	refusers, reasons, waited := map[string]bool{}, []string{}, w.Now-p.since
	for _, r := range p.refusals {
		refusers[r.node], reasons = true, append(reasons, fmt.Sprintf("node %q refused it: %s", r.node, r.reason))
	}
	switch names := j.Layout.Names(i); {
	case (!p.ran || planned.Spread) && len(refusers) >= max(len(planned.Nodes), 1): // one that has run may wait for its node to be put right
		slices.Sort(reasons)
		j.Refused = true
		j.Fail(w.Now, fmt.Errorf("flow %q: %s", j.Flow, strings.Join(reasons, "; ")))
	case j.Draining && !planned.Fed:
		p.finished = true
		j.vacate(i, w.Now)
	case w.Self.Leaving && waited > w.FailAfter:
		j.Fail(w.Now, fmt.Errorf("flow %q cannot drain: stages %q have had none of the nodes %q to run on for %v",
			j.Flow, names, planned.Nodes, waited.Round(time.Second)))
	case !p.warned && waited >= time.Second:
		p.warned = true
		j.note(true, "stages are waiting for a node that has registered their flow", "stages", names, "nodes", planned.Nodes)
	}
}

// choose returns the best node for a part, if any will do.
func (j *Job) choose(w *World, i int) (Node, bool) {
	p, planned := &j.parts[i], j.Layout.Parts[i]
	willing := slices.DeleteFunc(slices.Clone(w.Live), func(n Node) bool {
		_, refused := p.refusals[n.ID]
		return refused || n.ID != w.Self.ID && (n.Leaving || n.Flows[j.Flow] == "") || planned.Spread && !j.suits(w, n)
	})
	find := func(id uuid.UUID) int { return slices.IndexFunc(willing, func(n Node) bool { return n.ID == id }) }
	best := -1
	switch {
	case planned.Spread:
		if best = find(p.work.target); best < 0 && len(willing) > 0 {
			return slices.MinFunc(willing, func(a, b Node) int { return cmp.Compare(j.burden(w, a, i), j.burden(w, b, i)) }), true
		}
	case planned.Stays(), p.ran && !planned.Fed: // all that is left of the latter is output to send
		best = find(w.Self.ID)
	default:
		for _, name := range planned.Nodes {
			if best = find(j.Places[i].Host); best < 0 || willing[best].Name != name {
				best = slices.IndexFunc(willing, func(n Node) bool { return n.Name == name })
			}
			if best >= 0 {
				break
			}
		}
	}
	if best < 0 {
		return Node{}, false
	}
	return willing[best], true
}

// burden says how poor a home a node would be for a spread part.
func (j *Job) burden(w *World, n Node, i int) float64 {
	burden := n.Load
	for _, other := range w.Jobs {
		for k, p := range other.parts {
			host := other.Places[k].Host
			if staying := host == uuid.Nil && other.Layout.Parts[k].Stays() && n.ID == w.Self.ID; (host == n.ID || staying) && !p.work.measured {
				burden += assumedLoad
			}
		}
	}
	for _, sibling := range j.Layout.Homes[j.Layout.Parts[i].Stages[0]] {
		if j.Places[sibling].Host == n.ID {
			burden++ // replicas are there to run side by side
		}
	}
	return burden - j.pull(n, i)
}

func (j *Job) pull(n Node, i int) float64 {
	for _, number := range j.Layout.Parts[i].Routes {
		if r := j.Layout.Routes[number]; j.Places[r.From+r.To-i].Host == n.ID {
			return neighbourPull
		}
	}
	return 0
}

// moveIfDue suspends a part whose node is leaving, or is only its standby.
func (j *Job) moveIfDue(w *World, i int) {
	p, planned := &j.parts[i], j.Layout.Parts[i]
	if !p.confirmed || j.Places[i].Suspend {
		return
	}
	if host := w.node(j.Places[i].Host); host.ID == w.Self.ID || !host.Leaving {
		// Moving would end its sources, so a part that has some stays put.
		if len(planned.Nodes) > 0 && !planned.Sources && !j.Draining {
			if best, ok := j.choose(w, i); ok && best.ID != host.ID {
				j.suspend(i)
			}
		}
		return
	}
	if !p.leaving {
		p.leaving, p.since = true, w.Now
	}
	// A draining job's part may as well finish where it is, unless it could be
	// waiting on one that has no node.
	_, elsewhere := j.choose(w, i)
	stranded := j.any(func(other part, host uuid.UUID) bool { return host == uuid.Nil && !other.finished })
	finishing := j.Draining && !stranded && (w.Self.Leaving || !elsewhere)
	// One that has nowhere to go first takes what those above it must be rid of in order to leave.
	needed := !elsewhere && w.Now-p.since < w.FailAfter/2 && slices.ContainsFunc(planned.Routes, func(number int) bool {
		r := j.Layout.Routes[number]
		return r.To == i && j.Places[r.From].Suspend
	})
	if waited := w.Now - p.since; !finishing && !needed && (waited >= lastChance || waited >= firstChance && elsewhere) {
		j.suspend(i)
	}
}

func (j *Job) suspend(i int) { j.Places[i].Suspend, j.changed = true, true }
