package flow

import (
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
)

// This file is how state keeps its inputs' done functions waiting, and hands
// them on to what it emits.

// hold keeps a ticket, which may be nil, from ending until it is let go or sent.
// One that nobody waits for is kept only for its trace, and needs no reference.
func hold(ticket *message.Ticket) *message.Ticket {
	if tracked(ticket) {
		ticket.RetainParked()
	}
	return ticket
}

func letGo(ticket *message.Ticket, err error) {
	if tracked(ticket) {
		ticket.ReleaseParked(err)
	}
}

func tracked(ticket *message.Ticket) bool { return ticket != nil && ticket.Tracked }

// makers are the inputs of one output.
type makers struct {
	tickets []*message.Ticket // held, and tracked
	links   message.Links
	class   uint8 // the most urgent that any has
}

// add takes over a held ticket.
func (m *makers) add(ticket *message.Ticket) {
	if ticket == nil {
		return
	}
	h := message.Header{Ticket: ticket}
	if class := message.LabelOf(&h).Class; class > 0 && (m.class == 0 || class < m.class) {
		m.class = class
	}
	m.links.Add(&h)
	if ticket.Tracked {
		m.tickets = append(m.tickets, ticket)
	}
}

// share adds another's inputs, which that still holds too.
func (m *makers) share(other makers) {
	for _, ticket := range other.tickets {
		m.add(hold(ticket))
	}
	if other.class > 0 && (m.class == 0 || other.class < m.class) {
		m.class = other.class
	}
}

func (m makers) tracked() bool { return len(m.tickets) > 0 }

func (m makers) letGo(err error) {
	for _, ticket := range m.tickets {
		ticket.ReleaseParked(err)
	}
}

// derive returns a ticket that takes over the makers', and shares in current, which may be nil.
func (m makers) derive(current *message.Ticket) *message.Ticket {
	var callers message.Callers
	addCaller := func(ticket *message.Ticket) {
		if ticket.Caller != nil {
			callers = append(callers, ticket.Caller)
		}
	}
	if current != nil {
		current.Retain()
		addCaller(current)
	}
	for _, ticket := range m.tickets {
		addCaller(ticket)
	}
	derived := message.Derive(current, m.tickets...)
	if len(callers) > 0 {
		derived.Caller = callers
	}
	return derived
}

// outlet emits a replica's outputs, each with a header of its own.
type outlet[U any] struct{ header message.Header }

// send emits an output that was made of held inputs, which it takes over, and of
// the message whose ticket is in h, if there is one. Without that, it has the most urgent class of the inputs.
func (o *outlet[U]) send(t *engine.Train, h message.Header, inputs makers, emit func(U), output U) {
	var label *message.Label
	if h.Ticket == nil && inputs.class > 0 {
		label = &message.Label{Class: inputs.class}
	}
	o.sendAs(t, h, inputs, label, emit, output)
}

// sendFor is send for a result of one key.
func sendFor[K comparable, U any](key K, o *outlet[U], t *engine.Train, h message.Header, inputs makers, emit func(U), output U) {
	emitFor(t, key)
	o.send(t, h, inputs, emit, output)
	endEmitFor(t)
}

// sendAs is send with a label in place of any that h has, unless it is nil.
func (o *outlet[U]) sendAs(t *engine.Train, h message.Header, inputs makers, label *message.Label, emit func(U), output U) {
	inputs.links.Add(&h)
	if inputs.tracked() {
		h.Ticket = inputs.derive(h.Ticket)
		defer h.Ticket.Release(nil)
	}
	if label != nil {
		if h.Ticket != nil {
			h.Ticket.Retain()
		}
		h.Ticket = message.Relabel(h.Ticket, *label)
		defer h.Ticket.Release(nil)
	}
	current := t.Current
	o.header, t.Current = h, &o.header
	t.Linked(inputs.links, func() { emit(output) })
	o.header.Ticket, t.Current = nil, current
}

// guarded calls a user's function outside any message, and returns its panic.
func guarded(call func()) (err error) {
	defer message.Recover(&err)
	call()
	return nil
}
