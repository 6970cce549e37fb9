package state

import (
	"reflect"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// Snapshotter saves and loads the state of one replica, which is not running meanwhile.
type Snapshotter interface {
	// Type is what a snapshot holds.
	Type() reflect.Type
	Save(now time.Duration) ([]byte, error)
	Load(saved []byte, move Move) error
}

// Move is how a snapshot came to this node.
type Move struct {
	At time.Duration // when it was saved, on this node's clock
	// Carry may be nil. If not, the state holds a parked reference to it wherever it held a ticket.
	Carry *message.Ticket
}

// Portable returns a Snapshotter whose snapshots are an S: plain data with exported fields.
func Portable[S any](save func(now time.Duration) S, load func(S, Move)) Snapshotter {
	return portable[S]{save, load}
}

type portable[S any] struct {
	save func(time.Duration) S
	load func(S, Move)
}

func (portable[S]) Type() reflect.Type { return reflect.TypeFor[S]() }

func (p portable[S]) Save(now time.Duration) (saved []byte, err error) {
	defer message.Recover(&err)
	return codec.Marshal(p.save(now))
}

func (p portable[S]) Load(saved []byte, move Move) (err error) {
	defer message.Recover(&err)
	s, err := codec.Unmarshal[S](saved)
	if err == nil {
		p.load(s, move)
	}
	return err
}
