package message

import (
	"context"
	"time"

	"github.com/actord/actord/internal/graph"
)

// Trace is a traced message's place in its trace.
type Trace interface {
	// Enter begins a stage's work on the message. It returns the handler's
	// context, and the trace of what the handler emits, which is nil if the trace
	// has branched too often. A retry enters the trace of the attempt before it.
	Enter(ctx context.Context, stage *graph.Stage, h Header, now time.Duration) (context.Context, Trace)
	// Leave ends the work that Enter began, and is called on the trace that it returned.
	Leave(now time.Duration, err error)
	// Dropped says that the message never ran at a stage. It is called under
	// the engine's lock, and must not block.
	Dropped(stage *graph.Stage, reason DropReason, now time.Duration)
	// Export appends what Import needs. It is called on the trace that an outlet
	// entered, and all the time from then on counts as the link's.
	Export(to []byte) []byte
	// HasSpans reports whether the trace has spans, and not only a waterfall.
	HasSpans() bool
	// Combine is called on the first of the inputs that an output, with header h,
	// is made of. It returns the output's trace, to Leave, or nil if the one that
	// h has will do.
	Combine(inputs []Trace, stage *graph.Stage, h Header, now time.Duration) Trace
}

// TraceOf returns the trace of a message, or nil.
func TraceOf(h *Header) Trace {
	if h == nil || h.Ticket == nil {
		return nil
	}
	return h.Ticket.Trace
}

// MaxLinks is the most inputs that an output links to.
const MaxLinks = 32

// Links remembers which of the inputs of a window, a batch or a join were
// traced. The zero value is empty. It holds no reference to their tickets.
type Links struct {
	traces *[]Trace // a pointer, since state keeps many that stay empty
}

// Add notes an input, if it is traced.
func (l *Links) Add(h *Header) {
	if trace := TraceOf(h); trace != nil {
		l.add(trace)
	}
}

// Merge notes the inputs of other too.
func (l *Links) Merge(other Links) {
	if other.traces != nil {
		for _, trace := range *other.traces {
			l.add(trace)
		}
	}
}

func (l *Links) add(trace Trace) {
	switch {
	case l.traces == nil:
		l.traces = &[]Trace{trace}
	case !trace.HasSpans(): // one is enough to give the output a waterfall
	case !(*l.traces)[0].HasSpans():
		(*l.traces)[0] = trace
	case len(*l.traces) < MaxLinks:
		*l.traces = append(*l.traces, trace)
	}
}

// Traces returns those of the inputs, which must not be changed.
func (l Links) Traces() []Trace {
	if l.traces == nil {
		return nil
	}
	return *l.traces
}

// Opening is when the way to a stage from another node was last opened.
type Opening struct {
	Stage string
	At    time.Duration
}
