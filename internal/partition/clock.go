package partition

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
)

// Clock is the event time of some logs, as one stage reads it. It is not safe for concurrent use.
type Clock struct {
	// Latest is that of the slowest partition that is active or, if none is, of the quickest. It never goes back.
	Latest int64
	// Book has the latest time of each partition that has not ended.
	Book state.Book[name, time.Time]

	set      *Set
	saved    *state.Table[name, int64]
	known    state.Column[*reading]
	active   state.Agenda
	moved    []*reading // since the last Advance
	quickest int64

	// Under the set's lock.
	woken    []*Partition
	quiets   []quiet
	hasWoken atomic.Bool
}

type name struct{ Source, Partition string }

type reading struct {
	*Partition
	name  name
	at    int64
	moved bool
}

type quiet struct {
	*Partition
	step int64
}

// NewClock is for preparing the job. It is given the sources whose values it will
// see, and the stages below that hold those until time passes. Reads says which partitions are this node's.
func (s *Set) NewClock(sources, keepers []string, idleAfter time.Duration, durable bool, reads func(partition string) bool) *Clock {
	c := &Clock{Latest: message.BeforeTime, quickest: message.BeforeTime, set: s, saved: state.NewTable[name, int64](durable)}
	var paced []*Log
	for _, source := range sources {
		l := s.Log(source)
		if len(keepers) > 0 && l.pace == nil {
			paced, l.leading = append(paced, l), c
		}
		l.leading = cmp.Or(l.leading, c)
		if len(l.clocks) == 0 || idleAfter == 0 || l.idleAfter > 0 && idleAfter > l.idleAfter {
			l.idleAfter = idleAfter
		}
		l.clocks = append(l.clocks, c)
	}
	s.meetAt(paced, keepers)
	c.Book = state.Book[name, time.Time]{Name: "times", Durable: durable, Restore: func(r *state.Record[name, time.Time], origin state.Origin) {
		if !reads(r.Key.Partition) {
			return
		}
		id, at := c.saved.Add(r.Key)
		*at = r.Value.UnixNano()
		c.saved.Journal.Restored(id, origin)
	}}
	c.saved.Journal = c.Book.Journal(func(id state.ID, r *state.Record[name, time.Time]) {
		entry := c.saved.Peek(id)
		r.Key, r.Value = entry.Key, time.Unix(0, entry.Value).UTC()
	})
	return c
}

// Observe takes the time of a partition's value, and returns that partition's latest.
func (c *Clock) Observe(partition, at int64) int64 {
	if c.hasWoken.Load() {
		c.set.mu.Lock()
		c.takeWoken()
		c.set.mu.Unlock()
	}
	r := c.known.Get(state.ID(partition))
	if at > r.at {
		c.move(r, at)
		c.tick()
	}
	return r.at
}

func (c *Clock) move(r *reading, at int64) {
	r.at, c.quickest = at, max(c.quickest, at)
	if c.active.Set(r.id, at); !r.moved {
		r.moved, c.moved = true, append(c.moved, r)
	}
}

// HasActive reports whether any partition holds time back.
func (c *Clock) HasActive() bool {
	_, some := c.active.Next()
	return some
}

func (c *Clock) tick() {
	slowest, isActive := c.active.Next()
	if !isActive {
		slowest = c.quickest
	}
	c.Latest = max(c.Latest, slowest)
}

func (c *Clock) takeWoken() {
	for _, p := range c.woken {
		r := c.known.At(p.id)
		if *r == nil {
			*r = &reading{Partition: p, name: name{p.log.name, p.name}, at: message.BeforeTime}
			if _, at := c.saved.Find((*r).name); at != nil {
				(*r).at = *at
			}
		}
		c.move(*r, (*r).at)
	}
	c.woken = nil
	c.hasWoken.Store(false)
}

// Advance follows a train, and is given the step that the logs had reached before its end.
func (c *Clock) Advance(step int64) {
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	c.takeWoken()
	for _, r := range c.moved {
		if r.moved = false; r.at == message.BeforeTime {
			continue
		}
		_, saved := c.saved.Open(r.name)
		if *saved = r.at; r.log.leading == c {
			r.latest = r.at
			r.log.pace.place(r.Partition)
		}
	}
	c.moved = c.moved[:0]
	for ; len(c.quiets) > 0 && c.quiets[0].step <= step; c.quiets = c.quiets[1:] {
		if q := c.quiets[0]; q.quietAt.Load() == q.step {
			c.active.Cancel(q.id)
			c.forgetIfEnded(q.Partition)
		}
	}
	c.tick()
}

func (c *Clock) forgetIfEnded(p *Partition) {
	if !p.ended {
		return
	}
	if id, saved := c.saved.Find(c.known.Take(p.id).name); saved != nil {
		c.saved.Remove(id)
	}
}
