package engine

import (
	"context"
	"errors"
	"time"

	"github.com/actord/actord/internal/engine/message"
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
	// directly, under the rules of a [message.Follower].
	Caller any
	// Cursor is nil unless they are from a log.
	Cursor *Cursor
}

// Cursor is a source's place in one partition of a log.
type Cursor struct {
	// Partition is its messages' Time, until they are given their event time.
	Partition int64
	// Advance is told of each n messages, at one moment with their being emitted.
	Advance func(n int)
}

// Emitter is the typed side of a source or an inlet. It is safe for concurrent use.
type Emitter[T any] struct {
	*Source
	put  func(T)
	only *laneOf[T]
	look func(T) // nil unless an edge relabels
}

// Emit emits one value.
func (e *Emitter[T]) Emit(ctx context.Context, v T, birth Birth) error {
	if s := e.Source; s.shares && birth.Done == nil && birth.Cursor == nil && birth.At.IsZero() && ctx.Err() == nil {
		s.emitting.Lock()
		if s.sharing > 0 && sameContext(ctx, s.bare) && s.tick == s.engine.ticks.count.Load() && s.lease.held.Load() {
			s.sharing--
			s.lease.left--
			e.only.add(&s.header, v)
			// Unlocking is a fence: either we see the lease revoked, or whoever revokes it sees v.
			if s.emitting.Unlock(); !s.lease.held.Load() {
				s.revoked()
			}
			return nil
		}
		s.emitting.Unlock()
	}
	h, _, err := e.admit(ctx, birth, 1, func() { e.look(v) })
	if h != nil {
		defer e.commit(1) // even if a key function ends the goroutine, as t.Fatal does
		e.put(v)
	}
	return err
}

// EmitBatch emits at least one of values, born now, and returns how many. The cursor may be nil.
func (e *Emitter[T]) EmitBatch(ctx context.Context, values []T, cursor *Cursor) (int, error) {
	h, taken, err := e.admit(ctx, Birth{Cursor: cursor}, len(values), func() { e.look(values[0]) })
	if h != nil {
		defer e.commit(taken)
		e.putAll(h, values[:taken])
	}
	return taken, err
}

func (e *Emitter[T]) putAll(h *message.Header, values []T) {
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

// relay emits at least one of messages from an inlet, with the header that it
// has, and returns how many. The caller keeps its references to their tickets.
func (e *Emitter[T]) relay(ctx context.Context, messages []message.Message[T]) (int, error) {
	h, taken, err := e.admit(ctx, Birth{}, len(messages), func() { e.look(messages[0].Value) })
	if h != nil {
		for i := range messages[:taken] {
			*h = messages[i].Header
			e.put(messages[i].Value)
		}
		h.Ticket = nil
		e.commit(taken)
	}
	return taken, err
}
