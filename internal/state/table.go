package state

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/actord/actord/internal/codec"
)

// Table holds a V for each key. Keys are the same if [codec.Keys] says so, which
// a Go map would get wrong for NaNs and times.
type Table[K comparable, V any] struct {
	// Journal, which may be nil, is told of each entry that is found, added or removed.
	Journal *Journal

	keys  codec.Keys[K]
	seed  maphash.Seed // so that no input can choose keys that collide
	salt  uint64       // the same, for scramble
	index index
	// hashes is used for keys of several parts. Four bytes add little to those, and spare unpacking each as the index grows.
	hashes  Column[uint32]
	entries Pool[Entry[K, V]]

	packedKeys *packing[K]
	peeked     K
}

// Entry is a key, as it first came, and its value.
type Entry[K comparable, V any] struct {
	Key   K
	Value V
}

// NewTable returns an empty table.
func NewTable[K comparable, V any](durable bool) *Table[K, V] {
	return newTable[K](durable, packingOf[V](durable))
}

// NewObjectTable returns an empty table of objects, which must not be left nil. Of
// one that is packed only a part is kept, and that comes back in a new object.
func NewObjectTable[K comparable, S, P any](durable bool, part func(*S) *P) *Table[K, *S] {
	return newTable[K](durable, ofObjects(packingOf[P](durable), part))
}

func newTable[K comparable, V any](durable bool, values *packing[V]) *Table[K, V] {
	t := &Table[K, V]{keys: codec.KeysOf[K](), seed: maphash.MakeSeed(), salt: rand.Uint64(), packedKeys: packingOf[K](durable)}
	t.entries = Pool[Entry[K, V]]{packing: ofEntries(t.packedKeys, values), objects: objectsOf[Entry[K, V]](1)}
	return t
}

// Sibling returns an empty table that is one of so many, which share their allowance of objects.
func (t *Table[K, V]) Sibling(tables int) *Table[K, V] {
	entries := Pool[Entry[K, V]]{packing: t.entries.packing, objects: objectsOf[Entry[K, V]](tables)}
	return &Table[K, V]{keys: t.keys, seed: t.seed, salt: t.salt, entries: entries, packedKeys: t.packedKeys}
}

// Len returns the number of keys.
func (t *Table[K, V]) Len() int { return t.entries.Len() }

func (t *Table[K, V]) hash(key K) uint64 {
	if t.keys.Word { // a third of the cost of maphash
		return scramble(*(*uint64)(unsafe.Pointer(&key)), t.salt)
	}
	var hash uint64
	if t.keys.Plain {
		hash = maphash.Comparable(t.seed, key)
	} else {
		hash = maphash.Comparable(t.seed, t.keys.Hash(key))
	}
	if t.keys.Compound {
		return widen(uint32(hash))
	}
	return hash
}

// widen makes a hash of a short one, which is its low half.
func widen(short uint32) uint64 { return uint64(short*0x9e3779b9)<<32 | uint64(short) }

func (t *Table[K, V]) keepHash(id ID, hash uint64) {
	if t.keys.Compound {
		*t.hashes.At(id) = uint32(hash)
	}
}

// scramble has a type parameter so as to be inlined in users' packages.
func scramble[W uint64](word, salt W) uint64 {
	high, low := bits.Mul64(uint64(word^salt), 0x9e3779b97f4a7c15)
	high, low = bits.Mul64(high^low^uint64(salt), 0xbf58476d1ce4e5b9)
	return high ^ low
}

// hashOf unpacks no more than the key.
func (t *Table[K, V]) hashOf(id ID) uint64 {
	if t.keys.Compound {
		return widen(t.hashes.Get(id))
	}
	if place, ok := t.entries.object(id); ok {
		return t.hash(t.entries.values.At(place).Key)
	}
	record := t.entries.packed.records.get(id)
	if len(record) == 0 {
		return t.hash(t.entries.Get(id).Key)
	}
	t.packedKeys.unpack(record, &t.peeked, true)
	return t.hash(t.peeked)
}

// Find returns a key's ID and value, or nil. The value is valid until the next
// call on the table. A key that cannot be hashed panics, even if the table is empty.
func (t *Table[K, V]) Find(key K) (ID, *V) {
	hash := t.hash(key)
	for id, skip := t.index.match(hash, 0), 1; id != 0; id, skip = t.index.match(hash, skip), skip+1 {
		var e *Entry[K, V]
		if t.entries.packed == nil { // At, without two calls
			e = &t.entries.values.chunks[id>>chunkBits][id&(chunkSize-1)]
		} else {
			e = t.entries.At(id)
		}
		if t.keys.Plain && e.Key == key || !t.keys.Plain && t.keys.Same(e.Key, key) {
			if t.Journal != nil {
				t.Journal.Touch(id)
			}
			return id, &e.Value
		}
	}
	return 0, nil
}

