package engine

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/model/fair"
	"github.com/actord/actord/internal/stats"
)

// accounts are what a stage counts, under the engine's lock.
type accounts struct {
	// counts lacks the trains still running. Its Done has every message that a
	// train got past, less those that Lose was told of.
	counts stats.Counts
	// surprises is the part of the service that took far longer than usual.
	surprises stats.Counts
	services  stats.Coarse
	losses    []Losses // by class
	classes   []stats.Class
	heaviest  fair.Heaviest
	contested int64 // trains that were picked while something else was ready
	lastError string
	// noteLateFrom is when a late value is next to be shown as trouble. That is too slow to do for each.
	noteLateFrom time.Duration
}

// Losses are messages that were dropped or failed.
type Losses struct {
	Count   int64
	Seconds float64 // the sum of their ages
}

func (l *Losses) add(n int, age time.Duration) {
	l.Count += int64(n)
	l.Seconds += float64(n) * max(age, 0).Seconds()
}

func (a *accounts) noteServed(n int, meanWait, service time.Duration, surprise bool) {
	a.counts.Done += int64(n)
	a.counts.Served += int64(n)
	a.services.Record(service/time.Duration(n), n)
	a.counts.Wait += time.Duration(n) * meanWait
	if a.counts.Service += service; surprise {
		a.surprises.Served += int64(n)
		a.surprises.Service += service
	}
}

// noteLoss returns the counts of the message's class, and how many values to add to them.
// A batch counts for each of its values, as it does when it is delivered.
func (s *Stage) noteLoss(h *message.Header) (class *stats.Class, values int64) {
	label := message.LabelOf(h)
	class, losses := &s.classes[label.Class], &s.losses[label.Class]
	if h == nil {
		return class, 1
	}
	age := s.engine.now - h.Born
	if !s.Batched || label.Births == nil {
		losses.add(1, age)
		return class, 1
	}
	for _, births := range label.Births {
		losses.add(births.Count, age-births.After)
		values += int64(births.Count)
	}
	return class, values
}

// passOver has the train go on from its next message, with the current one not done.
func (t *Train) passOver() {
	t.timeline.lost = append(t.timeline.lost, t.Position())
	t.position.Store(t.position.Load() + 1)
	t.pool.counts.Done--
}

// discard counts a message that an inbox or a train drops.
func (s *Stage) discard(h *message.Header, reason message.DropReason) {
	class, values := s.noteLoss(h)
	class.Dropped += values
	s.counts.Dropped[reason]++
	if h.Ticket == nil {
		return
	}
	if h.Ticket.Trace != nil {
		h.Ticket.Trace.Dropped(s.Stage.Stage, reason, s.engine.now)
	}
	h.Ticket.Release(message.ErrDropped)
}

// Lose counts a failure or a drop: of the current message, h, which it passes over, or, if h is nil, of a timer.
func (t *Train) Lose(h *message.Header, err error) {
	s, e := t.pool.Stage, t.pool.engine
	reason, dropped := err.(message.DropReason) //nolint:errorlint // a user's error that wraps ours is a failure
	text := fmt.Sprint(err)                     // which survives an Error method that panics

	t.lock()
	if h != nil {
		t.passOver()
	} else {
		s.counts.In++ // a timer counts as a message only if it is lost
	}
	class, values := s.noteLoss(h)
	if dropped {
		s.counts.Dropped[reason]++
		class.Dropped += values
		late := s.counts.Dropped[message.Late]
		shows := reason == message.Late && e.now >= s.noteLateFrom
		if shows {
			s.noteLateFrom = e.now + time.Second
		}
		e.mu.Unlock()
		if shows {
			s.job.Troubles.Note(fmt.Sprintf("stage %q is dropping late values", s.Name),
				fmt.Errorf("%d so far; give flow.EventTime a longer lateness, or read them with flow.Late", late))
		}
		return
	}
	s.counts.Failed++
	class.Failed += values
	s.lastError = text
	failures := s.counts.Failed
	e.mu.Unlock()

	if !s.Skip {
		s.Fail(err)
	} else if bits.OnesCount64(uint64(failures)) == 1 { // the 1st, 2nd, 4th…, not to flood the log
		e.logger.Warn("skipped a message",
			"flow", s.job.Graph.Name, "stage", s.Name, "failures", failures, "error", withStack(err))
	}
}

