package graph

import (
	"reflect"
	"time"

	"github.com/actord/actord/internal/codec"
)

// State is the state of one replica, as it moves between nodes. The replica is
// not running while it is used.
type State interface {
	// Check returns why the state would not survive the trip.
	Check() error
	// CheckKey returns why the keys of a keyed stage mean nothing on another node.
	CheckKey() error
	// Shape describes its type.
	Shape() string
	Save(now time.Duration) ([]byte, error)
	Load(saved []byte, move Move) error
}

// Move is how a state came to this node.
type Move struct {
	At    time.Duration // when it was saved, on this node's clock
	Carry *Ticket
}

// Portable returns a State that travels as an S: plain data with exported
// fields. What load restores holds a parked reference to carry, if that is not
// nil, wherever it held a ticket. A keyed stage saves a slice of structs that
// have a field Key, either as S or as a field of S.
func Portable[S any](save func(now time.Duration) S, load func(S, Move)) State {
	return portable[S]{save, load}
}

type portable[S any] struct {
	save func(now time.Duration) S
	load func(S, Move)
}

func (portable[S]) Check() error {
	_, err := codec.For[S]()
	return err
}

func (portable[S]) CheckKey() error {
	if key := keyIn(reflect.TypeFor[S]()); key != nil {
		return codec.CheckKey(key)
	}
	return nil
}

// keyIn returns the type of the keys in a keyed stage's saved state.
func keyIn(saved reflect.Type) reflect.Type {
	if saved.Kind() == reflect.Slice {
		return keyIn(saved.Elem())
	}
	if saved.Kind() != reflect.Struct {
		return nil
	}
	if f, ok := saved.FieldByName("Key"); ok {
		return f.Type
	}
	for f := range saved.Fields() {
		if key := keyIn(f.Type); key != nil {
			return key
		}
	}
	return nil
}

func (portable[S]) Shape() string { return codec.Shape(reflect.TypeFor[S]()) }

func (p portable[S]) Save(now time.Duration) (saved []byte, err error) {
	defer Recover(&err)
	return codec.Marshal(p.save(now))
}

func (p portable[S]) Load(saved []byte, move Move) (err error) {
	defer Recover(&err)
	s, err := codec.Unmarshal[S](saved)
	if err == nil {
		p.load(s, move)
	}
	return err
}
