package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// This file says why a succession is not flowing. All of it is called under Node.state.

// startingSubject is the trouble of a run that cannot start.
const startingSubject = "starting a run"

// setBack shows why a run could not start, until one has.
func (s *Succession) setBack(err error) {
	s.setback = err.Error()
	s.troubles.Set(startingSubject, err)
}

// hasNodes reports whether every part of a new run would have a node, and shows which it is waiting for if not.
func (s *Succession) hasNodes() bool {
	const subject = "finding nodes"
	if s.canDeal(s.node.world()) {
		s.troubles.Set(subject, nil)
		return true
	}
	s.troubles.Set(subject, errors.New(s.describeAbsent()))
	return false
}

func (s *Succession) noteUpset(run *Job) {
	if !run.redealt {
		s.upsets++
		s.upset = run.placement.Upset
	}
}

// noteProgress forgets the failures that the present run has outlived.
func (s *Succession) noteProgress(now time.Duration) {
	if !s.run.hasBegun() {
		return
	}
	if s.term != nil {
		s.term.Begin()
	}
	c := s.run.coordination
	if c == nil {
		s.upsets = 0
		return
	}
	if c.begunAt == 0 {
		c.begunAt = now
		s.setback = ""
		s.troubles.Set(startingSubject, nil)
	}
	// A job whose checkpoints are far apart has shown enough by outlasting the time in which a death is noticed.
	if c.advanced || now-c.begunAt > 2*s.node.config.FailAfter {
		s.upsets = 0
	}
	if now-c.begunAt > forgivenAfter {
		for _, name := range s.run.placement.Resume.Names {
			delete(s.bars, name)
		}
	}
}

// stalled says what the job is waiting for, besides the nodes of a run.
func (s *Succession) stalled() string {
	return cmp.Or(s.describeElection(), s.describeAbsent(), s.trouble.String(), s.setback)
}

// describeElection says why the job is waiting for etcd, if it is. One whose owner is at work can do without.
func (s *Succession) describeElection() string {
	if s.candidate == nil {
		return ""
	}
	standing := s.candidate.Standing()
	err := standing.Waiting
	if standing.Term == nil && (standing.Owner == s.node.self.Name || !s.node.isLive(standing.Owner)) {
		err = s.node.session.Trouble()
	}
	if err == nil {
		return ""
	}
	return fmt.Sprintf("waiting for %v", err)
}

// describeAbsent names the nodes without which the next run cannot begin.
func (s *Succession) describeAbsent() string {
	if s.dealt == nil || s.run != nil && !s.run.placement.Over {
		return ""
	}
	waits := s.node.waits(s.dealt.Layout, s.dealt.Places)
	if len(waits) == 0 {
		return ""
	}
	return describeWaits(s.dealt.Layout, waits) + s.describeBars()
}

// describeUpsets says why the job is starting again. After two upsets in a row, a run's having begun no longer shows that it works.
func (s *Succession) describeUpsets() string {
	switch run := s.run; {
	case run == nil:
		return ""
	case s.upsets > 1:
		return fmt.Sprintf("%d runs in a row have been cut short, the last because %s", s.upsets, s.upset)
	case run.placement.Upset != "" && !run.redealt:
		return "starting again, because " + run.placement.Upset
	case s.upsets == 1 && !run.hasBegun():
		return "starting again, because " + s.upset
	}
	return ""
}
