package window

import "iter"

// Pane is what one key has in one window.
type Pane[K comparable, V any] struct {
	Key   K
	Value V
}

// Panes holds a V for each key in each open window. Each window has a table of
// its own, so closing one deletes no keys, and a pane costs no allocation. The
// zero Panes is empty.
type Panes[K comparable, V any] struct {
	tables map[Span]*table[K, V]
	ends   Agenda[*table[K, V]]
	recent *table[K, V] // where the next value most likely goes
	spare  *table[K, V] // a closed window's, kept for its memory
	length int
}

type table[K comparable, V any] struct {
	span   Span
	end    Timer[*table[K, V]]
	places map[K]int32
	panes  []Pane[K, V]
	popped int
}

// Len returns the number of panes.
func (p *Panes[K, V]) Len() int { return p.length }

func (p *Panes[K, V]) table(span Span) *table[K, V] {
	if p.recent == nil || p.recent.span != span {
		p.recent = p.tables[span]
	}
	return p.recent
}

// Find returns a key's value in a window, or nil. It is valid until the next Add
// or Pop. A key that cannot be hashed panics here, even if the window is not
// open, so that Add never leaves a window with no panes.
func (p *Panes[K, V]) Find(span Span, key K) *V {
	var places map[K]int32
	t := p.table(span)
	if t != nil {
		places = t.places
	}
	if place, ok := places[key]; ok {
		return &t.panes[place].Value
	}
	return nil
}

// Add adds a pane that Find did not find, to a window that Pop has not begun on.
func (p *Panes[K, V]) Add(span Span, key K, value V) {
	t := p.table(span)
	if t == nil {
		t = p.open(span)
	}
	t.places[key] = int32(len(t.panes))
	t.panes = append(t.panes, Pane[K, V]{key, value})
	p.length++
}

func (p *Panes[K, V]) open(span Span) *table[K, V] {
	t := p.spare
	if p.spare = nil; t == nil {
		t = &table[K, V]{places: map[K]int32{}}
	}
	if p.tables == nil {
		p.tables = map[Span]*table[K, V]{}
	}
	t.span, t.end.Owner, p.tables[span] = span, t, t
	p.ends.Set(&t.end, span.End)
	return t
}

// Next returns the end of the window that ends first, if any is open.
func (p *Panes[K, V]) Next() (end int64, ok bool) { return p.ends.Next() }

// Pop removes the oldest pane of the window that ends first.
func (p *Panes[K, V]) Pop() (Span, Pane[K, V]) {
	t := p.ends.First()
	pane := t.panes[t.popped]
	p.length--
	if t.popped++; t.popped == len(t.panes) {
		p.close(t)
	}
	return t.span, pane
}

func (p *Panes[K, V]) close(t *table[K, V]) {
	p.ends.Cancel(&t.end)
	delete(p.tables, t.span)
	p.recent, p.spare = nil, nil
	if len(t.panes) >= cap(t.panes)/4 { // or else its size is that of a burst that has passed
		clear(t.places)
		clear(t.panes)
		t.panes, t.popped, p.spare = t.panes[:0], 0, t
	}
}

// All yields every pane, each window's in order.
func (p *Panes[K, V]) All() iter.Seq2[Span, Pane[K, V]] {
	return func(yield func(Span, Pane[K, V]) bool) {
		for span, t := range p.tables {
			for _, pane := range t.panes[t.popped:] {
				if !yield(span, pane) {
					return
				}
			}
		}
	}
}
