package message

import (
	"context"
	"time"
)

// Label is what makes one message differ from the rest of its flow. It rides on a ticket, and never changes.
type Label struct {
	Class   uint8 // its place among the flow's classes, from 1; 0 for the flow's own cost
	Tenant  string
	Waiter  *Waiter // nil unless the flow heeds its callers
	Carried Carried // nil unless its context had a trace or baggage
	// Births are those of a batch's values, oldest first.
	Births []Births
	// Keys are the hashes of the keys whose results it holds: one, unless it is a batch. It has none unless a stage needs them.
	Keys []uint64
}

// AnyKey stands, alone, for keys that are not known. Such a message keeps its place among all that have keys.
const AnyKey uint64 = 0

// UnknownKeys is the Keys of such a message. It is not to be changed.
var UnknownKeys = []uint64{AnyKey}

// KeysAt returns the keys by which a stage orders the message, given whether its messages are whole batches.
// Each part of a batch that has been taken apart would otherwise cost as much to order as the whole.
func (l *Label) KeysAt(batched bool) []uint64 {
	if len(l.Keys) > 1 && !batched {
		return UnknownKeys
	}
	return l.Keys
}

// Births is a number of values that were born together, so long after their batch's oldest.
type Births struct {
	After time.Duration
	Count int
}

// Carried is the part of an emitter's context that every stage gets.
type Carried interface {
	Into(context.Context) context.Context
	// Export appends what another node needs.
	Export(to []byte) []byte
}

// Waiter is someone who waits for the answer to a message.
type Waiter struct {
	Context  context.Context
	Deadline time.Duration // Never if there is none

	left <-chan struct{} // so that asking runs no code of a user's
}

// NewWaiter returns the waiter that has a context.
func NewWaiter(ctx context.Context, clock Clock) *Waiter {
	w := &Waiter{Context: ctx, Deadline: Never, left: ctx.Done()}
	if deadline, ok := ctx.Deadline(); ok {
		w.Deadline = clock.At(deadline)
	}
	return w
}

// Gone reports whether the waiter, which may be nil, has given up.
func (w *Waiter) Gone(now time.Duration) bool {
	if w == nil {
		return false
	}
	select {
	case <-w.left:
		return true
	default:
		return now >= w.Deadline
	}
}

var unlabelled Label

// LabelOf returns a message's label, which is empty if it has none. The header may be nil.
func LabelOf(h *Header) *Label {
	if h == nil || h.Ticket == nil || h.Ticket.Label == nil {
		return &unlabelled
	}
	return h.Ticket.Label
}

// Relabel is [Derive] for one message that gets another label.
func Relabel(active *Ticket, label Label) *Ticket {
	both := &struct {
		derived
		label Label
	}{label: label}
	both.start(active)
	both.Label = &both.label
	return &both.Ticket
}
