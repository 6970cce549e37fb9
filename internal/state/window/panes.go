package window

import (
	"iter"

	"github.com/actord/actord/internal/state"
)

// Pane is what one key has in one window.
type Pane[K comparable, V, N any] struct {
	Span  Span
	Key   K
	Value V
	Note  N
}

// Panes holds a V for each key in each open window. Each window has a table of
// its own, so closing one removes no keys, and a pane costs no allocation. The
// zero Panes is empty.
type Panes[K comparable, V, N any] struct {
	bySpan  map[Span]*Window[K, V, N]
	windows state.Pool[*Window[K, V, N]]
	ends    state.Agenda       // by window
	spare   *Window[K, V, N]   // a closed one, kept for its memory
	model   *state.Table[K, V] // stays empty
	length  int
}

// Window is the panes of one span, and their notes, by the same IDs.
type Window[K comparable, V, N any] struct {
	*state.Table[K, V]
	Notes  state.Column[N]
	span   Span
	popped state.ID
	most   int // panes that it has ever had
}

// Len returns the number of panes.
func (p *Panes[K, V, N]) Len() int { return p.length }

// Window returns an open window, or nil.
func (p *Panes[K, V, N]) Window(span Span) *Window[K, V, N] { return p.bySpan[span] }

// Add adds a pane that is not there, to a window that Pop has not begun on.
func (p *Panes[K, V, N]) Add(span Span, key K, value V) (*Window[K, V, N], state.ID) {
	w := p.bySpan[span]
	opens := w == nil
	if opens {
		if w, p.spare = p.spare, nil; w == nil {
			if p.model == nil {
				p.model = state.NewTable[K, V]()
			}
			w = &Window[K, V, N]{Table: p.model.Sibling(len(p.bySpan))}
		}
	}
	id, place := w.Add(key) // first, since a key that cannot be hashed must leave no empty window
	*place = value
	if p.length++; opens {
		p.open(w, span)
	}
	return w, id
}

func (p *Panes[K, V, N]) open(w *Window[K, V, N], span Span) {
	if p.bySpan == nil {
		p.bySpan = map[Span]*Window[K, V, N]{}
	}
	id, place := p.windows.Add()
	w.span, *place, p.bySpan[span] = span, w, w
	p.ends.Set(id, span.End)
}

// Next returns the end of the window that ends first, if any is open.
func (p *Panes[K, V, N]) Next() (end int64, ok bool) { return p.ends.Next() }

// Pop removes the oldest pane of the window that ends first.
func (p *Panes[K, V, N]) Pop() Pane[K, V, N] {
	id := p.ends.First()
	w := *p.windows.At(id)
	w.popped++
	entry := w.Get(w.popped)
	pane := Pane[K, V, N]{w.span, entry.Key, entry.Value, w.Notes.Take(w.popped)}
	if p.length--; int(w.popped) == w.Len() {
		p.close(id, w)
	}
	return pane
}

func (p *Panes[K, V, N]) close(id state.ID, w *Window[K, V, N]) {
	p.ends.Cancel(id)
	p.windows.Remove(id)
	delete(p.bySpan, w.span)
	p.spare = nil
	if w.most = max(w.most, w.Len()); w.Len() >= w.most/4 { // or else its size is that of a burst that has passed
		w.Clear()
		w.popped, p.spare = 0, w
	}
}

// All yields every pane, each window's in order.
func (p *Panes[K, V, N]) All() iter.Seq[Pane[K, V, N]] {
	return func(yield func(Pane[K, V, N]) bool) {
		for _, w := range p.bySpan {
			for id := w.popped + 1; int(id) <= w.Len(); id++ {
				if entry := w.Get(id); !yield(Pane[K, V, N]{w.span, entry.Key, entry.Value, w.Notes.Get(id)}) {
					return
				}
			}
		}
	}
}
