package engine

import (
	"context"
	"errors"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
)

// Observer gives a job's stages their instruments. Any method may return nil.
type Observer interface {
	Sampler(flow *graph.Graph, source *graph.Stage, clock message.Clock) Sampler
	Probe(flow *graph.Graph, stage *graph.Stage) Probe
	// Import takes up a trace that another node exported, for a message that
	// reaches an inlet now. All times are on this node's clock. It returns nil if
	// the bytes are not a trace, and must be called without the engine's lock.
	Import(flow *graph.Graph, clock message.Clock, exported []byte, born, now time.Duration, opened message.Opening) message.Trace
	// ImportCarried undoes the Export of what Carried returned. It returns nil if the bytes are not that.
	ImportCarried(exported []byte) message.Carried
	// JobStarted and JobEnded are called, like measure, without the engine's lock.
	JobStarted(id string, measure func(histograms bool) stats.Job)
	JobEnded(final stats.Job)
}

// Sampler picks the messages of one source that are traced.
type Sampler interface {
	// Idle reports whether it would pick none at present, whatever their context.
	Idle() bool
	// Carried returns what every stage is to get of an emitter's context, or nil.
	Carried(context.Context) message.Carried
	// Limit returns how many of n messages may be emitted together. One that is
	// to be traced goes alone.
	Limit(n int) int
	// Sample is told of the n messages emitted next, with ctx. It returns nil, or,
	// only if n is 1, a trace. Its calls never overlap. If stamped, the source gave their birth.
	Sample(ctx context.Context, n int, born, now time.Duration, stamped bool) message.Trace
}

// Probe measures one stage. It is called by workers, concurrently, with no lock held.
type Probe interface {
	// Served reports a train of n messages that ended now: their mean wait, their
	// total service and, at a sink, their delays.
	Served(now time.Duration, n int, wait, service time.Duration, deliveries []stats.Deliveries)
}

// Linked calls produce, and links what that emits to inputs. t.Current must be
// the header of the output, and is the same afterwards.
func (t *Train) Linked(inputs message.Links, produce func()) {
	if traces := inputs.Traces(); traces != nil {
		t.linked(traces, produce)
	} else {
		produce()
	}
}

// errUnfinished marks the span of a function that panicked or ended its goroutine.
var errUnfinished = errors.New("the function did not return")

func (t *Train) linked(inputs []message.Trace, produce func()) {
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
	output.Ticket = message.Derive(output.Ticket)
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
