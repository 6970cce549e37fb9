package message

import (
	"errors"
	"sync/atomic"
)

// ErrDropped ends the ticket of a message that was dropped.
var ErrDropped = errors.New("message dropped")

// Ticket follows a message, and all that comes of it, by counting references.
// A reference is active while a message carries it, and parked while an
// operator's state holds it.
type Ticket struct {
	references atomic.Int64
	err        atomic.Pointer[error]
	follower   Follower

	// Trace is nil unless the message is being traced.
	Trace Trace
	// Caller is whoever waits for an answer to the message, if anyone does.
	Caller any
	// Label is nil for a message like any other of its flow.
	Label *Label
	// Tracked says that someone waits for Done. State need not hold other tickets.
	Tracked bool
}

// Follower is told what became of a ticket. Its methods may be called under the
// engine's lock: they must not block, or call the engine or users' code.
type Follower interface {
	// Settled is called once, when no active reference is left.
	Settled()
	// Done is called once, when no reference is left, with the first failure
	// released, or else ErrDropped if that was.
	Done(err error)
}

// The two counts share a word, so that parking is one atomic step.
const (
	anyReference    = 1 << 32
	activeReference = anyReference + 1
)

// Follow starts a zero ticket off, with one active reference.
func (t *Ticket) Follow(follower Follower) {
	t.follower = follower
	t.references.Store(activeReference)
}

// Retain adds an active reference. The caller must hold one.
func (t *Ticket) Retain() { t.references.Add(activeReference) }

// RetainParked adds a parked reference. The caller must hold one of either kind.
func (t *Ticket) RetainParked() { t.references.Add(anyReference) }

// Park turns an active reference into a parked one.
func (t *Ticket) Park() {
	if int32(t.references.Add(-1)) == 0 {
		t.follower.Settled()
	}
}

// Release gives up an active reference.
func (t *Ticket) Release(err error) {
	t.Park()
	t.ReleaseParked(err)
}

// ReleaseParked gives up a parked reference.
func (t *Ticket) ReleaseParked(err error) {
	if err != nil {
		t.note(err)
	}
	if t.references.Add(-anyReference) != 0 {
		return
	}
	if first := t.err.Load(); first != nil {
		err = *first
	}
	t.follower.Done(err)
}

// note keeps the first error. A failure outranks a drop, which it may have caused.
func (t *Ticket) note(err error) {
	for {
		kept := t.err.Load()
		replaces := kept == nil || (*kept == ErrDropped && err != ErrDropped) //nolint:errorlint // one that wraps it is a failure
		if !replaces || t.err.CompareAndSwap(kept, &err) {
			return
		}
	}
}

// Derive returns a ticket, with one active reference, for what is made of
// several messages. It takes over one active reference to active, which may be
// nil, and one parked reference to each of parked.
func Derive(active *Ticket, parked ...*Ticket) *Ticket {
	d := &derived{parked: parked}
	d.start(active)
	for _, parent := range parked {
		d.Tracked = d.Tracked || parent.Tracked
	}
	return &d.Ticket
}

type derived struct {
	Ticket
	active *Ticket
	parked []*Ticket
}

func (d *derived) start(active *Ticket) {
	d.Follow(d)
	if d.active = active; active != nil {
		d.Trace, d.Caller, d.Label, d.Tracked = active.Trace, active.Caller, active.Label, active.Tracked
	}
}

func (d *derived) Settled() {
	if d.active != nil {
		d.active.Park()
	}
}

func (d *derived) Done(err error) {
	if d.active != nil {
		d.active.ReleaseParked(err)
	}
	for _, parent := range d.parked {
		parent.ReleaseParked(err)
	}
}

// Join is [Derive] for what carries several messages on: it takes over one active reference to each of others,
// and gives them up only when it has none itself.
func Join(active *Ticket, others []*Ticket) *Ticket {
	j := &joined{others: others}
	j.start(active)
	j.follower = j
	return &j.Ticket
}

type joined struct {
	derived
	others []*Ticket
}

func (j *joined) Settled() {
	j.derived.Settled()
	for _, other := range j.others {
		other.Release(nil)
	}
}

// Err returns the first error released so far.
func (t *Ticket) Err() error {
	if first := t.err.Load(); first != nil {
		return *first
	}
	return nil
}

// Callers is the Caller of a ticket that was made of several.
type Callers []any
