package state

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"reflect"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// Book turns one kind of a replica's state into records, and back. It writes them
// all at once for a move to another node, and as they change for checkpoints.
type Book[K comparable, V any] struct {
	Name string
	// Durable says that it is in a durable flow.
	Durable bool
	// All yields every record. It is nil in a book that never moves.
	All iter.Seq[Record[K, V]]
	// Restore puts a record back, and tells its [Journal] of the origin. Each comes once, in no set order.
	Restore func(*Record[K, V], Origin)
	// New, if it is not nil, returns where the next value is to be restored, which Restore then finds in the record's Object.
	New func() *V
	// Fits, if it is not nil, reports whether Restore can take a record that has a note.
	Fits func(Note) bool
	// Group, if it is not nil, gives a record another group than that of its key.
	Group func(*Record[K, V]) int
	// Everywhere has every replica restore all its records. Only the one that has a record's group is told its origin.
	Everywhere bool

	keys     codec.Keys[K]
	key      codec.Codec[K]
	value    codec.Codec[V]
	zero     time.Duration // what a record has for a Used of 0
	record   Record[K, V]  // the one being written or read
	identity []byte
	changes
}

// Origin is where a record that is being restored has come from.
type Origin struct {
	// Size is what it takes in a checkpoint. It is 0 if it is in none, or has to be written again.
	Size int
	// Stale says that it is in a segment that is to be emptied.
	Stale bool
	// Carry may be nil. If not, the state holds a parked reference to it wherever it held a ticket.
	Carry *message.Ticket
}

// Layout is what a book holds.
type Layout struct {
	Name       string
	Key, Value reflect.Type
	Everywhere bool
}

// Decoder reads a value that was stored as another type into a pointer to the present one.
type Decoder func(data []byte, pointer any) error

// AnyBook is a [Book] without its types.
type AnyBook interface {
	Layout() Layout
	// Open comes before the other methods. Records' readings of the clock have zero added to them.
	Open(zero time.Duration) error
	// AppendAll appends every record.
	AppendAll(block []byte) ([]byte, error)
	// Load restores a record. The decoder is nil if its value is of the book's type.
	Load(r *Raw, origin Origin, decode Decoder) error

	// Keep has a durable book give the blocks that it writes to put. That returns a spare block, or nil.
	Keep(put func(block []byte) (spare []byte))
	// Cut sets aside what has changed since the last Cut, to be written as it is now.
	Cut(Rewrite) Tally
	// Write writes about n more of those, and reports whether that was all.
	Write(n int) (done bool, err error)
	// Stored returns the size of its records as of the last Cut, once that has been written.
	Stored() Size
}

// Layout implements AnyBook.
func (b *Book[K, V]) Layout() Layout {
	return Layout{b.Name, reflect.TypeFor[K](), reflect.TypeFor[V](), b.Everywhere}
}

// Open implements AnyBook.
func (b *Book[K, V]) Open(zero time.Duration) error {
	var keyErr, valueErr error
	b.keys, b.zero = codec.KeysOf[K](), zero
	b.key, keyErr = codec.For[K]()
	b.value, valueErr = codec.For[V]()
	return cmp.Or(keyErr, valueErr)
}

// AppendAll implements AnyBook.
func (b *Book[K, V]) AppendAll(block []byte) (_ []byte, err error) {
	for b.record = range b.All {
		if block, err = b.appendState(block); err != nil {
			return nil, err
		}
	}
	return block, nil
}

// Append appends a record.
func (b *Book[K, V]) Append(block []byte, r Record[K, V]) ([]byte, error) {
	b.record = r
	return b.appendRecord(block)
}

// maxStored is the longest record.
const maxStored = 1 << 30

// appendState is appendRecord for a value that a stage will go on using, and so will look keys up in.
func (b *Book[K, V]) appendState(block []byte) ([]byte, error) {
	if err := b.value.CheckMapKeys(b.record.value()); err != nil {
		b.record = Record[K, V]{}
		return nil, err
	}
	return b.appendRecord(block)
}

