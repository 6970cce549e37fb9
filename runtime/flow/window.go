package flow

import (
	"reflect"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Pane is the result of one window for one key. The window includes Start and
// not End. Both are in UTC.
type Pane[K comparable, A any] struct {
	Key        K
	Start, End time.Time
	Value      A
}

// Window adds a stage that folds each key's values in each window, starting from
// the zero A, and emits a pane when the window closes: when time reaches its end,
// the input ends, or a job that is not [Durable] drains. A window with no values has no pane.
//
// Time is event time below [EventTime], and otherwise the time of arrival at this
// stage. Tumbling and sliding windows fold values in the order in which they
// come. A value is dropped, and counted as late, if the watermark has passed all
// its windows or, for a session, the value itself.
func Window[K comparable, T, A any](in Keyed[K, T], name string, w Windows,
	fold func(acc A, v T) A, opts ...Option) Stream[Pane[K, A]] {
	return addWindow(in, name, w, fold, opts, func(clock *stageClock, merge func(A, A) A) timeKeeper[T, Pane[K, A]] {
		if w.gap > 0 {
			return newSessionWindows(clock, w.gap, in.key, fold)
		}
		g := newGridWindows(clock, w, in.key, fold)
		if merge != nil && w.step < w.size {
			return newSlicedWindows(g, merge)
		}
		return g
	})
}

// addWindow gives newKeeper the function of the stage's Combine, or nil.
func addWindow[K comparable, T, A, U any](in Keyed[K, T], name string, w Windows, fold func(A, T) A, opts []Option,
	newKeeper func(*stageClock, func(A, A) A) timeKeeper[T, U]) Stream[U] {
	var merge func(A, A) A
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping | windowing, opts, fold == nil}
	out := addTimeKeeper(in.stream, in.keying(), spec, 0, func(clock *stageClock) timeKeeper[T, U] { return newKeeper(clock, merge) })
	for _, opt := range opts {
		if fits, ok := opt.merge.(func(A, A) A); ok {
			merge = fits
		} else if opt.merge != nil {
			out.problem("has %s, but its results are of type %v", opt.name, reflect.TypeFor[A]())
		}
	}
	if w.problem != "" {
		out.problem("has bad windows: %s", w.problem)
	} else if w.Offset(0) == (Windows{}) {
		out.problem("has zero Windows; use flow.Tumbling, flow.Sliding or flow.Session")
	}
	if out.calls == ownCalls { // a pane answers all the calls that went into it
		out.calls = batchedCalls
	}
	return out
}

func newPanes[K comparable, A any](durable bool) *window.Panes[K, A, *makers] {
	return window.NewPanes[K, A](durable, func(m *makers) bool { return m.orNone().tracked() },
		func(carry *message.Ticket) *makers { return &makers{tickets: []*message.Ticket{hold(carry)}} })
}

func newGridWindows[K comparable, T, A any](clock *stageClock, w Windows, key func(T) K, fold func(A, T) A) *gridWindows[K, T, A] {
	return &gridWindows[K, T, A]{clock: clock, kind: "a Window of " + w.describe(), grid: w.grid(), key: key, fold: fold, panes: newPanes[K, A](clock.durable)}
}

// gridWindows is one replica of a tumbling or sliding window.
type gridWindows[K comparable, T, A any] struct {
	clock *stageClock
	kind  string
	grid  window.Grid
	key   func(T) K
	fold  func(A, T) A
	panes *window.Panes[K, A, *makers]
	out   outlet[Pane[K, A]]
	// latest is the tumbling window of the last value, or else empty, and open its panes.
	latest window.Span
	open   *window.Window[K, A, *makers]
}

// holdIn adds a ticket, which may be nil, to the makers of a pane.
func holdIn(notes *state.Column[*makers], pane state.ID, ticket *message.Ticket) {
	if ticket == nil {
		return
	}
	inputs := notes.At(pane)
	if *inputs == nil {
		*inputs = new(makers)
	}
	(*inputs).add(hold(ticket))
}

func (m *makers) orNone() makers {
	if m == nil {
		return makers{}
	}
	return *m
}

func (g *gridWindows[K, T, A]) Value(t *engine.Train, v T, _ func(Pane[K, A])) error {
	at, watermark := g.clock.read(t)
	spans := g.grid.Covering(at)
	if spans[0].End <= watermark {
		return message.Late
	}
	key, ticket := g.key(v), t.Current.Ticket
	for _, span := range spans {
		if span.End <= watermark {
			break
		}
		if err := g.foldInto(span, key, v, ticket); err != nil {
			return err
		}
	}
	if g.grid.Size == g.grid.Step {
		g.latest, g.open = spans[0], g.panes.Window(spans[0])
	}
	return nil
}

// Absorb takes a value that falls in the same tumbling window as the one before, and is not late.
// It repeats foldInto, since that call would cost a twelfth of the rate.
func (g *gridWindows[K, T, A]) Absorb(h *message.Header, v T) bool {
	span := g.latest
	if h.Time < span.Start || max(h.Time, h.Mark, g.clock.watermark) >= span.End {
		return false
	}
	key := g.key(v)
	if _, acc := g.open.Find(key); acc != nil {
		*acc = g.fold(*acc, v)
		return true
	}
	return g.openPane(span, key, v, nil) == nil
}

func (g *gridWindows[K, T, A]) foldInto(span window.Span, key K, v T, ticket *message.Ticket) error {
	if w := g.panes.Window(span); w != nil {
		if id, acc := w.Find(key); acc != nil {
			*acc = g.fold(*acc, v)
			holdIn(&w.Notes, id, ticket)
			return nil
		}
	}
	return g.openPane(span, key, v, ticket)
}

func (g *gridWindows[K, T, A]) openPane(span window.Span, key K, v T, ticket *message.Ticket) error {
	if g.panes.Len() >= maxHeld {
		return errTooMuchHeld
	}
	w, id := g.panes.Add(span, key, g.fold(*new(A), v))
	holdIn(&w.Notes, id, ticket)
	return nil
}

func (g *gridWindows[K, T, A]) Next() (int64, bool) { return g.panes.Next() }

func (g *gridWindows[K, T, A]) pop() window.Pane[K, A, *makers] {
	pane := g.panes.Pop()
	g.latest, g.open = window.Span{}, nil
	return pane
}

func (g *gridWindows[K, T, A]) Release(t *engine.Train, emit func(Pane[K, A])) error {
	pane := g.pop()
	span := pane.Span
	if g.clock.durable && g.clock.event && !g.clock.rules.horizon.isAhead(span.Start) { // or a later run, with more input, could emit a part of it again
		defer func() { g.clock.watermark = max(g.clock.watermark, span.End) }()
	}
	sendFor(pane.Key, &g.out, t, g.clock.header(t, span.End, span.End-1), pane.Note.orNone(), emit,
		Pane[K, A]{pane.Key, unixTime(span.Start), unixTime(span.End), pane.Value})
	return nil
}

func (g *gridWindows[K, T, A]) State() *state.Kept {
	return &state.Kept{Kind: g.kind, Books: []state.AnyBook{&g.panes.Book}, Loaded: func(time.Duration) { g.panes.Restored() }}
}
