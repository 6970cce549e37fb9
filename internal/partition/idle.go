package partition

import "time"

// This file is how a clock finds the partitions that are idle: those that are caught up, and of which it has seen
// no value for its limit. Values that are filtered out on the way do not count, since they move no time.
// All of it is called with the set's lock.

// looksPerLimit bounds how much later than its limit a partition is found to be idle.
const looksPerLimit = 4

// idleness is a clock's account of one partition's silence.
type idleness struct {
	heardAt     time.Time // when a value last came, or it last began to count
	heardEmits  int64     // the partition's count of emits when a value last came
	lookedEmits int64     // and at the last look that found it silent
	isIdle      bool
	// signs counts the signs of life. A partition that gives one while its step is on the way does not go idle.
	signs int
}

// look finds the partitions that have become idle, and the idle ones that have fallen behind.
// If drained, all that has been emitted has been seen, so none need wait for a step.
func (c *Clock) look(now time.Time, drained bool) {
	var step int64
	for _, r := range c.readings {
		switch {
		case r.retired:
		case r.isIdle:
			c.watchIdle(r, now)
		case !c.isSilent(r, now):
		case drained:
			c.leaveOut(r)
		case r.fallAsleep():
			if step == 0 {
				step = c.set.nextStep()
			}
			c.leaving = append(c.leaving, leaving{partition: r.Partition, step: step, silent: true, signs: r.signs})
		}
	}
	if step != 0 {
		go c.set.passStep() // a worker must not wait for a source that is emitting
	}
}

func (c *Clock) isSilent(r *reading, now time.Time) bool {
	caughtUpTo := r.caughtUpTo(now)
	return r.lag.Load() != unknownLag && caughtUpTo.Sub(r.heardAt) >= c.idleAfter && caughtUpTo.Sub(r.knownFrom) >= c.idleAfter
}

// fallAsleep has the partition's next sign of life wake it, and reports whether it is still silent.
// One whose values are being filtered out would then never rest, so it is woken only by a value that gets through.
func (r *reading) fallAsleep() bool {
	emits := r.emits.Load()
	isHeldUp := emits%2 == 1 && emits == r.lookedEmits
	r.lookedEmits = emits
	if isFiltered := emits > r.heardEmits+1; isFiltered {
		return !isHeldUp
	}
	r.asleep.Store(true)
	// Either the reader sees that it is asleep, or we see what the reader has done.
	return r.emits.Load()%2 == 0 && r.lag.Load() == 0
}

// watchIdle has an idle partition count again if it has been behind for as long as its limit.
func (c *Clock) watchIdle(r *reading, now time.Time) {
	if r.lag.Load() != 0 && now.Sub(r.caughtUpTo(now)) >= c.idleAfter {
		r.signs++
		c.count(r)
	}
}

func (c *Clock) leaveOut(r *reading) {
	c.active.Cancel(r.id)
	if !r.isIdle {
		r.isIdle = true
		c.idle++
	}
	if r.log.leading == c {
		r.shownIdle = true
	}
}

// count has a partition hold time back. If all were idle, the others count again too, for another limit: an outage
// of their producers looks like that, and the first to come back must not take time past the others' backlogs.
// Unlike the rest of this file, it needs no lock.
func (c *Clock) count(r *reading) {
	if c.idle > 0 && !c.HasActive() {
		for _, other := range c.readings {
			if other.isIdle {
				other.isIdle, other.isRecalled = false, true
				c.move(other, other.at)
			}
		}
		c.idle = 0
	}
	if r.isIdle {
		r.isIdle = false
		c.idle--
	}
	c.move(r, r.at)
}
