package state

import (
	"encoding/binary"
	"errors"
	"slices"
)

// Record is one thing that a replica keeps.
type Record[K comparable, V any] struct {
	Key K
	Note
	Value V
	// Encoded, if it is not nil, is the value as it is stored. In a record that is being written it stands for Value.
	Encoded []byte
	// Object, if it is not nil, stands for Value. A value that can point into itself must not be copied on its way in or out.
	Object *V
}

func (r *Record[K, V]) value() *V {
	if r.Object != nil {
		return r.Object
	}
	return &r.Value
}

// Note is what the runtime keeps beside a user's key and value.
type Note struct {
	// Place tells apart the records of one key: a window's start and end, or a value's number.
	Place [2]int64
	// At is the time of an event or a timer, and Used a reading of the node's clock. Each counts only if it is flagged.
	At, Used int64
	Flags    Flags
}

// Flags say what a record has.
type Flags uint8

// The flags.
const (
	Removed Flags = 1 << iota // it is only a key and a place, of a record that has gone
	HasAt
	HasUsed
	Tracked // someone waits for what comes of it
)

// Raw is a record as it is stored and sent:
//
//	2 bytes   its key's group in the low 12 bits, and its flags above those; little-endian
//	uvarint   the length of its identity: the encoded key, and then varints for as much of its place as is not zero
//	varints   At and Used, if flagged
//	uvarint   the length of its encoded value, unless it is removed
type Raw struct {
	Group           int
	Flags           Flags
	Identity, Value []byte
	At, Used        int64
	Size            int
}

const groupBits = 12

// ErrBadRecord refuses bytes that are no record.
var ErrBadRecord = errors.New("a record is malformed")

// Parse reads the record at the front of a block, and returns the rest.
func (r *Raw) Parse(block []byte) (rest []byte, err error) {
	if len(block) < 2 {
		return nil, ErrBadRecord
	}
	head := binary.LittleEndian.Uint16(block)
	*r = Raw{Group: int(head % (1 << groupBits)), Flags: Flags(head >> groupBits)}
	r.Identity, rest = cutSized(block[2:])
	if r.Flags&HasAt != 0 {
		r.At, rest = cutVarint(rest)
	}
	if r.Flags&HasUsed != 0 {
		r.Used, rest = cutVarint(rest)
	}
	if r.Flags&Removed == 0 {
		r.Value, rest = cutSized(rest)
	}
	if r.Size = len(block) - len(rest); rest == nil {
		return nil, ErrBadRecord
	}
	return rest, nil
}

// cutSized and cutVarint return a nil rest if b is cut short.
func cutSized(b []byte) (sized, rest []byte) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b)-n) {
		return nil, nil
	}
	return b[n : n+int(length)], b[n+int(length):]
}

func cutVarint(b []byte) (v int64, rest []byte) {
	v, n := binary.Varint(b)
	if n <= 0 {
		return 0, nil
	}
	return v, b[n:]
}

// ParsePlace reads what follows the key in an identity.
func ParsePlace(b []byte) (place [2]int64) {
	place[0], b = cutVarint(b)
	place[1], _ = cutVarint(b)
	return place
}

func appendPlace(b []byte, place [2]int64) []byte {
	if place != [2]int64{} {
		b = binary.AppendVarint(b, place[0])
	}
	if place[1] != 0 {
		b = binary.AppendVarint(b, place[1])
	}
	return b
}

// sized fills in the length of all that follows b[at], for which one byte was left.
func sized(b []byte, at int) []byte {
	length := len(b) - at - 1
	if length < 0x80 {
		b[at] = byte(length)
		return b
	}
	return slices.Replace(b, at, at+1, binary.AppendUvarint(nil, uint64(length))...)
}
