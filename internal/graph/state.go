package graph

// State is the state of one replica, as it moves between nodes. The replica is
// not running while it is used.
type State interface{}

// Portable returns a State that travels as an S: plain data with exported
// fields. What load restores holds a parked reference to carry, if that is not
// nil, wherever it held a ticket.
func Portable[S any](save func() S, load func(saved S, carry *Ticket)) State {
	return portable[S]{save, load}
}

type portable[S any] struct {
	save func() S
	load func(S, *Ticket)
}
