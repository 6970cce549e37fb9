package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
)

// WindDown is Drain for all but the sources that other flows call.
func (s *Succession) WindDown() { s.drain(true) }

// Drain ends this node's part as the owner, once its run has drained. Under elections another node then takes over.
func (s *Succession) Drain() { s.drain(false) }

func (s *Succession) drain(takesCalls bool) {
	s.node.now(func() {
		if s.giveUp(); s.run != nil {
			s.run.drainOrAbort(takesCalls, "it is draining")
		}
	})
}

// Cancel stops the run on every node.
func (s *Succession) Cancel() {
	s.node.now(func() {
		if s.giveUp(); wake.Happened(s.done) {
			return
		}
		cancelled := fmt.Errorf("flow %q: %w", s.graph.Name, context.Canceled)
		if s.err = cmp.Or(s.err, cancelled); s.run != nil {
			s.run.placement.Stop(s.node.clock.Now(), cancelled)
		}
	})
}

// CallsOut reports whether a stage of the run has been seen to call a flow on this node.
func (s *Succession) CallsOut() bool {
	s.node.state.Lock()
	run := s.run
	s.node.state.Unlock()
	return run != nil && run.CallsOut()
}

// Done is closed when it has ended.
func (s *Succession) Done() <-chan struct{} { return s.done }

// Err says, after Done, why it ended early.
func (s *Succession) Err() error {
	s.node.state.Lock()
	defer s.node.state.Unlock()
	return s.err
}

// Failure is the part of Err that is not the caller's own cancelling.
func (s *Succession) Failure() error { return s.failure }

func (s *Succession) standsBy() bool {
	return s.candidate != nil && s.candidate.Standing().Behind
}

// keep adds the figures of this node's parts of another's run, which is ending.
func (s *Succession) keep(g *guest) {
	for _, p := range g.parts {
		s.accounts.record(-1, p.figures(true))
		s.accounts.retire(-1)
	}
	clear(s.accounts.retired.Crossing)
}

// Stats returns the figures of all this node's runs and, while it stands by, of what it runs for the owner.
func (s *Succession) Stats(histograms bool) stats.Job {
	s.node.state.Lock()
	defer s.node.state.Unlock()
	return s.stats(histograms)
}

func (s *Succession) stats(histograms bool) (job stats.Job) {
	n := s.node
	if s.run != nil {
		job = s.run.stats(histograms)
	} else {
		var hosted []*figures
		var host *guest
		for _, g := range n.guests {
			if g.assignment.Flow == s.graph.Name && g.owner != n.self {
				hosted, host = append(hosted, g.figures(histograms)), g
			}
		}
		if job = s.accounts.sum(s.name, s.graph, hosted...); host != nil {
			host.describeStalls(&job)
		}
	}
	if job.Checkpoint != nil {
		job.Checkpoint.Restarts = s.runs - 1
	}
	if wake.Happened(s.done) {
		job.Stalled = ""
		return job
	}
	if s.dealt != nil && (s.run == nil || s.run.placement.Over) {
		markWaits(&job, s.dealt.Layout, n.waits(s.dealt.Layout, s.dealt.Places), nil)
	}
	job.Stalled = cmp.Or(s.stalled(), job.Stalled, s.describeUpsets(), s.describeOwnBar())
	job.Troubles = mergeTroubles(job.Troubles, s.troubles.List())
	if s.candidate != nil {
		job.Troubles = mergeTroubles(job.Troubles, n.session.Troubles())
		job.Owner = s.candidate.Standing().Owner
	}
	return job
}
