package partition

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Partition is one of a log's. Begin, Done, End and Stop are called by the one goroutine that reads it.
type Partition struct {
	log  *Log
	name string
	id   state.ID

	lag   atomic.Int64 // unknownLag until its log says
	emits atomic.Int64 // counts the start and the end of each, so it is odd during one
	// asleep says that a clock is leaving it out, and must hear of any sign of life before the value that follows.
	asleep    atomic.Bool
	hasLoaded atomic.Bool // set under the set's lock
	isFinal   atomic.Bool // it will have no more in a later run either
	credit    int         // how many values it may emit before it looks whether it is ahead
	goOn      chan struct{}

	// Under the set's lock.
	standing
	latest, checked int64 // event times: the last that is known, and what that was at its last look
	paused          bool
	shownIdle       bool // for reports, as its log's leading clock has it
	// ended says that it has been read to its end, and retired that it no longer holds time back.
	// They differ only where the end of input is a pause.
	ended, retired bool
}

// ID is what its messages carry.
func (p *Partition) ID() int64 { return int64(p.id) }

// Begin comes before each value is emitted, and may wait for other partitions. If it succeeds, Done must follow.
func (p *Partition) Begin(ctx context.Context) error {
	p.emits.Add(1)
	if p.asleep.Load() {
		p.log.change(p.wake)
	}
	p.credit--
	if p.credit >= 0 || p.log.pace == nil || !p.isAhead() {
		return nil
	}
	select {
	case <-p.goOn:
		return nil
	case <-ctx.Done():
		p.Done()
		return ctx.Err()
	}
}

// Done follows the emitting.
func (p *Partition) Done() { p.emits.Add(1) }

// End says that it has no more values. If the end of input is only a pause, it goes on holding time back, as one that is caught up does.
func (p *Partition) End() {
	p.log.change(func() {
		p.lag.Store(0)
		p.ended, p.confirms = true, false
		p.review()
		if !p.log.keepOpen || p.isFinal.Load() {
			p.retire()
		}
	})
}

// Finish says that its coming end is no pause.
func (p *Partition) Finish() { p.isFinal.Store(true) }

// Stop says that its reader has stopped short of its end.
func (p *Partition) Stop() { p.LagUnknown() }

// The methods below are called with the set's lock.

// retire ends its hold on time, once all that it has emitted has reached the clocks.
func (p *Partition) retire() {
	p.retired = true
	step := p.log.set.nextStep()
	for _, c := range p.log.clocks {
		c.leaving = append(c.leaving, leaving{partition: p, step: step})
		c.hasWoken.Store(true)
	}
}

// announce has it hold time back from now on.
func (p *Partition) announce() {
	p.asleep.Store(false)
	p.shownIdle = false
	for _, c := range p.log.clocks {
		c.woken = append(c.woken, p)
		c.hasWoken.Store(true)
	}
}

// wake is announce for a partition that may be idle. The step gives the clocks a turn, in which to tell the stages below.
func (p *Partition) wake() {
	if p.log.idles && !p.retired {
		p.announce()
		p.log.set.nextStep()
	}
}

func (p *Partition) stats() stats.Partition {
	row := stats.Partition{Stage: p.log.name, Name: p.name, Lag: p.lag.Load(), State: "reading"}
	switch {
	case p.ended:
		row.State = "ended"
	case p.paused:
		row.State = "ahead"
	case p.shownIdle:
		row.State = "idle"
	case row.Lag == 0:
		row.State = "caught up"
	}
	if p.latest != message.BeforeTime {
		row.Latest = time.Unix(0, p.latest).UTC()
	}
	return row
}