// appendRecord appends b.record, and lets go of it.
func (b *Book[K, V]) appendRecord(block []byte) (_ []byte, err error) {
	r, start := &b.record, len(block)
	defer func() { *r = Record[K, V]{} }()
	group := uint16(b.keys.Hash(r.Key) >> (64 - groupBits))
	if b.Group != nil {
		group = uint16(b.Group(r))
	}
	block = binary.LittleEndian.AppendUint16(block, group|uint16(r.Flags)<<groupBits)
	if block, err = b.key.Append(append(block, 0), &r.Key); err != nil {
		return nil, err
	}
	if err := codec.CheckStoredKey(b.key, b.keys, &r.Key, block[start+3:]); err != nil {
		return nil, err
	}
	if block = sized(appendPlace(block, r.Place), start+2); r.Flags&HasAt != 0 {
		block = binary.AppendVarint(block, r.At)
	}
	if r.Flags&HasUsed != 0 {
		block = binary.AppendVarint(block, r.Used+int64(b.zero))
	}
	if r.Flags&Removed != 0 {
		return block, nil
	}
	if r.Encoded != nil {
		return append(binary.AppendUvarint(block, uint64(len(r.Encoded))), r.Encoded...), nil
	}
	at := len(block)
	if block, err = b.value.Append(append(block, 0), r.value()); err != nil {
		return nil, err
	}
	if len(block)-start > maxStored {
		return nil, fmt.Errorf("one key or value takes %d MiB, and the limit is %d", (len(block)-start)>>20, maxStored>>20)
	}
	return sized(block, at), nil
}

// Load implements AnyBook.
func (b *Book[K, V]) Load(raw *Raw, origin Origin, decode Decoder) error {
	r := &b.record
	*r = Record[K, V]{Note: Note{At: raw.At, Used: raw.Used - int64(b.zero), Flags: raw.Flags}}
	if b.New != nil {
		r.Object = b.New()
	}
	place, err := b.key.Decode(raw.Identity, &r.Key)
	if r.Place = ParsePlace(place); err == nil && decode == nil {
		_, err = b.value.Decode(raw.Value, r.value())
		r.Encoded = raw.Value
	} else if err == nil {
		err = decode(raw.Value, r.value())
	}
	if err != nil {
		return err
	}
	if b.Fits != nil && !b.Fits(r.Note) {
		return ErrBadRecord
	}
	if !b.keys.Plain && origin.Size > 0 {
		b.followRespelling(raw, &origin)
	}
	if r.Flags&Tracked == 0 {
		origin.Carry = nil
	}
	b.Restore(r, origin)
	*r = Record[K, V]{} // a journal fills in only what its records have
	return nil
}

// followRespelling replaces a record whose key would now be encoded otherwise,
// as a time is in a zone that this machine lacks. Else there could come to be two.
func (b *Book[K, V]) followRespelling(raw *Raw, origin *Origin) {
	b.identity, _ = b.key.Append(b.identity[:0], &b.record.Key)
	if b.identity = appendPlace(b.identity, b.record.Place); string(b.identity) != string(raw.Identity) {
		block := binary.LittleEndian.AppendUint16(b.removals.open, uint16(raw.Group)|uint16(Removed)<<groupBits)
		b.removals.add(append(binary.AppendUvarint(block, uint64(len(raw.Identity))), raw.Identity...))
		*origin = Origin{}
	}
}

// Journal returns a journal of some of the book's records, or nil if it is not durable. Describe fills in
// the record of an ID. It must change nothing, and its strings need last only until the state next changes.
func (b *Book[K, V]) Journal(describe func(ID, *Record[K, V])) *Journal {
	if !b.Durable {
		return nil
	}
	return b.addJournal(func(block []byte, id ID, removed bool) ([]byte, error) {
		if describe(id, &b.record); removed {
			b.record.Flags = Removed
		}
		b.record.Flags &^= Tracked // a checkpoint ends the wait
		return b.appendState(block)
	})
}
