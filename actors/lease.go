package actors

import (
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/graph"
)

// leaseTime bounds the burst of messages that a policy may not yet have seen.
const leaseTime = trainWork

// lease lets a source that emits one value at a time do without the engine's
// lock. While its queue has work that must go first, nobody needs to hear of a
// new message: the source leaves it in its lane, and the queue collects it before
// it next runs. The queue revokes the lease rather than go idle.
//
// Only a source that feeds a single blocking queue, alone, takes leases.
type lease struct {
	source *source
	lane   *lane
	held   atomic.Bool

	// The source's, under emitting. While left is above 0 the engine may be reading the lane.
	left  int // messages that are sure to fit, in the lane and in the queue
	until time.Duration
}

// newLease returns nil for a source that cannot take leases.
func newLease(s *source) *lease {
	if s.Kind != graph.Source || s.typed.Only == nil {
		return nil
	}
	lane := &s.outbox.lanes[0]
	if lane.to.senders != 1 || lane.to.OnFull != graph.Block {
		return nil
	}
	lane.to.lease = &lease{source: s, lane: lane}
	return lane.to.lease
}

// covers reports whether n messages, just put in the lane, can be left there.
// It is called without the engine's lock.
func (l *lease) covers(n int, now time.Duration) bool {
	l.left -= n
	// The swap changes nothing, but is a fence: either we see the lease revoked,
	// or whoever revokes it sees our messages.
	return l.left > 0 && now < l.until && l.held.CompareAndSwap(true, true)
}

// giveUp is how the source ends its lease, and sends all that is in the lane.
func (l *lease) giveUp() {
	l.left = 0
	l.revoke()
	l.send()
	l.lane.to.refresh()
}

// renew is giveUp, and then a new lease if there is room.
func (l *lease) renew() {
	q, now := l.lane.to, l.source.engine.now
	bursting := now < l.until
	l.giveUp()
	l.until = now + leaseTime
	if l.lane.inLine || !bursting || q.buffer.Len() == 0 {
		return
	}
	if l.lane.Rewind(); l.lane.Size() < q.Capacity {
		l.lane.Grow()
	}
	l.left = min(l.lane.Size(), q.Capacity-q.buffer.Len())
	l.held.Store(l.left > 0)
}

// isHeld takes a nil lease, as do collect and revoke.
func (l *lease) isHeld() bool { return l != nil && l.held.Load() }

// collect sends what the source has left in the lane.
func (l *lease) collect() {
	if l.isHeld() {
		l.send()
	}
}

func (l *lease) revoke() {
	if l.isHeld() {
		l.held.Swap(false)
		l.send()
	}
}

func (l *lease) send() {
	if l.lane.inLine {
		return
	}
	q, n := l.lane.to, l.lane.Pending()
	if n == 0 {
		return
	}
	l.source.counts.In += int64(n)
	l.source.counts.Done += int64(n)
	if !q.receive(l.lane, n, q.lastQueued) {
		q.putInLine(l.lane)
	}
}
