package cluster

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster/placement"
)

// A job is dealt again once its crew has been unchanged for settlesIn, so that nodes which come together cost one
// restart. It waits less for one that is leaving: only for its own order to drain, if all are being stopped.
const settlesIn, leavesIn = time.Second, 100 * time.Millisecond

// dealing is which nodes a durable job is to have. It is under Node.state.
type dealing struct {
	crew    []uuid.UUID
	changed time.Duration   // when the crew last did
	dealt   *placement.Job  // to the crew; nil once it has been started
	bars    map[string]*bar // by name
}

func (s *Succession) nextName() placement.Assignment {
	name := s.name
	name.Job = rand.Uint64N(1 << 56)
	return name
}

// muster deals the job to the nodes that it could have now, if those have changed.
func (s *Succession) muster(w *placement.World, running []uuid.UUID) {
	leftOut := map[string]string{}
	crew := placement.Crew(w, s.name, func(n placement.Node) bool {
		if s.isBarred(n, w.Now) {
			leftOut[n.Name] = s.bars[n.Name].reason
			return true
		}
		// One that has long been silent has probably died. It is given no work, but keeps what it has until that is sure.
		return n.Silence > w.FailAfter/2 && !slices.Contains(running, n.ID)
	})
	s.announceBars(leftOut)
	var ids []uuid.UUID
	for _, n := range crew {
		ids = append(ids, n.ID)
	}
	if !slices.Equal(ids, s.crew) || s.dealt == nil && running == nil {
		s.crew, s.changed, s.dealt = ids, w.Now, placement.Deal(w, s.graph, s.nextName(), crew)
	}
}

// canDeal reports whether every part of a new run would have a node.
func (s *Succession) canDeal(w *placement.World) bool {
	s.muster(w, nil)
	return !slices.ContainsFunc(s.dealt.Places, func(p placement.Place) bool { return p.Host == uuid.Nil })
}

func (s *Succession) takeDeal() (dealt *placement.Job) {
	dealt, s.dealt = s.dealt, nil
	return dealt
}

// redealIfDue drains a run whose parts should now be elsewhere.
func (s *Succession) redealIfDue(w *placement.World) {
	run := s.run.placement
	if s.muster(w, run.Resume.Shares); s.dealt == nil || run.Draining {
		return
	}
	wait := settlesIn
	if slices.ContainsFunc(run.Resume.Shares, func(id uuid.UUID) bool { return !slices.Contains(s.crew, id) }) {
		wait = leavesIn
	}
	if slices.Equal(s.dealt.Places, run.Places) {
		s.dealt = nil
	} else if w.Now-s.changed >= wait {
		s.node.logger.Info("dealing a durable job again, since its nodes have changed", "flow", s.graph.Name)
		s.run.redealt = true
		s.run.drainOrAbort(false, "its nodes have changed")
	}
}

func (s *Succession) wasRedealt(run *Job) bool { return run.redealt && run.Err() == nil }
