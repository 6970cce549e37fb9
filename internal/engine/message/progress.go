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
	// Loaded says that every source above has emitted all that it had when the run began. Only those that feed a table
	// say so before they end. A stage that holds values back must hold this back with them.
	Loaded bool
	// Timeless says that the input is a table whose rows have no say in time. Until it has loaded it holds time back
	// altogether, even if it ends. From then on it holds nothing back, even while it sends rows. Merged progress is never timeless.
	Timeless bool
	// CutShort says that the input has ended only because its job has drained or failed. More could have
	// come, so its watermark goes on counting, and says which results the end has forced out before their time.
	CutShort bool
	Phase    Phase
}

// Same reports whether p and q differ at most in their births.
func (p *Progress) Same(q Progress) bool {
	return p.Watermark == q.Watermark && p.Idle == q.Idle && p.Timeless == q.Timeless && p.Loaded == q.Loaded &&
		p.CutShort == q.CutShort && p.Phase == q.Phase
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

	active, idle, open, suspended, loading bool
	cutShort                               bool
	silent                                 bool // of a sender: it is idle, and may yet speak
}

// NewMerger returns a merger of senders that have not spoken.
func NewMerger(senders int) Merger {
	return Merger{slices.Repeat([]summary{summarize(NoProgress)}, 2*max(senders, 1))}
}

func summarize(p Progress) summary {
	s := summary{slowest: AfterTime, quickest: BeforeTime, open: p.Phase == Open, suspended: p.Phase == Suspended, loading: !p.Loaded, cutShort: p.CutShort}
	switch {
	case p.Timeless && !p.Loaded:
		s.active, s.slowest = true, BeforeTime
	case p.Timeless || p.Idle || p.Phase == Ended && !p.CutShort:
		s.quickest, s.idle, s.silent = p.Watermark, p.Phase != Ended, !p.Timeless && p.Phase == Open
	case p.CutShort: // BeforeTime would tell a lookup that its table has not loaded
		s.active, s.slowest = true, max(p.Watermark, BeforeTime+1)
	default:
		s.active, s.slowest = true, p.Watermark
	}
	return s
}

func (m Merger) senders() []summary { return m.tree[len(m.tree)/2:] }

// Merge takes a sender's progress, and returns that of the slowest that is active. If
// all are idle or ended it returns that of the quickest, so that none holds anything back.
func (m Merger) Merge(sender int, p Progress) Progress {
	i := len(m.tree)/2 + sender
	m.tree[i] = summarize(p)
	for i /= 2; i > 0; i /= 2 {
		m.sum(i)
	}
	return m.merged(p.Born)
}

func (m Merger) sum(i int) {
	a, b := &m.tree[2*i], &m.tree[2*i+1]
	m.tree[i] = summary{
		slowest: min(a.slowest, b.slowest), quickest: max(a.quickest, b.quickest), active: a.active || b.active, idle: a.idle || b.idle,
		open: a.open || b.open, suspended: a.suspended || b.suspended, loading: a.loading || b.loading, cutShort: a.cutShort || b.cutShort,
	}
}

func (m Merger) merged(born time.Duration) Progress {
	all := &m.tree[1]
	merged := Progress{Watermark: all.slowest, Born: born, Loaded: !all.loading}
	if !all.active {
		merged.Watermark, merged.Idle = all.quickest, all.idle
	}
	if !all.open {
		merged.Phase, merged.CutShort = Ended, all.cutShort
		if all.suspended {
			merged.Phase = Suspended
		}
	}
	return merged
}

// Wakes reports whether a sender's progress makes it the first that is active, after all were idle.
func (m Merger) Wakes(p Progress) bool { return !m.tree[1].active && summarize(p).active }

// Recall has the senders that are idle hold time back again, until they next send progress, or until EndRecall.
func (m Merger) Recall() { m.setRecalled(true) }

// EndRecall returns the merged progress once the senders that are still idle are left out again.
func (m Merger) EndRecall(born time.Duration) Progress {
	m.setRecalled(false)
	return m.merged(born)
}

func (m Merger) setRecalled(recalled bool) {
	senders := m.senders()
	for i := range senders {
		if s := &senders[i]; s.silent {
			s.active, s.slowest = recalled, AfterTime
			if recalled {
				s.slowest = s.quickest
			}
		}
	}
	for i := len(senders) - 1; i > 0; i-- {
		m.sum(i)
	}
}
