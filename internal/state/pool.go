package state

import "math"

// Pool holds values by ID. The zero Pool is empty.
type Pool[E any] struct {
	values Column[E]
	last   ID // the highest that it has given
	free   []ID
}

// Len returns the number of values.
func (p *Pool[E]) Len() int { return int(p.last) - len(p.free) }

// Add adds a zero value. Until one is removed, IDs are given in order.
func (p *Pool[E]) Add() (id ID, value *E) {
	if n := len(p.free); n > 0 {
		id, p.free = p.free[n-1], p.free[:n-1]
	} else if p.last == math.MaxInt32 {
		panic("a replica holds 2,147,483,647 keys, which is the limit; raise Parallel")
	} else {
		p.last++
		id = p.last
	}
	return id, p.values.At(id)
}

// At returns a value, which is valid until the next call on the pool.
func (p *Pool[E]) At(id ID) *E { return p.values.At(id) }

// Remove removes a value. Its ID will be given again.
func (p *Pool[E]) Remove(id ID) {
	p.values.Take(id)
	if p.free = append(p.free, id); p.Len() == 0 && p.last > chunkSize {
		*p = Pool[E]{}
	}
}

// clear removes every value, and keeps their memory.
func (p *Pool[E]) clear() {
	p.values.clear()
	p.last, p.free = 0, p.free[:0]
}
