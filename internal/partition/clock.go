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

	set       *Set
	idleAfter time.Duration
	keepOpen  bool
	saved     *state.Table[name, savedTime]
	known     state.Column[*reading] // by ID, for each value
	readings  map[state.ID]*reading  // the same, to go through
	active    state.Agenda
	idle      int        // how many readings are
	moved     []*reading // since the last Advance
	quickest  int64
	lookedAt  time.Time

	// Under the set's lock.
	woken    []*Partition
	leaving  []leaving
	hasWoken atomic.Bool
}

type name struct{ Source, Partition string }

// savedTime is a partition's latest event time and, if the end of input is a pause, when it last had a value.
// Such runs can be shorter than the time that it takes to go idle, so silence has to count from run to run.
type savedTime struct{ at, heardAt int64 }

// reading is a partition as one clock sees it.
type reading struct {
	*Partition
	idleness
	name name
	at   int64
	// What has happened to it since the last Advance.
	moved, isHeard, isRecalled bool
}

// leaving is a partition that stops holding time back once a step has come: for good, or because it is silent.
type leaving struct {
	partition *Partition
	step      int64
	silent    bool
	signs     int
}

// ClockConfig says what a clock reads.
type ClockConfig struct {
	// Sources are those whose values it sees, and Keepers the stages below that hold those until time passes.
	Sources, Keepers  []string
	IdleAfter         time.Duration // 0 for never
	Durable, KeepOpen bool
	// Reads says which partitions are this node's.
	Reads func(partition string) bool
	// Bound returns the time that a later one is brought back to, when it is restored.
	Bound func() int64
}

