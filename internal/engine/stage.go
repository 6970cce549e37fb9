package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/outlook"
	"github.com/actord/actord/internal/plan"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/policies"
)

// Stage is a stage of a running job.
type Stage struct {
	*plan.Stage
	// Delivered, on a sink, must be set before Start. Workers call it without the lock.
	Delivered func([]stats.Deliveries)

	job    *Job
	engine *Engine
	source *Source // of a first stage

	server   *Server // of any other
	pools    []*pool // one for each inbox
	replicas []*Replica
	inputs   message.Merger
	recall   *time.Timer // see progress.go
	merged   message.Progress
	probe    Probe
	exit     Exit // of an outlet

	accounts
	alignment
	flushing
	crowding
	reaches   atomic.Pointer[[]outlook.Reach] // by class
	committed *atomic.Int64                   // see DeliverLater
}

func newStage(j *Job, planned *plan.Stage) *Stage {
	s := &Stage{Stage: planned, job: j, engine: j.engine}
	s.classes = make([]stats.Class, 1+len(j.Graph.ClassCosts(planned.Stage)))
	for i := range s.classes {
		s.classes[i].Name = j.Graph.ClassName(i)
	}
	if s.losses, s.fullLines = make([]Losses, len(s.classes)), make([]int, len(s.classes)); s.Kind.First() {
		return s
	}
	if s.Kind == graph.Outlet && s.ByClass() && s.OnFull == graph.Block {
		s.beyond = make([]atomic.Int64, len(s.classes))
	}
	s.server, s.inputs, s.merged = s.engine.servers[s.Server], message.NewMerger(s.Senders), message.NoProgress
	if observer := s.engine.observer; observer != nil {
		s.probe = observer.Probe(j.Graph, planned.Stage)
	}
	newHandler := s.code().open(s)
	for i := range s.Inboxes {
		s.pools = append(s.pools, newPool(s, i, newHandler()))
	}
	s.ahead.pool = s.pools[0]
	return s
}

func (s *Stage) code() operatorCode { return s.Code.(operatorCode) }

// deferTo has the policy run the inboxes of the next stage before this one's.
func (s *Stage) deferTo(next *Stage) {
	for i := range max(s.Lines, 1) {
		var views []*policies.Queue
		for _, p := range next.pools {
			views = append(views, p.viewOf(i))
		}
		for _, p := range s.pools {
			p.viewOf(i).Later = views
		}
	}
}

func (p *pool) viewOf(line int) *policies.Queue {
	if p.sorter == nil {
		return &p.inbox.view
	}
	return &p.sorter.lines[line].view
}

// SetOutlook tells the policy what the messages of each line cost, and the stage how far those of each class have to go.
func (s *Stage) SetOutlook(profiles []*policies.Profile, reaches []outlook.Reach) {
	s.reaches.Store(&reaches)
	s.engine.lock()
	defer s.engine.mu.Unlock()
	for _, p := range s.pools {
		p.inbox.view.Profile = profiles[0]
		for i, profile := range profiles {
			p.viewOf(i).Profile = profile
		}
		if wake.Happened(s.job.started) {
			p.sweep()
		}
	}
}

// Busy reports whether the stage, or any above it, holds messages or is held back.
func (s *Stage) Busy() bool {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	return s.busy() || s.busyAbove()
}

func (s *Stage) busyAbove() bool {
	seen := map[*plan.Stage]bool{}
	for pending := slices.Clone(s.Above); len(pending) > 0; {
		if next := pop(&pending); !seen[next] {
			if s.job.Stages[next.Index].busy() {
				return true
			}
			seen[next], pending = true, append(pending, next.Above...)
		}
	}
	return false
}

func (s *Stage) busy() bool {
	if s.source != nil {
		return s.source.outbox.waiting > 0 || s.source.delayed.Load() > 0 || s.source.cutOff.Load()
	}
	return slices.ContainsFunc(s.pools, func(p *pool) bool { return p.inbox.waiting() > 0 || p.trains.length > 0 })
}

// Job returns the stage's job.
func (s *Stage) Job() *Job { return s.job }

// Delivery is what a message's delay is counted from.
type Delivery struct {
	Born  time.Duration
	Label *message.Label
}

// DeliverLater is for a sink whose messages count as waiting until they are given to
// the function that it returns. It is called while the job is being prepared.
func (s *Stage) DeliverLater() func([]Delivery) {
	s.committed = new(atomic.Int64)
	return func(births []Delivery) {
		var deliveries []stats.Deliveries
		now := s.engine.clock.Now()
		for _, d := range births {
			deliveries = appendDelivery(deliveries, s.Stage.Stage, d.Label, now-d.Born)
		}
		if s.Delivered(deliveries); s.probe != nil {
			s.probe.Served(now, 0, 0, 0, deliveries)
		}
		s.committed.Add(int64(len(births)))
	}
}

// Fail ends the stage's job.
func (s *Stage) Fail(err error) {
	s.job.noteFailure(s, err)
	s.job.Cancel()
}
