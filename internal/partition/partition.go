package partition

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/stats"
)

// Partition is one of a log's. Its methods are called by the one goroutine that reads it.
type Partition struct {
	log  *Log
	name string
	id   state.ID

	lag     atomic.Int64 // -1 until it is known
	emits   atomic.Int64 // odd during one
	quietAt atomic.Int64 // the step at which it ended or went idle, or 0
	credit  int          // how many values it may emit before it looks whether it is ahead
	goOn    chan struct{}

	// Under the set's lock.
	latest, checked int64 // event times: the last that is known, and what that was at its last look
	paused, ended   bool
	watch           *time.Timer // set while it is caught up, and may go idle
}

// ID is what its messages carry.
func (p *Partition) ID() int64 { return int64(p.id) }

// Begin comes before each value is emitted, and may wait for other partitions. If it succeeds, Done must follow.
func (p *Partition) Begin(ctx context.Context) error {
	if p.emits.Add(1); p.quietAt.Load() != 0 {
		p.wake()
	}
	if p.credit--; p.credit >= 0 || p.log.pace == nil || !p.isAhead() {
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

// SetLag says how much is left to read. At 0 no other waits for it, and it may go idle.
func (p *Partition) SetLag(lag int64) {
	if lag = max(lag, 0); (p.lag.Swap(lag) == 0) == (lag == 0) {
		return
	}
	p.log.set.mu.Lock()
	defer p.log.set.mu.Unlock()
	p.log.pace.place(p)
	p.watchForSilence()
}

// Confirm is SetLag(0), as of the time at which a server was asked.
func (p *Partition) Confirm(time.Time) { p.SetLag(0) }

// LagUnknown has it be behind again.
func (p *Partition) LagUnknown() { p.SetLag(1) }

// Loaded says that it has emitted all that it had when the run began.
func (p *Partition) Loaded() {}

// End says that it has no more values.
func (p *Partition) End() {
	p.lag.Store(0)
	p.goQuiet(func() bool {
		p.ended = true
		p.log.pace.place(p)
		return true
	})
	p.Stop()
}

// Stop frees its timer.
func (p *Partition) Stop() {
	p.log.set.mu.Lock()
	defer p.log.set.mu.Unlock()
	if p.watch != nil {
		p.watch.Stop()
		p.watch = nil
	}
}

// announce has the partition hold time back. It and watchForSilence are called with the set's lock.
func (p *Partition) announce() {
	p.quietAt.Store(0)
	for _, c := range p.log.clocks {
		c.woken = append(c.woken, p)
		c.hasWoken.Store(true)
	}
}

func (p *Partition) wake() {
	p.log.set.mu.Lock()
	defer p.log.set.mu.Unlock()
	p.announce()
	p.watchForSilence()
}

// watchForSilence has it go idle after two looks that find it caught up, and nothing emitted.
func (p *Partition) watchForSilence() {
	if p.watch != nil || p.log.idleAfter == 0 || p.lag.Load() != 0 {
		return
	}
	pause, emits, looks := p.log.idleAfter-p.log.idleAfter/2, p.emits.Load(), 0
	p.watch = time.AfterFunc(pause, func() {
		p.goQuiet(func() bool {
			if p.watch == nil || p.lag.Load() != 0 {
				p.watch = nil
				return false
			}
			// quietAt is set by now, so either Begin sees that, or we see its count.
			if now := p.emits.Load(); now != emits || now%2 == 1 {
				emits, looks = now, 0
			} else if looks++; looks == 2 {
				p.watch = nil
				return true
			}
			p.watch.Reset(pause)
			return false
		})
	})
}

// goQuiet ends the partition's hold on time, if sure says so. That is called with the set's lock.
func (p *Partition) goQuiet(sure func() bool) {
	s := p.log.set
	s.stepping.Lock()
	defer s.stepping.Unlock()
	s.mu.Lock()
	before := p.quietAt.Swap(s.step + 1)
	if !sure() {
		p.quietAt.Store(before)
		s.mu.Unlock()
		return
	}
	s.step++
	for _, c := range p.log.clocks {
		c.quiets = append(c.quiets, quiet{p, s.step})
	}
	s.mu.Unlock()
	// Merged logs go by the lowest of their steps, so all must take this one.
	for _, l := range s.logs {
		if len(l.clocks) > 0 {
			l.pass(s.step)
		}
	}
}

func (p *Partition) stats() stats.Partition {
	row := stats.Partition{Stage: p.log.name, Name: p.name, Lag: p.lag.Load(), State: "reading"}
	switch {
	case p.ended:
		row.State = "ended"
	case p.paused:
		row.State = "ahead"
	case p.quietAt.Load() != 0:
		row.State = "idle"
	case row.Lag == 0:
		row.State = "caught up"
	}
	if p.latest != message.BeforeTime {
		row.Latest = time.Unix(0, p.latest).UTC()
	}
	return row
}