// NewClock is for preparing the job.
func (s *Set) NewClock(config ClockConfig) *Clock {
	c := &Clock{
		Latest: message.BeforeTime, quickest: message.BeforeTime, set: s, idleAfter: config.IdleAfter, keepOpen: config.KeepOpen,
		saved: state.NewTable[name, savedTime](false), readings: map[state.ID]*reading{},
	}
	var paced []*Log
	for _, source := range config.Sources {
		l := s.Log(source)
		if len(config.Keepers) > 0 && l.pace == nil {
			paced, l.leading = append(paced, l), c
		}
		l.leading = cmp.Or(l.leading, c)
		l.idles = l.idles || c.idleAfter > 0
		l.clocks = append(l.clocks, c)
	}
	s.meetAt(paced, config.Keepers)
	c.Book = state.Book[name, time.Time]{Name: "times", Durable: config.Durable, Restore: func(r *state.Record[name, time.Time], origin state.Origin) {
		if !config.Reads(r.Key.Partition) {
			return
		}
		id, saved := c.saved.Add(r.Key)
		*saved = savedTime{min(r.Value.UnixNano(), config.Bound()), min(r.At, time.Now().UnixNano())}
		c.saved.Journal.Restored(id, origin)
		if saved.at != r.Value.UnixNano() {
			c.saved.Journal.Touch(id)
		}
	}}
	c.saved.Journal = c.Book.Journal(func(id state.ID, r *state.Record[name, time.Time]) {
		entry := c.saved.Peek(id)
		r.Key, r.Value = entry.Key, time.Unix(0, entry.Value.at).UTC()
		if entry.Value.heardAt != 0 {
			r.At, r.Flags = entry.Value.heardAt, state.HasAt
		}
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
	if !r.isHeard {
		r.isHeard = true
		c.count(r)
	}
	if at > r.at {
		c.move(r, at)
		c.tick()
	}
	return r.at
}

func (c *Clock) move(r *reading, at int64) {
	r.at, c.quickest = at, max(c.quickest, at)
	c.active.Set(r.id, at)
	if !r.moved {
		r.moved, c.moved = true, append(c.moved, r)
	}
}

// HasActive reports whether any partition holds time back.
func (c *Clock) HasActive() bool {
	_, some := c.active.Next()
	return some
}

// HasIdle reports whether any partition is left out for being silent.
func (c *Clock) HasIdle() bool { return c.idle > 0 }

func (c *Clock) tick() {
	slowest, isActive := c.active.Next()
	if !isActive {
		slowest = c.quickest
	}
	c.Latest = max(c.Latest, slowest)
}

func (c *Clock) takeWoken() {
	for _, p := range c.woken {
		r := c.known.Get(p.id)
		if r == nil {
			r = c.newReading(p)
		}
		r.signs++
		c.count(r)
	}
	c.woken = nil
	c.hasWoken.Store(false)
	// One that has ended with no value on its way need not wait for its step. The stand-in for those that had
	// yet to be listed would otherwise hold back the marks of a run's first values, and with them the timers below.
	for _, l := range c.leaving {
		if !l.silent && l.partition.emits.Load() == 0 {
			c.leave(l)
		}
	}
	c.tick()
}

func (c *Clock) newReading(p *Partition) *reading {
	r := &reading{Partition: p, name: name{p.log.name, p.name}, at: message.BeforeTime}
	r.heardAt = time.Now()
	if saved := c.saved.Look(r.name); saved != nil {
		r.at = saved.Value.at
		if c.savesSilence() && saved.Value.heardAt != 0 {
			r.heardAt = time.Unix(0, saved.Value.heardAt)
		}
	}
	*c.known.At(p.id), c.readings[p.id] = r, r
	return r
}

func (c *Clock) savesSilence() bool { return c.keepOpen && c.idleAfter > 0 }

// Advance follows a train, and is given the step that the logs had reached before its end.
// It returns how soon it is next to be called, even if nothing comes, or 0 if it need not be.
func (c *Clock) Advance(step int64) (again time.Duration) {
	var now time.Time
	if c.idleAfter > 0 {
		now = time.Now()
	}
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	c.takeWoken()
	c.settleMoved(now)
	for len(c.leaving) > 0 && c.leaving[0].step <= step {
		c.leave(c.leaving[0])
		c.leaving = c.leaving[1:]
	}
	if drained := step == message.AfterTime; c.idleAfter > 0 && (drained || now.Sub(c.lookedAt) >= c.lookEvery()) {
		c.lookedAt = now
		c.look(now, drained)
	}
	c.tick()
	if c.idleAfter == 0 {
		return 0
	}
	return max(c.lookEvery()-now.Sub(c.lookedAt), 1)
}

// lookEvery is longer while all are idle, so that a job with nothing to do seldom wakes.
func (c *Clock) lookEvery() time.Duration {
	if !c.HasActive() {
		return max(c.idleAfter, time.Second)
	}
	return max(c.idleAfter/looksPerLimit, 1)
}

// settleMoved acts on what the train has done to the readings.
func (c *Clock) settleMoved(now time.Time) {
	for _, r := range c.moved {
		if c.known.Get(r.id) == nil { // it has ended since
			continue
		}
		if r.isHeard {
			r.heardEmits = r.emits.Load()
		}
		if r.isHeard || r.isRecalled {
			r.heardAt = now
			r.signs++
		}
		r.moved, r.isHeard, r.isRecalled = false, false, false
		if r.log.leading == c {
			r.latest, r.shownIdle = r.at, false
			r.log.pace.place(r.Partition)
		}
		c.save(r)
	}
	c.moved = c.moved[:0]
}

func (c *Clock) save(r *reading) {
	latest := savedTime{at: r.at}
	if c.savesSilence() && r.Partition.name != "" {
		latest.heardAt = r.heardAt.UnixNano()
	}
	if latest == (savedTime{at: message.BeforeTime}) {
		return
	}
	if before := c.saved.Look(r.name); before == nil || before.Value != latest {
		_, saved := c.saved.Open(r.name)
		*saved = latest
	}
}

func (c *Clock) leave(l leaving) {
	r := c.known.Get(l.partition.id)
	switch {
	case r == nil:
	case !l.silent:
		c.forget(r)
	case r.signs == l.signs:
		c.leaveOut(r)
	}
}

func (c *Clock) forget(r *reading) {
	c.active.Cancel(r.id)
	if r.isIdle {
		c.idle--
	}
	c.known.Take(r.id)
	delete(c.readings, r.id)
	if id := c.saved.IDOf(r.name); id != 0 {
		c.saved.Remove(id)
	}
}