// IDOf returns a key's ID, or 0. Unlike Find, it is no sign of a change.
func (t *Table[K, V]) IDOf(key K) ID {
	journal := t.Journal
	t.Journal = nil
	id, _ := t.Find(key)
	t.Journal = journal
	return id
}

// Look is Find for an entry that is only to be read. It moves nothing, so values that others hold stay valid.
func (t *Table[K, V]) Look(key K) *Entry[K, V] {
	if id := t.Locate(key); id != 0 {
		return t.Peek(id)
	}
	return nil
}

// Locate returns a key's ID, or 0. Like Look, it moves nothing.
func (t *Table[K, V]) Locate(key K) ID {
	hash := t.hash(key)
	for id, skip := t.index.match(hash, 0), 1; id != 0; id, skip = t.index.match(hash, skip), skip+1 {
		if t.keys.Same(t.Peek(id).Key, key) {
			return id
		}
	}
	return 0
}

// Add adds a key that Find did not find, with the zero value.
func (t *Table[K, V]) Add(key K) (ID, *V) {
	hash := t.hash(key)
	id, e := t.entries.Add()
	e.Key = key
	t.keepHash(id, hash)
	t.index.add(hash, id, t.hashOf)
	t.Journal.Touch(id)
	return id, &e.Value
}

// Restore is Add for a new table, in which nothing can be found until Restored. If it
// can take the value as it is encoded, it returns no place for it.
func (t *Table[K, V]) Restore(key K, encoded []byte, origin Origin) (ID, *V) {
	id := t.entries.newID()
	if t.Journal.Restored(id, origin); t.keys.Compound {
		t.keepHash(id, t.hash(key))
	}
	if p := t.entries.packed; p != nil && p.verbatim && len(encoded) > 0 {
		t.peeked = key
		if record, ok := t.packedKeys.pack(p.buffer[:0], &t.peeked); ok && len(record)+len(encoded) <= maxRecord {
			p.buffer = append(record, encoded...)
			p.records.set(id, p.buffer)
			return id, nil
		}
	}
	e := t.entries.At(id)
	e.Key = key
	return id, &e.Value
}

// Describe is Peek, but returns the value either as it is or, if it has it so, encoded.
func (t *Table[K, V]) Describe(id ID) (key K, value *V, encoded []byte) {
	if _, isObject := t.entries.object(id); !isObject && t.entries.packed.verbatim {
		if record := t.entries.packed.records.get(id); len(record) > 0 {
			encoded = t.packedKeys.unpack(record, &t.peeked, true)
			return t.peeked, nil, encoded
		}
	}
	e := t.Peek(id)
	return e.Key, &e.Value, nil
}

// Restored indexes all the keys at once, which spares growing the index again and again.
func (t *Table[K, V]) Restored() {
	t.index.reserve(t.Len())
	var hashes [64]uint64
	for first := ID(1); int(first) <= t.Len(); first += ID(len(hashes)) {
		batch := hashes[:min(len(hashes), t.Len()-int(first)+1)]
		for i := range batch {
			batch[i] = t.hashOf(first + ID(i))
		}
		t.index.addAll(batch, first, t.hashOf)
	}
}

// Open is Find, and then Add if need be.
func (t *Table[K, V]) Open(key K) (ID, *V) {
	if id, value := t.Find(key); value != nil {
		return id, value
	}
	return t.Add(key)
}

// At returns an entry, which is valid until the next call on the table.
func (t *Table[K, V]) At(id ID) *Entry[K, V] {
	t.Journal.Touch(id)
	return t.entries.At(id)
}

// Peek returns an entry that is only to be read, and only until the next call on the table.
func (t *Table[K, V]) Peek(id ID) *Entry[K, V] { return t.entries.Peek(id) }

// Get returns a copy of an entry.
func (t *Table[K, V]) Get(id ID) Entry[K, V] { return t.entries.Get(id) }

// Remove removes an entry.
func (t *Table[K, V]) Remove(id ID) {
	t.Journal.Remove(id)
	t.index.remove(t.hashOf(id), id)
	if t.entries.Remove(id); t.entries.last == 0 {
		t.index, t.hashes = index{}, Column[uint32]{}
	}
}

// Clear removes every entry, and keeps their memory. IDs count from 1 again.
func (t *Table[K, V]) Clear() {
	t.index.clear()
	t.entries.clear()
}

// All yields a copy of every entry, in no set order. None may be added or removed meanwhile.
func (t *Table[K, V]) All() iter.Seq2[ID, Entry[K, V]] {
	return func(yield func(ID, Entry[K, V]) bool) {
		for _, s := range t.index.distinct() {
			for id := range s.all {
				if !yield(id, t.Get(id)) {
					return
				}
			}
		}
	}
}
