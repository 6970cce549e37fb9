package state

import (
	"math/bits"
	"reflect"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
)

// Objects is how many values a pool holds as objects. It is a power of two, which only tests change.
var Objects ID = 1 << 15

// Values with no pointers cost the collector nothing, and are packed only to save memory.
const moreIfNoPointers = 32

// packing is how a pool turns its values into records.
type packing[E any] struct {
	pack   func(b []byte, value *E) ([]byte, bool)
	unpack func(record []byte, value *E, borrow bool) (rest []byte)
	// verbatim says that a value is packed as a checkpoint has it, and so can be copied to or from one.
	verbatim bool
}

// packingOf returns nil if an E cannot be packed. A checkpoint's encoding would take more types, but a
// program can tell what comes out of that from what went in, so its results would depend on how many keys it has.
func packingOf[E any](durable bool) *packing[E] {
	p := codec.NewPacker[E]()
	if p == nil {
		return nil
	}
	return &packing[E]{p.Pack, p.Unpack, durable && p.Verbatim()}
}

// ofObjects packs a part of what a pointer points to, and unpacks it into a new object.
func ofObjects[S, P any](parts *packing[P], part func(*S) *P) *packing[*S] {
	if parts == nil {
		return nil
	}
	return &packing[*S]{
		func(b []byte, object **S) ([]byte, bool) { return parts.pack(b, part(*object)) },
		func(record []byte, object **S, borrow bool) []byte {
			if !borrow || *object == nil {
				*object = new(S)
			}
			return parts.unpack(record, part(*object), borrow)
		},
		parts.verbatim,
	}
}

func ofEntries[K comparable, V any](keys *packing[K], values *packing[V]) *packing[Entry[K, V]] {
	if keys == nil || values == nil {
		return nil
	}
	return &packing[Entry[K, V]]{
		func(b []byte, e *Entry[K, V]) (_ []byte, ok bool) {
			if b, ok = keys.pack(b, &e.Key); !ok {
				return b, false
			}
			return values.pack(b, &e.Value)
		},
		func(record []byte, e *Entry[K, V], borrow bool) []byte {
			return values.unpack(keys.unpack(record, &e.Key, borrow), &e.Value, borrow)
		},
		values.verbatim, // of the value alone
	}
}

// objectsOf returns how many values of a type a pool holds as objects, when it is one of so many.
func objectsOf[E any](pools int) ID {
	objects := Objects
	if !message.HoldsPointers(reflect.TypeFor[E]()) {
		objects *= moreIfNoPointers
	}
	const unshared, fewest = 8, 64
	return max(objects>>bits.Len(uint(pools/unshared)), min(objects, fewest))
}

// packed is the part of a pool that has outgrown its objects. They become a cache,
// in which each ID has one place. What is put out of it becomes a record.
//
// A value that is not new seldom takes its place from another. It visits a spare place, and so is
// packed again while its page is still in the processor's cache. Hot keys soon get in.
type packed[E any] struct {
	*packing[E]
	holders []ID // of each place, or 0; the last is the spare
	// places is a power of two. Those from open on are being given up.
	places, open ID
	misses       int
	records      records
	unfit        Column[E] // those too long to pack
	buffer       []byte
	tooLong      Column[bool] // each that has been, and so is not tried again
	peeked       E
	copied       E
}

func newPacked[E any](packing *packing[E], objects ID) *packed[E] {
	p := &packed[E]{packing: packing, holders: make([]ID, objects+1), places: objects, open: objects}
	for id := range objects {
		p.holders[id] = id
	}
	return p
}

// missesToDisplace is odd, so as not to fall in step with what is usually even.
const missesToDisplace = 31

// find returns the place that an ID holds, or else its own.
func (p *packed[E]) find(id ID) (place ID, holds bool) {
	spare := ID(len(p.holders) - 1)
	if p.holders[spare] == id {
		return spare, true
	}
	place = id & (p.places - 1)
	return place, p.holders[place] == id
}

// admit returns the place for an ID that does not hold its own.
func (p *packed[E]) admit(own ID) ID {
	if p.misses++; own < p.open && (p.holders[own] == 0 || p.misses%missesToDisplace == 0) {
		return own
	}
	return ID(len(p.holders) - 1)
}

// shrinkFor gives up a place for each new ID, once the pool is so large that the cache
// serves only its hottest. Marking the rest would keep the collector busy ten times as long.
func (p *packed[E]) shrinkFor(id ID, values *Column[E]) {
	const shrinksFrom, shrinksTo = 4, 32
	if objects := ID(len(p.holders) - 1); id/shrinksFrom > objects && p.open > max(objects/shrinksTo, 1) {
		p.open--
		if p.swap(p.open, 0, values.At(p.open)); p.open == p.places/2 {
			p.places = p.open
		}
	}
}

// swap gives a place, and the value in it, to another ID.
func (p *packed[E]) swap(place, id ID, value *E) {
	if holder := p.holders[place]; holder != 0 {
		var record []byte
		ok := !p.tooLong.Get(holder)
		if ok {
			record, ok = p.pack(p.buffer[:0], value)
		}
		if ok && len(record) <= maxRecord && len(record) > 0 {
			p.buffer = record
		} else {
			record, *p.unfit.At(holder), *p.tooLong.At(holder) = nil, *value, true
		}
		p.records.set(holder, record)
	}
	if record := p.records.get(id); len(record) > 0 {
		p.unpack(record, value, false)
	} else {
		*value = p.unfit.Take(id)
	}
	p.holders[place] = id
}

// get returns a copy of a value that is not in the cache.
func (p *packed[E]) get(id ID) E {
	record := p.records.get(id)
	if len(record) == 0 {
		return p.unfit.Get(id)
	}
	p.unpack(record, &p.copied, false)
	return p.copied
}
