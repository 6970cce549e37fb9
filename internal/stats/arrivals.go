package stats

import (
	"slices"
	"sync"
	"time"
)

const (
	// birthStep and birthSteps cover a little more than the dashboard's two minutes.
	birthStep, birthSteps = 100 * time.Millisecond, 1280
	// maxTaped keeps a tape within 16 MB.
	maxTaped = 1 << 20
)

// Arrivals notes when the messages that a flow's sources emit on this node were born. It is safe for concurrent use.
type Arrivals struct {
	mu     sync.Mutex
	tapes  []*Tape
	steps  []step // a ring, or nil until a source has given a birth
	latest Lateness
}

type step struct{ number, count int64 }

// Lateness is the birth of the last message, and when it was emitted.
type Lateness struct {
	Born, Emitted time.Duration
	// Stamped says that its source gave the birth, so that what it has yet to emit will still count where it belongs.
	Stamped bool
}

// A Tape is every birth of some length of time, as far as it has room.
type Tape struct {
	Births []Births
	Full   bool
}

// Births are messages that were born together.
type Births struct {
	At    time.Duration
	Count int
}

// Note counts n messages.
func (a *Arrivals) Note(n int, l Lateness) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.tapes {
		if t.Full = len(t.Births) == maxTaped; !t.Full {
			t.Births = append(t.Births, Births{l.Born, n})
		}
	}
	if a.latest = l; !l.Stamped || l.Born < 0 {
		return
	}
	if a.steps == nil {
		a.steps = make([]step, birthSteps)
	}
	number := int64(l.Born / birthStep)
	if s := &a.steps[number%birthSteps]; s.number < number {
		*s = step{number, int64(n)}
	} else if s.number == number {
		s.count += int64(n)
	}
}

// Latest is of the last call of Note.
func (a *Arrivals) Latest() Lateness {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.latest
}

// RateIn returns the stamped births a second between two recent times. It is false until messages from after both have been emitted.
func (a *Arrivals) RateIn(from, to time.Duration) (rate float64, known bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	from, to = from.Round(birthStep), to.Round(birthStep)
	if a.steps == nil || !a.latest.Stamped || a.latest.Born < to || from >= to || from < 0 {
		return 0, false
	}
	for number := int64(from / birthStep); number < int64(to/birthStep); number++ {
		if s := a.steps[number%birthSteps]; s.number == number {
			rate += float64(s.count) / (to - from).Seconds()
		}
	}
	return rate, true
}

// Record starts a tape. Calling the function ends it, and may be repeated.
func (a *Arrivals) Record() (stop func() Tape) {
	a.mu.Lock()
	defer a.mu.Unlock()
	tape := new(Tape)
	a.tapes = append(a.tapes, tape)
	return func() Tape {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.tapes = slices.DeleteFunc(a.tapes, func(t *Tape) bool { return t == tape })
		return *tape
	}
}
