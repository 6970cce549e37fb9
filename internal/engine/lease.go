package engine

import (
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/engine/watch"
	"github.com/actord/actord/internal/graph"
)

// leaseTime bounds the burst of messages that a policy may not yet have seen.
const leaseTime = watch.TrainWork

// lease lets a source that emits one value at a time do without the engine's
// lock. While its pool has work that must go first, nobody needs to hear of a
// new message: the source leaves it in its lane, and the pool collects it before
// it next runs. The pool revokes the lease rather than go idle.
//
// Only a source that feeds a single blocking inbox, alone, takes leases.
type lease struct {
	source *Source
	lane   *lane
	to     *pool
	held   signal

	// The source's, under emitting. While left is above 0 the engine may be reading the lane.
	left  int // messages that are sure to fit, in the lane and in the inbox
	until time.Duration
	// used is how many of the last lease's messages came, and granted how many it was for.
	used, granted int
}

// newLease returns nil for a source that cannot take leases.
func newLease(s *Source) *lease {
	if s.stage.Kind != graph.Source || s.outbox.only == nil {
		return nil
	}
	lane := s.outbox.lanes[0]
	to := lane.to[0]
	if to.Senders != 1 || to.OnFull != graph.Block || to.sorter != nil {
		return nil
	}
	to.inbox.lease = &lease{source: s, lane: lane, to: to}
	return to.inbox.lease
}

// covers reports whether n messages, just put in the lane, can be left there.
// It is called without the engine's lock.
func (l *lease) covers(n int, now time.Duration) bool {
	l.left -= n
	return l.left > 0 && now < l.until && l.held.LoadFenced()
}

// giveUp is how the source ends its lease, and sends all that is in the lane.
func (l *lease) giveUp() {
	if l.granted > 0 {
		l.used, l.granted = l.granted-l.left, 0
	}
	if l.left, l.source.sharing = 0, 0; l.held.Load() {
		l.held.Swap(false)
	}
	l.send(true)
	l.to.refresh()
}

// renew is giveUp, and then a new lease if there is room.
func (l *lease) renew() {
	p, now := l.to, l.source.engine.now
	bursting := now < l.until
	l.giveUp()
	l.until = now + leaseTime
	if l.lane.inLine || !bursting || p.inbox.buffer.Len() == 0 {
		return
	}
	if l.lane.rewind(); l.lane.size < p.Capacity {
		l.lane.grow(message.MaxTrain)
	}
	if l.left = min(l.lane.size, p.Capacity-p.inbox.buffer.Len()); l.left > 0 {
		l.granted = l.left
		l.held.Swap(true)
	}
}

// isHeld takes a nil lease, as do collect and revoke.
func (l *lease) isHeld() bool { return l != nil && l.held.Load() }

// collect sends what the source has left in the lane.
func (l *lease) collect() {
	if l.isHeld() {
		l.send(false)
	}
}

func (l *lease) revoke() {
	if l.isHeld() {
		l.held.Swap(false)
		l.send(false)
	}
}

func (l *lease) send(away bool) {
	in, n := &l.to.inbox, l.lane.pending()
	if l.lane.inLine || n == 0 {
		return
	}
	l.source.stage.counts.In += int64(n)
	l.source.stage.counts.Done += int64(n)
	if !in.receive(l.lane, n, in.lastQueued, away) {
		l.lane.joinLine(in)
	}
}
