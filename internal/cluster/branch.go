package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/internal/cluster/link"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
)

// A branch is the upstream end of a route.
type branch struct {
	attachment
	outlet     *outlet
	below      atomic.Pointer[feedback.Report]
	prices     prices
	unfinished atomic.Int64 // records pushed and not released

	// Under Node.wire.
	sender    *link.Sender
	progress  *message.Progress // the last pushed
	closed    bool
	abandoned bool

	// The entry being gathered. Only the outlet's train uses these.
	buffer  []byte
	stamp   time.Duration
	last    times
	records int
	tickets []*message.Ticket
	tracked bool
	lent    []uint64
	class   uint8
	unwatch func() bool // nil unless its record has a waiter
	unsent  *message.Progress
	full    bool
}

func (b *branch) setSender(sender *link.Sender) {
	b.sender, sender.OnChange = sender, b.outlet.signal
}

// backlog ranks branches for a record that may take any.
func (b *branch) backlog() int64 {
	n := b.unfinished.Load() + int64(b.records)
	if b.full {
		n += 1 << 30
	}
	return n
}

// connect follows a change of the branch's attachment. It is called with Node.wire held.
func (b *branch) connect(reattached, gone bool, ev *link.Events) {
	switch {
	case gone && !b.abandoned:
		b.abandoned = true
		b.sender.Abandon(ev)
	case !reattached:
	case b.peer == nil:
		b.sender.Detach()
	default:
		b.sender.Attach(b.peer.session, b.channel)
		// The far end may be new, and the next watermark a long time coming.
		if b.progress != nil && !b.closed {
			now := b.outlet.part.node.clock.Now()
			b.sender.Push(link.Entry{Payload: appendProgress(nil, *b.progress, now), Stamp: now}, nil, ev)
		}
		b.peer.kick()
	}
}

// add appends the current record to the branch's next entry.
func (b *branch) add(t *engine.Train, v engine.Outgoing) error {
	h, start := t.Current, len(b.buffer)
	if start == 0 {
		b.stamp = t.Now
	}
	own := times{b.stamp - h.Born, h.Time, h.Mark}
	head := append(b.buffer, 0)
	if start == 0 || own != b.last {
		head = own.append(head)
		head[start] |= hasTimes
	}
	var lent []uint64
	if h.Ticket != nil {
		head, lent = b.appendTicket(head, start, h)
	}
	whole, err := v.Append(head)
	if size := len(whole) - len(head); size > maxRecord {
		err = fmt.Errorf("a record takes %d bytes, and the most that can pass between nodes is %d (%d MiB)", size, maxRecord, maxRecord>>20)
	}
	if err != nil {
		if b.outlet.part.guest.reclaim(lent); b.unwatch != nil {
			b.unwatch()
			b.unwatch = nil
		}
		return err
	}
	b.buffer, b.last, b.class = whole, own, message.LabelOf(h).Class
	b.records++
	if h.Ticket != nil {
		b.tracked, b.lent = h.Ticket.Tracked, lent
		if last := len(b.tickets) - 1; last < 0 || b.tickets[last] != h.Ticket {
			h.Ticket.Retain()
			b.tickets = append(b.tickets, h.Ticket)
		}
	}
	return nil
}

// appendTicket adds a ticket's caller, trace and label to the head of an item. It also
// returns the numbers under which callers of this node were lent.
func (b *branch) appendTicket(head []byte, flags int, h *message.Header) (_ []byte, lent []uint64) {
	ticket := h.Ticket
	if ticket.Caller != nil {
		var far []farCaller
		far, lent = b.outlet.part.guest.lend(ticket.Caller)
		head = binary.AppendUvarint(head, uint64(len(far)))
		for _, caller := range far {
			head = binary.AppendUvarint(binary.AppendUvarint(head, caller.node), caller.number)
		}
		if head[flags] |= hasCaller; message.LabelOf(h).Waiter != nil && len(far) > 0 {
			b.unwatch = b.watchWaiter(ticket.Label.Waiter, far[0])
		}
	}
	if ticket.Trace != nil {
		exported := ticket.Trace.Export(nil)
		head = append(binary.AppendUvarint(head, uint64(len(exported))), exported...)
		head[flags] |= hasTrace
	}
	if ticket.Label != nil {
		head = appendLabel(head, h, b.outlet.below.Batched)
		head[flags] |= hasLabel
	}
	return head, lent
}

func (b *branch) addProgress(t *engine.Train, progress message.Progress) {
	if len(b.buffer) == 0 {
		b.stamp = t.Now
	}
	b.buffer = appendProgress(b.buffer, progress, b.stamp)
	b.unsent = &progress
}

// push hands the entry that has been gathered to the sender.
func (b *branch) push() {
	if len(b.buffer) == 0 {
		return
	}
	entry := link.Entry{Payload: b.buffer, Records: b.records, Stamp: b.stamp, Tracked: b.tracked}
	if cap(b.buffer) > 4*fullEntry {
		b.buffer = nil
	} else {
		entry.Payload = bytes.Clone(entry.Payload)
		b.buffer = b.buffer[:0]
	}
	r := &receipt{branch: b, records: b.records, tickets: b.tickets, tracked: b.tracked, lent: b.lent, class: b.class, unwatch: b.unwatch}
	b.unfinished.Add(int64(b.records))
	b.outlet.running.Beyond(b.class, b.records)
	b.records, b.tickets, b.tracked, b.lent, b.unwatch = 0, nil, false, nil, nil
	b.outlet.part.node.withWire(func(ev *link.Events) {
		b.sender.Push(entry, r, ev)
		b.full = !b.sender.Room()
		if b.unsent != nil {
			b.progress, b.unsent = b.unsent, nil
		}
		b.peer.kick()
	})
}

// A receipt holds the tickets of an entry's records until the far end has done with them.
type receipt struct {
	branch  *branch // nil if the entry came with a part that moved
	records int
	tickets []*message.Ticket
	tracked bool
	lent    []uint64
	class   uint8
	unwatch func() bool

	mu       sync.Mutex // its two calls may come by different connections
	released bool
}

func (r *receipt) Released() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released {
		return
	}
	r.released = true
	if r.branch != nil {
		r.branch.unfinished.Add(-int64(r.records))
		r.branch.outlet.running.Beyond(r.class, -r.records)
	}
	if r.unwatch != nil {
		r.unwatch()
	}
	for _, ticket := range r.tickets {
		ticket.Park()
	}
}

func (r *receipt) Done(failure string) {
	r.Released()
	if r.lent != nil {
		r.branch.outlet.part.guest.reclaim(r.lent)
	}
	var err error
	if r.tracked {
		err = interpret(failure)
	}
	for _, ticket := range r.tickets {
		ticket.ReleaseParked(err)
	}
}
