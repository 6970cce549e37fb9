package engine

import (
	"sync"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/engine/watch"
)

// Stages that the plan lets fuse can run as one: when a train departs, the idle
// replicas below are coupled to it, and its worker hands each one's output to the
// next, with no inbox, lock or decision between. Each stage still has a Train of
// its own, and so its own position, failures, traces and times.
//
// The books are brought up to date by uncouple, which anything must call before it
// looks at such trains or pauses one. What is left then goes through the inboxes.

const (
	// maxFused is the most messages in a fused train.
	maxFused = 4 * message.MaxTrain
	// fewestFused is the fewest, if more are waiting. Shorter trains would cost more than fusing saves.
	fewestFused = 8
	// hopCost is about what a message costs in passing through an inbox to another core.
	hopCost = 50 * time.Nanosecond
)

// coupling is a train's place among fused ones.
type coupling struct {
	lead, behind *Train // the first, and the one after this; under the engine's lock

	handing sync.Mutex // taken after the engine's lock
	next    *Train     // behind, until they are uncoupled
	handed  bool       // next has taken over
}

// fusable returns how many of the stages below would join a train now, and how many messages that may take.
func (p *pool) fusable(waiting int) (stages, most int) {
	most = min(p.pace.Size(), p.LongestTrain, message.MaxTrain)
	// Heavy stages run side by side if there are workers for that, and messages.
	sideBySide := waiting > most && len(p.server.free) > 0 && p.server.ready == 0
	total := p.pace.Each()
	heaviest, longest := total, p.pace.Size()
	for below := p.fuses; below != nil && below.isIdle() && !p.blocks; below = below.fuses {
		each := below.pace.Each()
		sum, heavier := total+each, max(heaviest, each)
		if sum*time.Duration(min(max(waiting, 1), fewestFused)) > watch.TrainWork || sideBySide && sum-heavier > heavier/4+time.Duration(stages+1)*hopCost {
			break
		}
		stages, total, heaviest = stages+1, sum, heavier
		if below.LongestTrain < message.MaxTrain {
			longest = min(longest, below.LongestTrain)
		}
	}
	if stages > 0 {
		most = min(longest, int(watch.TrainWork/max(total, 1)), maxFused)
	}
	return stages, most
}

// isIdle reports whether the pool has nothing else to do, and can go on from where its input is.
func (p *pool) isIdle() bool {
	return p.trains.length == 0 && !p.inbox.offered && p.inbox.buffer.Len() == 0 && !p.blocks &&
		p.reached.Phase == message.Open && !p.reached.Idle && !p.passed.Idle
}

// couple reserves trains of so many stages below a train that has departed.
func (t *Train) couple(stages int) {
	for last := t; stages > 0; stages-- {
		p := last.pool.fuses
		next := p.takeTrain()
		next.state, next.Progress, next.wait, next.chore = coupled, p.reached, 0, noChore
		next.lead, t.lead = t, t
		last.behind, last.next, last = next, next, next
	}
}

// handOver gives the output of a train that has ended to the one behind, and returns
// that. It returns nil if it is for the engine to pass on. It is called without the lock.
func (t *Train) handOver(now time.Duration) *Train {
	t.handing.Lock()
	next := t.next
	if next == nil || !t.mayHandOver(next) {
		t.handing.Unlock()
		return nil
	}
	p, l, handled, wait, service := t.pool, t.lanes[0], t.Position(), t.wait, now-t.since
	t.Input.Clear(0, handled)
	next.reset()
	l.values.handTo(next.Input, now)
	if t.Progress.Watermark > next.Progress.Watermark {
		next.Progress.Watermark, next.Progress.Born = t.Progress.Watermark, t.Progress.Born
	}
	next.head, next.Now, next.QueuedBy, next.since = t.head, now, now, now
	next.yieldAt.Store(int64(now))
	t.handed = true
	t.handing.Unlock() // from here on the train may be someone else's
	if p.probe != nil && handled > 0 {
		p.probe.Served(now, handled, wait, service, nil)
	}
	return next
}

func (t *Train) mayHandOver(next *Train) bool {
	if t.Progress.Loaded != next.Progress.Loaded || t.Progress.Timeless { // only the watermark is handed over
		return false
	}
	n := t.lanes[0].written
	return t.Position() == t.Input.Len() && t.Progress.Phase == message.Open && !t.Progress.Idle &&
		(n > 0 || t.Progress.Watermark > next.Progress.Watermark) &&
		time.Duration(n)*next.pool.pace.Each() <= 2*watch.TrainWork // a stage may emit more than it takes
}

// uncouple accounts for the trains fused with t that have ended, frees those that
// have not begun, and leaves the one that is running as a train by itself.
func (t *Train) uncouple() {
	if t.lead == nil {
		return
	}
	var lender *lane
	for t = t.lead; ; {
		next := t.behind
		t.handing.Lock()
		handed := t.handed
		t.lead, t.behind, t.next, t.handed = nil, nil, nil, false
		t.handing.Unlock()
		if !handed {
			for unused := next; unused != nil; unused = next {
				next, unused.lead, unused.behind, unused.next = unused.behind, nil, nil, nil
				unused.pool.returnUnused(unused)
			}
			break
		}
		lender = t.lanes[0]
		t.finishHanded(next)
		t = next
	}
	if lender != nil && !t.concluded { // it is still reading the lane's memory
		lender.disown()
	}
}

// finishHanded accounts for a train whose output next has taken, as if that had gone through the inbox.
func (t *Train) finishHanded(next *Train) {
	p, below, watchdog := t.pool, next.pool, &t.pool.engine.watchdog
	l, n := t.lanes[0], int64(next.Input.Len())
	l.sent, p.counts.Out, below.counts.In = l.written, p.counts.Out+n, below.counts.In+n
	if t.Progress.Watermark > below.merged.Watermark {
		below.merged.Watermark, below.merged.Born = t.Progress.Watermark, t.Progress.Born
	}
	below.reached, below.inbox.lastQueued = below.merged, max(below.inbox.lastQueued, next.QueuedBy)

	next.state, next.slot, next.picked, next.pickedAt, t.slot = running, t.slot, t.picked, t.pickedAt, nil
	watchdog.replace(t, next)
	t.service, p.passed = next.since-t.since, t.Progress
	t.account()
	p.setAlarm(t.WakeAt)
	p.putAway(t)
	p.refresh()
}

func (p *pool) returnUnused(t *Train) {
	p.free, t.Replica = append(p.free, t.Replica), nil
	p.putAway(t)
	p.refresh()
}

// uncouple leaves none of the job's trains fused.
func (j *Job) uncouple() {
	for _, s := range j.Stages {
		if len(s.pools) == 1 && s.pools[0].trains.first != nil {
			s.pools[0].trains.first.uncouple()
		}
	}
}
