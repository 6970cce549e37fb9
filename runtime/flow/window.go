package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// maxOverlap is the most sliding windows that a value may fall in.
const maxOverlap = 100_000

// Windows is a way to cut time into windows: [Tumbling], [Sliding] or [Session].
type Windows struct {
	size, step, gap time.Duration
	problem         string
}

// Tumbling returns windows that follow one another, each of the given size. They
// are counted from the start of 1970 in UTC.
func Tumbling(size time.Duration) Windows {
	if size <= 0 {
		return Windows{problem: fmt.Sprintf("Tumbling(%v): the size must be above 0", size)}
	}
	return Windows{size: size, step: size}
}

// Sliding returns windows of the given size, one beginning at each multiple of
// step. A value is folded into each that it falls in, so it costs size/step
// calls; the limit is 100,000.
func Sliding(size, step time.Duration) Windows {
	switch {
	case step <= 0 || step > size:
		return Windows{problem: fmt.Sprintf("Sliding(%v, %v): the step must be above 0, and no more than the size", size, step)}
	case (size-1)/step >= maxOverlap:
		return Windows{problem: fmt.Sprintf("Sliding(%v, %v): a value would fall in more than %d windows", size, step, maxOverlap)}
	}
	return Windows{size: size, step: step}
}

// Session returns windows that, for each key, last from a value until gap has
// passed with no other. A session keeps its values, and folds them in time order
// when it closes. One more than 1,048,576 in a session is a failure.
func Session(gap time.Duration) Windows {
	if gap <= 0 {
		return Windows{problem: fmt.Sprintf("Session(%v): the gap must be above 0", gap)}
	}
	return Windows{gap: gap}
}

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
	spec := stageSpec{name, graph.Operator, anyOperator | replicable | keeping, opts, fold == nil}
	out := addTimeKeeper(in.stream, in.keying(), spec, 0, func(clock *stageClock) timeKeeper[T, Pane[K, A]] {
		if w.gap > 0 {
			return newSessionWindows(clock, w.gap, in.key, fold)
		}
		panes := window.NewPanes[K, A](clock.durable, func(m *makers) bool { return m.orNone().tracked() },
			func(carry *message.Ticket) *makers { return &makers{tickets: []*message.Ticket{hold(carry)}} })
		return &gridWindows[K, T, A]{clock: clock, grid: window.Grid{Size: w.size, Step: w.step}, key: in.key, fold: fold, panes: panes}
	})
	if w.problem != "" {
		out.problem("has bad windows: %s", w.problem)
	} else if w == (Windows{}) {
		out.problem("has zero Windows; use flow.Tumbling, flow.Sliding or flow.Session")
	}
	return out
}

// gridWindows is one replica of a tumbling or sliding window.
type gridWindows[K comparable, T, A any] struct {
	clock *stageClock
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

func (g *gridWindows[K, T, A]) Release(t *engine.Train, emit func(Pane[K, A])) error {
	pane := g.panes.Pop()
	span := pane.Span
	g.latest, g.open = window.Span{}, nil
	if g.clock.durable && g.clock.event { // or a later run, with more input, could emit a part of it again
		defer func() { g.clock.watermark = max(g.clock.watermark, span.End) }()
	}
	g.out.send(t, g.clock.header(t, span.End, span.End-1), pane.Note.orNone(), emit,
		Pane[K, A]{pane.Key, unixTime(span.Start), unixTime(span.End), pane.Value})
	return nil
}

func (g *gridWindows[K, T, A]) State() *state.Kept {
	kind := fmt.Sprintf("a Window of Sliding(%v, %v)", g.grid.Size, g.grid.Step)
	if g.grid.Size == g.grid.Step {
		kind = fmt.Sprintf("a Window of Tumbling(%v)", g.grid.Size)
	}
	return &state.Kept{Kind: kind, Books: []state.AnyBook{&g.panes.Book}, Loaded: func(time.Duration) { g.panes.Restored() }}
}
