package window

import (
	"iter"

	"github.com/actord/actord/internal/engine/message"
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
// its own, so closing one removes no keys, and a pane costs no allocation.
type Panes[K comparable, V, N any] struct {
	// Book has a record for each pane.
	Book    state.Book[K, V]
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

// NewPanes returns no panes. Of a pane that moves to another node, tracked says
// whether anyone waits for it, and carry makes its note there if so.
func NewPanes[K comparable, V, N any](durable bool, tracked func(N) bool, carry func(*message.Ticket) N) *Panes[K, V, N] {
	p := &Panes[K, V, N]{bySpan: map[Span]*Window[K, V, N]{}, model: state.NewTable[K, V](durable)}
	p.Book = state.Book[K, V]{Name: "panes", Durable: durable}
	p.Book.All = func(yield func(state.Record[K, V]) bool) {
		for pane := range p.all() {
			r := state.Record[K, V]{Key: pane.Key, Note: pane.Span.note(), Value: pane.Value}
			if tracked(pane.Note) {
				r.Flags = state.Tracked
			}
			if !yield(r) {
				return
			}
		}
	}
	p.Book.Restore = func(r *state.Record[K, V], origin state.Origin) {
		span := Span{r.Place[0], r.Place[1]}
		w := p.bySpan[span]
		if w == nil {
			w = p.newWindow()
			p.open(w, span)
		}
		id, value := w.Restore(r.Key, r.Encoded, origin)
		if value != nil {
			*value = r.Value
		}
		if origin.Carry != nil {
			*w.Notes.At(id) = carry(origin.Carry)
		}
		p.length++
	}
	return p
}

func (s Span) note() state.Note { return state.Note{Place: [2]int64{s.Start, s.End}} }

// Restored follows the last record that its book restores.
func (p *Panes[K, V, N]) Restored() {
	for _, w := range p.bySpan {
		w.Restored()
	}
}

func (p *Panes[K, V, N]) newWindow() (w *Window[K, V, N]) {
	if w, p.spare = p.spare, nil; w == nil {
		w = &Window[K, V, N]{Table: p.model.Sibling(len(p.bySpan))}
	}
	if p.Book.Durable {
		w.Journal = p.Book.Journal(func(id state.ID, r *state.Record[K, V]) {
			var value *V
			if r.Key, value, r.Encoded = w.Describe(id); value != nil {
				r.Value = *value
			}
			r.Note = w.span.note()
		})
	}
	return w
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
		w = p.newWindow()
	}
	id, place := w.Add(key) // first, since a key that cannot be hashed must leave no empty window
	*place = value
	if p.length++; opens {
		p.open(w, span)
	}
	return w, id
}

func (p *Panes[K, V, N]) open(w *Window[K, V, N], span Span) {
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
	w.Journal.Remove(w.popped)
	entry := w.Get(w.popped)
	pane := Pane[K, V, N]{w.span, entry.Key, entry.Value, w.Notes.Take(w.popped)}
	if p.length--; int(w.popped) == w.Len() {
		p.close(id, w)
	}
	return pane
}

func (p *Panes[K, V, N]) close(id state.ID, w *Window[K, V, N]) {
	w.Journal.Close()
	p.ends.Cancel(id)
	p.windows.Remove(id)
	delete(p.bySpan, w.span)
	p.spare = nil
	if w.most = max(w.most, w.Len()); w.Len() >= w.most/4 { // or else its size is that of a burst that has passed
		w.Clear()
		w.popped, p.spare = 0, w
	}
}

// all yields every pane, each window's in order.
func (p *Panes[K, V, N]) all() iter.Seq[Pane[K, V, N]] {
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
