package engine

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/engine/message"
)

// mark is progress that holds once a number of messages have left an inbox.
type mark struct {
	message.Progress
	after    int64
	arrived  time.Duration
	barriers int32 // that precede it
}

// passOn tells the stages below of the progress of one of the stage's pools,
// or of its source. All that came before must have been sent.
func (s *Stage) passOn(index int, progress message.Progress) {
	for _, out := range s.Outputs {
		s.job.Stages[out.To.Index].advance(out.FirstSender+index, progress)
	}
}

// advance merges once for the stage, since all its inboxes have the same senders.
func (s *Stage) advance(sender int, progress message.Progress) {
	if _, ahead := s.later[sender]; ahead {
		s.later[sender] = progress
		return
	}
	if s.RecallFor > 0 && s.Senders > 1 && s.inputs.Wakes(progress) {
		s.recallIdleInputs()
	}
	s.setMerged(s.inputs.Merge(sender, progress))
}

// recallIdleInputs has the inputs that are idle count again for a while, since one has woken after all were idle.
// An outage of their producers looks like that, and the first to come back must not take time past the others' backlogs.
func (s *Stage) recallIdleInputs() {
	s.inputs.Recall()
	if s.recall != nil {
		s.recall.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(s.RecallFor, func() {
		s.engine.lock()
		defer s.engine.mu.Unlock()
		if s.recall == timer && !s.job.cancelled && !s.job.over {
			s.setMerged(s.inputs.EndRecall(s.engine.now))
		}
	})
	s.recall = timer
}

func (s *Stage) setMerged(merged message.Progress) {
	merged.Watermark = max(merged.Watermark, s.merged.Watermark)
	if merged.Same(s.merged) {
		return
	}
	s.merged = merged
	for _, p := range s.pools {
		p.inbox.addMark(merged)
		p.refresh()
	}
}

// addMark keeps at most one mark between two messages, even as old ones are dropped.
func (in *inbox) addMark(progress message.Progress) {
	next := mark{progress, in.next(), in.pool.engine.now, in.pool.aligned}
	if last := len(in.marks) - 1; last >= 0 && in.marks[last].after == next.after && in.marks[last].barriers == next.barriers {
		in.marks[last].Progress = progress
		return
	}
	in.dropMarks(max(in.dueMarks()-1, 0))
	if in.pool.sorter != nil && len(in.marks) > 2*in.waiting()+16 {
		in.thinMarks()
	}
	in.marks = append(in.marks, next)
}

// thinMarks forgets every other mark, which only delays its news. Marks pile up behind a message that others overtake.
func (in *inbox) thinMarks() {
	kept := in.marks[:0]
	for i, m := range in.marks {
		if i%2 == 1 || i == len(in.marks)-1 || m.barriers != in.marks[i+1].barriers {
			kept = append(kept, m)
		}
	}
	in.marks = kept
}

// dueMarks counts the marks that no waiting message or barrier precedes.
func (in *inbox) dueMarks() (n int) {
	for n < len(in.marks) && in.marks[n].after <= in.removed && in.marks[n].barriers <= in.pool.crossed {
		n++
	}
	return n
}

func (in *inbox) dropMarks(n int) {
	const cheapToMove = 16
	if len(in.marks)-n <= cheapToMove {
		in.marks = slices.Delete(in.marks, 0, n)
	} else {
		in.marks = in.marks[n:]
	}
}

// mayTake reports whether a new train may take a mark. The end of input waits
// until the other replicas have finished, so that a handler can stop them all.
func (p *pool) mayTake(m mark, free int) bool { return m.Phase == message.Open || free == p.size }

// hasNews reports whether there is progress for a train to take.
func (p *pool) hasNews() bool {
	marks := p.inbox.marks
	return len(marks) > 0 && marks[0].after <= p.inbox.removed && marks[0].barriers <= p.crossed && p.mayTake(marks[0], len(p.free))
}

// reach returns the progress that holds once the messages that have left the inbox are handled.
// It is called for a train that has taken its replica.
func (p *pool) reach() message.Progress {
	in := &p.inbox
	n := in.dueMarks()
	if n > 0 && !p.mayTake(in.marks[n-1], len(p.free)+1) {
		n--
	}
	if n > 0 {
		p.reached = in.marks[n-1].Progress
		in.dropMarks(n)
	}
	return p.reached
}

// unidle tells the stages below that messages are on their way again, however
// long those take to get through this stage.
func (p *pool) unidle() {
	if p.passed.Idle && !p.job.cancelled {
		p.passed.Idle = false
		p.passOn(p.index, p.passed)
	}
}
