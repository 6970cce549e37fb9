package state

import "math"

// Pool holds values by ID. The zero Pool is empty, and never packs them.
type Pool[E any] struct {
	values Column[E]
	last   ID // the highest that it has given
	free   []ID

	packing *packing[E] // nil if they cannot be packed
	objects ID          // how many it holds before it packs
	packed  *packed[E]  // nil until it does
}

// NewPool returns an empty pool that packs its values once they are many, if their type allows.
func NewPool[E any](durable bool) Pool[E] {
	return Pool[E]{packing: packingOf[E](durable), objects: objectsOf[E](1)}
}

// Len returns the number of values.
func (p *Pool[E]) Len() int { return int(p.last) - len(p.free) }

// Add adds a zero value. Until one is removed, IDs are given in order.
func (p *Pool[E]) Add() (ID, *E) {
	id := p.newID()
	if packed := p.packed; packed != nil {
		// In a stream, what is new is likeliest to be used next.
		if place, _ := packed.find(id); place < packed.open {
			packed.swap(place, id, p.values.At(place))
		}
	}
	return id, p.At(id)
}

func (p *Pool[E]) newID() (id ID) {
	if n := len(p.free); n > 0 {
		id, p.free = p.free[n-1], p.free[:n-1]
	} else if p.last == math.MaxInt32 {
		panic("a replica holds 2,147,483,647 keys, which is the limit; raise Parallel")
	} else {
		p.last++
		if id = p.last; id == p.objects && p.packing != nil {
			p.packed = newPacked(p.packing, p.objects)
		} else if p.packed != nil {
			p.packed.shrinkFor(id, &p.values)
		}
	}
	return id
}

// At returns a value, which is valid until the next call of At, Add or Remove.
func (p *Pool[E]) At(id ID) *E {
	if p.packed == nil {
		return p.values.At(id)
	}
	place, holds := p.packed.find(id)
	if !holds {
		place = p.packed.admit(place)
		p.packed.swap(place, id, p.values.At(place))
	}
	return p.values.At(place)
}

// Get returns a copy of a value.
func (p *Pool[E]) Get(id ID) E {
	if place, ok := p.object(id); ok {
		return p.values.Get(place)
	}
	return p.packed.get(id)
}

// Peek returns a value that is only to be read, and only until the next call on the pool.
func (p *Pool[E]) Peek(id ID) *E {
	if place, ok := p.object(id); ok {
		return p.values.At(place)
	}
	record := p.packed.records.get(id)
	if len(record) == 0 {
		return p.packed.unfit.At(id)
	}
	p.packed.unpack(record, &p.packed.peeked, true)
	return &p.packed.peeked
}

// object returns where a value is in values, unless it is packed.
func (p *Pool[E]) object(id ID) (place ID, ok bool) {
	if p.packed == nil {
		return id, true
	}
	return p.packed.find(id)
}

// Remove removes a value. Its ID will be given again.
func (p *Pool[E]) Remove(id ID) {
	place, isObject := p.object(id)
	if isObject {
		p.values.Take(place)
	}
	if packed := p.packed; packed != nil {
		packed.records.set(id, nil)
		packed.tooLong.Take(id)
		if packed.unfit.Take(id); isObject {
			packed.holders[place] = 0
		}
	}
	if p.free = append(p.free, id); p.Len() == 0 && p.last > chunkSize {
		*p = Pool[E]{packing: p.packing, objects: p.objects}
	}
}

// clear removes every value, and keeps the memory of the objects.
func (p *Pool[E]) clear() {
	p.values.clear()
	p.last, p.free, p.packed = 0, p.free[:0], nil
}
