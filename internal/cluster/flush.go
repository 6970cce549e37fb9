package cluster

import (
	"sync/atomic"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
)

// In a job that is not durable, a barrier is an [engine.Flush]. It crosses a link as a tracked entry with no records.
// The inlet starts a flush of its own, whose ticket is that entry's arrival, so the result comes back as any other does.
// If a node dies, the entry is sent again to its successor, behind the records that had not finished.

// farFlush follows one flush entry on each branch of an outlet.
type farFlush struct {
	message.Ticket
	outlet *outlet
	of     []*engine.Flush // those of this node that wait for it
	state  atomic.Int32
}

// The states of a farFlush.
const (
	flushUnderWay = iota
	flushFinished
	flushFailed
)

// sendFlush follows all that the outlet has pushed. With isEnded among its flags, it also follows the end of input.
func (o *outlet) sendFlush(of []*engine.Flush, flags byte) *farFlush {
	far := &farFlush{outlet: o}
	far.Follow(far)
	for _, f := range of {
		f.Ticket.Retain()
		far.of = append(far.of, f)
	}
	for _, b := range o.branches {
		far.Retain()
		b.buffer, b.stamp = append(b.buffer, isBarrier|flags), o.part.node.clock.Now()
		b.tickets, b.tracked = append(b.tickets, &far.Ticket), true
		b.push()
	}
	far.Release(nil)
	return far
}

func (*farFlush) Settled() {}

func (far *farFlush) Done(err error) {
	for _, f := range far.of {
		f.Ticket.Release(err)
	}
	if err == nil {
		far.state.Store(flushFinished)
	} else {
		far.state.Store(flushFailed)
	}
	far.outlet.signal()
}

// flush takes a flush entry. One that is to follow the end of input waits for that.
func (in *inlet) flush(entrance engine.Entrance, a *arrival, flags byte) {
	a.Retain()
	if flags&isEnded != 0 {
		in.lastFlushes = append(in.lastFlushes, a)
		return
	}
	entrance.Source.Flush(&a.Ticket)
}

// end passes on the inlet's last progress, and then the flushes that waited for it.
func (in *inlet) end(entrance engine.Entrance, last message.Progress) {
	entrance.Advance(last)
	for _, a := range in.lastFlushes {
		entrance.Source.Flush(&a.Ticket)
	}
}
