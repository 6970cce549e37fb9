package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// farLabel is a message.Label between nodes.
type farLabel struct {
	Class   uint8
	Tenant  string
	Carried []byte
	Births  []message.Births
	Keys    []uint64
	// Waits says that it has a waiter, whose deadline is so long after the message's birth, or Never.
	Waits    bool
	Deadline time.Duration
}

func appendLabel(b []byte, h *message.Header, batched bool) []byte {
	label := h.Ticket.Label
	far := farLabel{Class: label.Class, Tenant: label.Tenant, Births: label.Births, Waits: label.Waiter != nil, Deadline: message.Never}
	far.Keys = label.KeysAt(batched)
	if label.Carried != nil {
		far.Carried = label.Carried.Export(nil)
	}
	if far.Waits && label.Waiter.Deadline != message.Never {
		far.Deadline = label.Waiter.Deadline - h.Born
	}
	encoded, _ := codec.Marshal(far) // plain data cannot fail
	return append(binary.AppendUvarint(b, uint64(len(encoded))), encoded...)
}

// label reads that of a record. One that has a waiter is tracked, and so has its arrival to itself.
func (in *inlet) label(it *item, born time.Duration, a *arrival) (message.Label, error) {
	far, err := codec.Unmarshal[farLabel](it.label)
	if err != nil || int(far.Class) > len(in.part.graph.ClassCosts(in.below)) {
		return message.Label{}, errDamaged
	}
	n, label := in.part.node, message.Label{Class: far.Class, Tenant: far.Tenant, Births: far.Births, Keys: far.Keys}
	if observer := n.engine.Observer(); len(far.Carried) > 0 && observer != nil {
		label.Carried = observer.ImportCarried(far.Carried)
	}
	if far.Waits && it.flags&hasCaller != 0 && len(it.callers) > 0 {
		var ctx context.Context
		var stop context.CancelFunc
		if far.Deadline == message.Never {
			ctx, stop = context.WithCancel(context.Background())
		} else {
			ctx, stop = context.WithDeadline(context.Background(), n.clock.Time(born+far.Deadline))
		}
		label.Waiter, a.caller, a.stopWaiting = message.NewWaiter(ctx, n.clock), it.callers[0], stop
		n.wire.Lock()
		in.waiters[a.caller] = a
		gone := slices.Contains(in.gone, a.caller)
		n.wire.Unlock()
		if gone {
			stop()
		}
	}
	return label, nil
}

// watchWaiter has the far end told if a record's caller cancels. A deadline needs no telling. It returns the means to stop watching.
func (b *branch) watchWaiter(w *message.Waiter, caller farCaller) (stop func() bool) {
	p := b.outlet.part
	return context.AfterFunc(w.Context, func() {
		if errors.Is(w.Context.Err(), context.Canceled) {
			p.node.later(func() {
				if b.peer != nil {
					b.peer.send(control{Edges: &edgeNews{Job: p.jobID, Gone: map[int][2]uint64{b.route: {caller.node, caller.number}}}})
				}
			})
		}
	})
}

// keptGone is how many callers an inlet remembers whose leaving has overtaken their records.
const keptGone = 256

// abandon follows the news that a caller has gone.
func (in *inlet) abandon(caller farCaller) {
	in.part.node.wire.Lock()
	a := in.waiters[caller]
	if a == nil {
		in.gone = append(in.gone[max(len(in.gone)-keptGone+1, 0):], caller)
	}
	in.part.node.wire.Unlock()
	if a != nil {
		a.stopWaiting()
	}
}
