package state

import (
	"reflect"
	"sync"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// Kept is all that one replica keeps. It is used only while the replica is not running.
type Kept struct {
	// Kind says, in a user's words, what gives the records their meaning. They are of no use to a stage of another.
	Kind  string
	Books []AnyBook
	// Watermark, if it is not nil, is how far time has come. It is only ever raised.
	Watermark *int64
	// Flushed, if it is not nil, says that the end of input has released something before its time. A checkpoint keeps that.
	Flushed *bool
	// Dispensable says that the state would soon be learnt again.
	Dispensable bool
	// Loaded, if it is not nil, follows the last record that is restored.
	Loaded func(now time.Duration)
	// Reader is nil unless the state can be queried. Whoever then uses any of it holds Guard.
	Reader *Reader
	Guard  *sync.Mutex
}

// Reader returns the encoded state of an encoded key.
type Reader struct {
	Key, Value reflect.Type
	Read       func(key []byte) (value []byte, found bool, err error)
}

// Lock takes the Guard, if there is one.
func (k *Kept) Lock() {
	if k.Guard != nil {
		k.Guard.Lock()
	}
}

// Unlock undoes Lock.
func (k *Kept) Unlock() {
	if k.Guard != nil {
		k.Guard.Unlock()
	}
}

// Types returns those of all that is saved. There is at least one.
func (k *Kept) Types() []reflect.Type {
	types := []reflect.Type{reflect.TypeOf(k.Watermark)}
	for _, book := range k.Books {
		types = append(types, book.Layout().Key, book.Layout().Value)
	}
	return types
}

// Resume follows the last record that is restored.
func (k *Kept) Resume(watermark int64, now time.Duration) {
	if k.Watermark != nil {
		*k.Watermark = max(*k.Watermark, watermark)
	}
	if k.Loaded != nil {
		k.Loaded(now)
	}
}

// moving is a replica's state on its way to another node. Its readings of the clock count from when it was saved.
type moving struct {
	Watermark int64
	Books     [][]byte
}

// Move is how a replica's state came to this node.
type Move struct {
	At time.Duration // when it was saved, on this node's clock
	// Carry may be nil. If not, the state holds a parked reference to it wherever it held a ticket.
	Carry *message.Ticket
}

// Save returns all of it, for Load.
func (k *Kept) Save(now time.Duration) (_ []byte, err error) {
	defer message.Recover(&err)
	k.Lock()
	defer k.Unlock()
	saved := moving{Books: make([][]byte, len(k.Books))}
	if k.Watermark != nil {
		saved.Watermark = *k.Watermark
	}
	for i, book := range k.Books {
		if err = book.Open(-now); err == nil {
			saved.Books[i], err = book.AppendAll(nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return codec.Marshal(saved)
}

// Load gives a new replica what Save returned.
func (k *Kept) Load(data []byte, move Move) (err error) {
	defer message.Recover(&err)
	saved, err := codec.Unmarshal[moving](data)
	var raw Raw
	for i := 0; i < len(k.Books) && err == nil; i++ {
		err = k.Books[i].Open(-move.At)
		for block := saved.Books[i]; len(block) > 0 && err == nil; {
			if block, err = raw.Parse(block); err == nil {
				err = k.Books[i].Load(&raw, Origin{Carry: move.Carry}, nil)
			}
		}
	}
	if err == nil {
		k.Resume(saved.Watermark, move.At)
	}
	return err
}
