package message

import (
	"math"
	"slices"
	"time"
)

// Phase says whether more input can come.
type Phase uint8

// A suspended input is over on this node but will go on elsewhere, so stages
// keep their state instead of flushing it.
const (
	Open Phase = iota
	Ended
	Suspended
)

// The watermarks of an input that has not spoken, and of one that has ended.
const (
	BeforeTime int64 = math.MinInt64
	AfterTime  int64 = math.MaxInt64
)

// Progress is how far an input has come. It travels in sequence with messages.
type Progress struct {
	Watermark int64         // no event before this time is still to come
	Born      time.Duration // the birth of what brought it this far
	Idle      bool          // the input is silent, and is not to hold others back
	// Timeless says that the input has no say in time, even while it sends values. It is never true of merged progress.
	Timeless bool
	// Loaded says that every source above has emitted all that it had when the run began. Only those that feed a table say so.
	// A stage that holds values back must hold this back with them.
	Loaded bool
	Phase  Phase
}

// Same reports whether p and q differ at most in their births.
func (p *Progress) Same(q Progress) bool {
	return p.Watermark == q.Watermark && p.Idle == q.Idle && p.Timeless == q.Timeless && p.Loaded == q.Loaded && p.Phase == q.Phase
}

// NoProgress is that of an input that has not spoken.
var NoProgress = Progress{Watermark: BeforeTime}

// Merger merges the progress of several senders, at a cost that is logarithmic in their number.
type Merger struct {
	tree []summary // node i sums up 2i and 2i+1, and the senders are the second half
}

type summary struct {
	slowest  int64 // of the active
	quickest int64 // of the others

	active, idle, open, suspended bool
}

// NewMerger returns a merger of senders that have not spoken.
func NewMerger(senders int) Merger {
	return Merger{slices.Repeat([]summary{summarize(NoProgress)}, 2*max(senders, 1))}
}

func summarize(p Progress) summary {
	s := summary{slowest: AfterTime, quickest: BeforeTime, open: p.Phase == Open, suspended: p.Phase == Suspended}
	if s.active = p.Phase != Ended && !p.Idle; s.active {
		s.slowest = p.Watermark
	} else {
		s.quickest, s.idle = p.Watermark, p.Phase != Ended
	}
	return s
}

// Merge takes a sender's progress, and returns that of the slowest that is active. If
// all are idle or ended it returns that of the quickest, so that none holds anything back.
func (m Merger) Merge(sender int, p Progress) Progress {
	i := len(m.tree)/2 + sender
	for m.tree[i] = summarize(p); i > 1; i /= 2 {
		a, b := m.tree[i], m.tree[i^1]
		m.tree[i/2] = summary{
			min(a.slowest, b.slowest), max(a.quickest, b.quickest),
			a.active || b.active, a.idle || b.idle, a.open || b.open, a.suspended || b.suspended,
		}
	}
	all := m.tree[1]
	merged := Progress{Watermark: all.slowest, Born: p.Born}
	if !all.active {
		merged.Watermark, merged.Idle = all.quickest, all.idle
	}
	if !all.open {
		merged.Phase = Ended
		if all.suspended {
			merged.Phase = Suspended
		}
	}
	return merged
}
