package actors

import (
	"slices"
	"time"

	"github.com/actord/actord/internal/graph"
)

// inputs merges the progress of all that sends to one queue, and keeps it in
// sequence with the queue's messages.
type inputs struct {
	senders []graph.Progress // one for each queue or source above, on each edge
	merged  graph.Progress
	marks   []mark         // changes of merged that no train has taken
	reached graph.Progress // the last that a train took
}

// mark is progress that holds once a number of messages have left the queue.
type mark struct {
	graph.Progress
	after   int64
	arrived time.Duration
}

var noProgress = graph.Progress{Watermark: graph.BeforeTime}

// passOn tells the queues below of the progress of one of the stage's queues,
// or of its source. All that came before must have been sent.
func (s *stage) passOn(index int, progress graph.Progress) {
	for _, out := range s.outputs {
		for _, q := range out.to.queues {
			q.advance(out.firstSender+index, progress)
		}
	}
}

func (q *queue) advance(sender int, progress graph.Progress) {
	in := &q.inputs
	in.senders[sender] = progress
	merged := merge(in.senders)
	merged.Watermark, merged.Born = max(merged.Watermark, in.merged.Watermark), progress.Born
	if merged.Same(in.merged) {
		return
	}
	in.merged = merged

	// Keep at most one mark between two messages, even as old ones are dropped.
	next := mark{merged, q.removed + int64(q.buffer.Len()), q.engine.now}
	if last := len(in.marks) - 1; last >= 0 && in.marks[last].after == next.after {
		in.marks[last].Progress = merged
	} else {
		in.marks = append(slices.Delete(in.marks, 0, max(in.due(q.removed)-1, 0)), next)
	}
	q.refresh()
}

// due counts the marks that hold once so many messages have left.
func (in *inputs) due(removed int64) (n int) {
	for n < len(in.marks) && in.marks[n].after <= removed {
		n++
	}
	return n
}

// reach returns the progress that holds once so many messages have left.
func (in *inputs) reach(removed int64) graph.Progress {
	if n := in.due(removed); n > 0 {
		in.reached = in.marks[n-1].Progress
		in.marks = slices.Delete(in.marks, 0, n)
	}
	return in.reached
}

// unidle tells the queues below that messages are on their way again, however
// long those take to get through this stage.
func (q *queue) unidle() {
	if q.passed.Idle && !q.job.cancelled {
		q.passed.Idle = false
		q.passOn(q.index, q.passed)
	}
}

// merge returns the progress of the slowest sender that is active. If all are
// idle or ended it returns that of the quickest, so that none holds anything back.
func merge(senders []graph.Progress) graph.Progress {
	slowest, quickest := graph.AfterTime, graph.BeforeTime
	var active, idle, open, suspended bool
	for _, p := range senders {
		open = open || p.Phase == graph.Open
		suspended = suspended || p.Phase == graph.Suspended
		switch {
		case p.Phase == graph.Ended:
			quickest = max(quickest, p.Watermark)
		case p.Idle:
			idle, quickest = true, max(quickest, p.Watermark)
		default:
			active, slowest = true, min(slowest, p.Watermark)
		}
	}
	merged := graph.Progress{Watermark: slowest}
	if !active {
		merged.Watermark, merged.Idle = quickest, idle
	}
	if !open {
		merged.Phase = graph.Ended
		if suspended {
			merged.Phase = graph.Suspended
		}
	}
	return merged
}