// withStack adds its stack to the text of a panic.
func withStack(err error) error {
	if p, ok := errors.AsType[*message.Panic](err); ok {
		return fmt.Errorf("%w\n\n%s", err, p.Stack)
	}
	return err
}

// Sample returns the stage's counts, the part of them that was a surprise, and the time.
func (s *Stage) Sample() (counts, surprises stats.Counts, now time.Duration) {
	s.engine.lock()
	defer s.engine.mu.Unlock()
	return s.counts, s.surprises, s.engine.now
}

// Contested counts the stage's trains that were picked while something else was ready.
func (s *Stage) Contested() int64 {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	return s.contested
}

// TakeLosses returns the losses of each class since it was last called, or nil if there were none.
func (s *Stage) TakeLosses() (losses []Losses) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if slices.ContainsFunc(s.losses, func(l Losses) bool { return l.Count > 0 }) {
		losses = slices.Clone(s.losses)
		clear(s.losses)
	}
	return losses
}

// Stats returns the state of the job's stages at one moment, less their outcomes.
func (j *Job) Stats(histograms bool) []stats.Stage {
	rows := make([]stats.Stage, len(j.Stages))
	for i, s := range j.Stages {
		rows[i] = stats.Stage{Name: s.Name, Kind: s.Kind, Node: j.engine.node, Replicas: s.Replicas, Capacity: s.Capacity * s.Inboxes * max(s.Lines, 1)}
		for _, above := range s.Above {
			rows[i].Server, rows[i].Inputs = s.Server, append(rows[i].Inputs, above.Name)
		}
	}
	j.engine.lock()
	defer j.engine.mu.Unlock()
	j.uncouple()
	for i, s := range j.Stages {
		if s.count(&rows[i]); histograms {
			rows[i].Services = stats.Coarse{}.Plus(s.services, 1)
		}
	}
	return rows
}

func (s *Stage) count(row *stats.Stage) {
	if s.source != nil {
		s.source.lease.collect()
		row.Stalled = s.source.outbox.waiting > 0 || s.source.crowded.Load() > 0
	}
	row.Counts, row.LastError = s.counts, s.lastError
	row.Classes, row.Tenants = slices.Clone(s.classes), s.heaviest.Top()
	for _, p := range s.pools {
		row.Waiting += int64(p.inbox.waiting())
		if row.Hottest = max(row.Hottest, p.served); p.inbox.waiting() > 0 {
			row.LongestWait = max(row.LongestWait, s.engine.now-p.inbox.firstQueued())
		}
		for i := 0; p.ByClass() && i < p.Lines; i++ {
			row.Classes[i].Waiting += int64(p.sorter.lines[i].waiting.Len())
		}
		for t := range p.trains.all {
			if t.state != finished {
				handled := t.Position()
				row.Done += int64(handled)
				row.Waiting += int64(t.length() - handled)
			}
			if t.state == running {
				row.LongestCall = max(row.LongestCall, t.service+s.engine.now-t.since)
			}
		}
	}
	if s.committed != nil {
		pending := max(row.Done-s.committed.Load(), 0)
		row.Done, row.Waiting = row.Done-pending, row.Waiting+pending
	}
}

// Unsent returns, for each stage, how many messages the stages above have emitted
// for it that it has yet to take. They are in no count of Stats. Those of an inlet
// are left out, since its link knows of them.
func (j *Job) Unsent() []int64 {
	unsent := make([]int64, len(j.Stages))
	j.engine.lock()
	defer j.engine.mu.Unlock()
	j.uncouple()
	for _, s := range j.Stages {
		if s.Kind == graph.Source {
			for _, l := range s.source.outbox.lanes {
				if l.inLine { // the source has yet to count any others
					unsent[l.to[0].Index] += int64(l.pending())
				}
			}
		}
		for _, p := range s.pools {
			for t := range p.trains.all {
				for _, l := range t.lanes {
					unsent[l.to[0].Index] += int64(l.pending())
				}
			}
		}
	}
	return unsent
}
