package graph

import (
	"context"
	"time"
)

// Observer gives a job's stages their instruments. Either method may return nil.
type Observer interface {
	Sampler(flow *Graph, source *Stage, clock Clock) Sampler
	Probe(flow *Graph, stage *Stage, clock Clock) Probe
}

// Sampler picks the messages of one source that are traced. Its methods are
// never called concurrently.
type Sampler interface {
	// Skip returns how many of the next n messages, emitted with ctx, go
	// untraced. If that is 0, Start is called for the first of them.
	Skip(ctx context.Context, n int) int
	// Start begins a trace. It may return nil.
	Start(ctx context.Context, born, now time.Duration) Trace
}

// Probe measures one stage. It is called by workers, concurrently, with no lock held.
type Probe interface {
	// Served reports a train of n messages, their mean wait, and their total service.
	Served(n int, wait, service time.Duration)
	// Delivered reports n messages that left a sink after the same delay.
	Delivered(n int, delay time.Duration)
}

// Trace is a traced message's place in its trace.
type Trace interface {
	// Enter begins a stage's work on the message. It returns the handler's
	// context, and the trace of what the handler emits.
	Enter(ctx context.Context, stage *Stage, h Header, now time.Duration) (context.Context, Trace)
	// Leave ends the work that Enter began, and is called on the trace that it returned.
	Leave(now time.Duration, err error)
	// Dropped says that the message never ran at a stage. It is called under
	// the engine's lock, and must not block.
	Dropped(stage *Stage, reason DropReason, now time.Duration)
}
