package cluster

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/cluster/placement"
)

// Any node that fails ends a run for all. So one that keeps failing is left out, for longer each time, and the others go on.
const (
	longestBar = 5 * time.Minute
	// forgivenAfter is how long a node must have had work for its failures to be forgotten.
	forgivenAfter = time.Minute
)

// A bar is the recent failures of one node. It goes by the node's name, since each restart is a new incarnation.
type bar struct {
	failures int
	reason   string
	// probation is how long a node that has died must stay up before it is given work again.
	probation time.Duration
	until     map[uuid.UUID]time.Duration // by incarnation
}

// noteFailure counts one, and returns the node's bar, which keeps nobody out yet.
func (s *Succession) noteFailure(of *peer, reason string) *bar {
	b := &bar{failures: 1, reason: reason, until: map[uuid.UUID]time.Duration{}}
	if last := s.bars[of.Name]; last != nil {
		b.failures += last.failures
	}
	// Names come and go, as those of a Deployment's pods do.
	if len(s.bars) > maxGone {
		maps.DeleteFunc(s.bars, func(name string, _ *bar) bool { return !s.node.isLive(name) })
	}
	s.bars[of.Name] = b
	return b
}

// barLength is at least FailAfter, unless that is over the limit.
func (s *Succession) barLength(failures int) time.Duration {
	return backoff.Pause(2*max(s.node.config.FailAfter, settlesIn), longestBar, failures)
}

// refused follows a node's being unable to run its parts. A restart ends that bar, since it may have mended the node.
func (s *Succession) refused(by *peer, reason string) {
	if by == s.node.self {
		s.setBack(errors.New(reason))
		s.run.refusedHere = true
		return
	}
	b := s.noteFailure(by, "cannot run it: "+reason)
	b.until[by.Incarnation] = s.node.clock.Now() + s.barLength(b.failures)
}

// died follows the loss of a node that had parts. One death may be chance, and costs it nothing.
func (s *Succession) died(p *peer) {
	b := s.noteFailure(p, "keeps dying, or being cut off, when it is given work")
	if b.failures > 1 {
		b.probation = s.barLength(b.failures - 1)
	}
}

// isBarred also starts the probation of a node that has come back.
func (s *Succession) isBarred(n placement.Node, now time.Duration) bool {
	b := s.bars[n.Name]
	if b == nil {
		return false
	}
	if _, met := b.until[n.ID]; !met && b.probation > 0 {
		maps.DeleteFunc(b.until, func(id uuid.UUID, _ time.Duration) bool { return s.node.peers[id] == nil })
		b.until[n.ID] = now + b.probation
	}
	return now < b.until[n.ID]
}

// announceBars is given why each node is left out, by name. They are told, so that they do not say that they are ready.
func (s *Succession) announceBars(reasons map[string]string) {
	own := &s.node.self.status
	last := own.LeftOut[s.graph.Name]
	if maps.Equal(reasons, last) {
		return
	}
	for name := range last {
		if reasons[name] == "" {
			s.troubles.Set("node "+name, nil)
		}
	}
	for name, reason := range reasons {
		s.troubles.Set("node "+name, fmt.Errorf("it is left out for now, since it %s", reason))
	}
	all := map[string]map[string]string{}
	maps.Copy(all, own.LeftOut)
	all[s.graph.Name] = reasons
	if len(reasons) == 0 {
		delete(all, s.graph.Name)
	}
	own.LeftOut = all
	s.node.tellStatus()
}

// describeBars says why any node that is there has been left out.
func (s *Succession) describeBars() (reasons string) {
	for _, p := range s.node.others() {
		if reason := s.node.self.status.LeftOut[s.graph.Name][p.Name]; reason != "" {
			reasons += fmt.Sprintf("; node %s %s", p.Name, reason)
		} else if theirs := p.status.Flows[s.graph.Name]; theirs != "" && theirs != s.name.Fingerprint {
			reasons += fmt.Sprintf("; node %s has another version of the flow", p.Name)
		}
	}
	return reasons
}

// describeOwnBar says why the owner has left this node out, if it has.
func (s *Succession) describeOwnBar() string {
	for _, p := range s.node.others() {
		if reason := p.status.LeftOut[s.graph.Name][s.node.self.Name]; reason != "" {
			return fmt.Sprintf("node %s has left this node out for now, since it %s", p.Name, reason)
		}
	}
	return ""
}
