package graph

import (
	"context"
	"errors"
	"time"
)

// ErrClosed refuses a value for a source that has ended.
var ErrClosed = errors.New("the source has ended")

// Birth is how messages enter a flow.
type Birth struct {
	// At is when their delay began. The zero time means now.
	At time.Time
	// Done, if not nil, is told once what became of the message.
	Done func(error)
	// Caller, if not nil, travels on the message's ticket. Done is then called
	// directly, under the rules of a [Follower].
	Caller any
}

// Intake is the engine's side of a source or an inlet.
type Intake interface {
	// Admit waits for room for at least one of n messages. It returns how many
	// it takes. Unless they were shed, it also returns their header: the caller
	// must then put that many values at once, and call Commit.
	Admit(ctx context.Context, birth Birth, n int) (h *Header, taken int, err error)
	Commit(n int)
	// Batch returns the most messages that Admit takes at once.
	Batch() int
	// Abandon counts n values that were in hand when the job was cancelled.
	Abandon(n int)
	// Advance passes on progress, after all that was committed. Any phase but
	// Open ends the source.
	Advance(progress Progress)
	// SetBusy says whether a silent inlet is cut off, and so is not idle.
	SetBusy(busy bool)
	// Close ends the source, and waits for every Done.
	Close(ctx context.Context) error
	Clock() Clock
}

// Emitter is the typed side of a source or an inlet. It is safe for concurrent use.
type Emitter[T any] struct {
	Intake
	put  func(T)
	only *lane[T]
}

// SetProducer gives a first stage the function that it runs.
func SetProducer[T any](stage *Stage, run func(context.Context, *Emitter[T]) error) {
	stage.NewProducer = func(intake Intake, out *Outbox, puts []any) func(context.Context) error {
		only, _ := out.Only.(*lane[T])
		emitter := &Emitter[T]{intake, fanOut[T](puts), only}
		return func(ctx context.Context) error { return run(ctx, emitter) }
	}
}

// Emit emits one value.
func (e *Emitter[T]) Emit(ctx context.Context, v T, birth Birth) error {
	h, _, err := e.Admit(ctx, birth, 1)
	if h != nil {
		defer e.Commit(1) // even if a key function ends the goroutine, as t.Fatal does
		e.put(v)
	}
	return err
}

// EmitBatch emits at least one of values, born now, and returns how many.
func (e *Emitter[T]) EmitBatch(ctx context.Context, values []T) (int, error) {
	h, taken, err := e.Admit(ctx, Birth{}, len(values))
	if h != nil {
		defer e.Commit(taken)
		e.putAll(h, values[:taken])
	}
	return taken, err
}

func (e *Emitter[T]) putAll(h *Header, values []T) {
	if l := e.only; l != nil && h.Ticket == nil && len(values) <= l.space() {
		for _, v := range values {
			l.add(h, v)
		}
		return
	}
	for _, v := range values {
		e.put(v)
	}
}

// Relay emits at least one of messages from an inlet, with the header that it
// has, and returns how many. The caller keeps its references to their tickets.
func (e *Emitter[T]) Relay(ctx context.Context, messages []Message[T]) (int, error) {
	h, taken, err := e.Admit(ctx, Birth{}, len(messages))
	if h != nil {
		for i := range messages[:taken] {
			*h = messages[i].Header
			e.put(messages[i].Value)
		}
		h.Ticket = nil
		e.Commit(taken)
	}
	return taken, err
}
