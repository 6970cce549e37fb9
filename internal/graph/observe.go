package graph

import (
	"context"
	"errors"
	"time"
)

// Observer gives a job's stages their instruments. Any method may return nil.
type Observer interface {
	Sampler(flow *Graph, source *Stage, clock Clock) Sampler
	Probe(flow *Graph, stage *Stage) Probe
	// Import takes up a trace that another node exported, for a message that
	// reaches an inlet now. Both times are on this node's clock. It returns nil if
	// the bytes are not a trace, and must be called without the engine's lock.
	Import(flow *Graph, clock Clock, exported []byte, born, now time.Duration) Trace
	// JobStarted and JobEnded are called, like stats, without the engine's lock.
	JobStarted(id string, stats func(histograms bool) JobStats)
	JobEnded(final JobStats)
}

// Sampler picks the messages of one source that are traced.
type Sampler interface {
	// Limit returns how many of n messages may be emitted together. One that is
	// to be traced goes alone.
	Limit(n int) int
	// Sample is told of the n messages emitted next, with ctx. It returns nil, or,
	// only if n is 1, a trace. Its calls never overlap.
	Sample(ctx context.Context, n int, born, now time.Duration) Trace
}

// Probe measures one stage. It is called by workers, concurrently, with no lock held.
type Probe interface {
	// Served reports a train of n messages that ended now: their mean wait, their
	// total service and, at a sink, their delays.
	Served(now time.Duration, n int, wait, service time.Duration, deliveries []Deliveries)
}

// Trace is a traced message's place in its trace.
type Trace interface {
	// Enter begins a stage's work on the message. It returns the handler's
	// context, and the trace of what the handler emits, which is nil if the trace
	// has branched too often. A retry enters the trace of the attempt before it.
	Enter(ctx context.Context, stage *Stage, h Header, now time.Duration) (context.Context, Trace)
	// Leave ends the work that Enter began, and is called on the trace that it returned.
	Leave(now time.Duration, err error)
	// Dropped says that the message never ran at a stage. It is called under
	// the engine's lock, and must not block.
	Dropped(stage *Stage, reason DropReason, now time.Duration)
	// Export appends what Import needs. It is called on the trace that an outlet
	// entered, and all the time from then on counts as the link's.
	Export(to []byte) []byte
	// HasSpans reports whether the trace has spans, and not only a waterfall.
	HasSpans() bool
	// Combine is called on the first of the inputs that an output, with header h,
	// is made of. It returns the output's trace, to Leave, or nil if the one that
	// h has will do.
	Combine(inputs []Trace, stage *Stage, h Header, now time.Duration) Trace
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

// Linked calls produce, and links what that emits to inputs. t.Current must be
// the header of the output, and is the same afterwards.
func (t *Train) Linked(inputs Links, produce func()) {
	if inputs.traces == nil {
		produce()
		return
	}
	t.linked(*inputs.traces, produce)
}

// errUnfinished marks the span of a function that panicked or ended its goroutine.
var errUnfinished = errors.New("the function did not return")

func (t *Train) linked(inputs []Trace, produce func()) {
	current := t.Current
	trace := inputs[0].Combine(inputs, t.Stage, *current, t.Clock.Now())
	if trace == nil {
		produce()
		return
	}
	output := *current
	if output.Ticket != nil {
		output.Ticket.Retain()
	}
	output.Ticket = Derive(output.Ticket)
	output.Ticket.Trace, t.Current = trace, &output
	err := errUnfinished
	defer func() {
		t.Current = current
		trace.Leave(t.Clock.Now(), err)
		output.Ticket.Release(nil)
	}()
	produce()
	err = nil
}
