package partition

import "time"

// This file is the one account of whether a partition is behind. Idleness, loading, pacing and reports all read it.
// Any goroutine may call its exported methods.

const unknownLag = -1

// standing is what has followed from a partition's lag. It is guarded by the set's lock.
type standing struct {
	reviewed int64 // the lag when it was last looked at
	// confirms says that its log asks a server, so that it is known to be caught up only as of the last answer.
	confirms bool
	// caughtUpAt is the last time at which it was known to be caught up, unless it still is.
	caughtUpAt time.Time
	// knownFrom is when its server last came back. Its producers may have been cut off too, so silence counts from then.
	knownFrom time.Time
	wasKnown  bool
}

// SetLag says how much is left to read. At 0 no other partition waits for it, and it may go idle.
func (p *Partition) SetLag(lag int64) {
	lag = max(lag, 0)
	if before := p.lag.Swap(lag); min(before, 1) != min(lag, 1) {
		p.log.change(p.review)
	}
}

// Confirm is SetLag(0), as of the time at which a server was asked.
func (p *Partition) Confirm(asked time.Time) {
	p.log.change(func() {
		p.lag.Store(0)
		if !p.confirms || asked.After(p.caughtUpAt) {
			p.confirms, p.caughtUpAt = true, asked
		}
		p.review()
	})
}

// LagUnknown has it be behind again.
func (p *Partition) LagUnknown() {
	if p.lag.Swap(unknownLag) != unknownLag {
		p.log.change(p.review)
	}
}

// Loaded says that it has emitted all that it had when the run began.
func (p *Partition) Loaded() {
	if !p.hasLoaded.Load() {
		p.log.change(p.load)
	}
}

// The methods below are called with the set's lock.

// review follows a change in the lag, other than in the size of one that is above 0.
func (p *Partition) review() {
	if p.ended {
		p.lag.Store(0) // whatever a survey that was under way has said since
	}
	before, lag := p.reviewed, p.lag.Load()
	p.reviewed = lag
	if before == unknownLag && lag != unknownLag {
		if p.wasKnown {
			p.knownFrom = time.Now()
		}
		p.wasKnown = true
	}
	switch {
	case before != 0 && lag == 0:
		p.log.behind--
		p.load()
	case before == 0 && lag != 0:
		p.log.behind++
		if p.log.idles && !p.confirms {
			p.caughtUpAt = time.Now()
		}
	}
	if lag == unknownLag && before != unknownLag || lag > 0 && p.asleep.Load() {
		p.wake()
	}
	p.log.source.SetBusy(p.log.behind > 0)
	p.log.pace.place(p)
}

func (p *Partition) load() {
	if !p.hasLoaded.Swap(true) {
		p.log.loading--
	}
}

// caughtUpTo returns the latest time as of which all that the partition had is known to have been emitted.
func (p *Partition) caughtUpTo(now time.Time) time.Time {
	if p.lag.Load() == 0 && !p.confirms {
		return now
	}
	return p.caughtUpAt
}
