package flow

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Update is a result of an [EarlyWindow]. If it is neither Early nor Flushed, it is final.
type Update[K comparable, A any] struct {
	Pane[K, A]
	// Early says that the window is still open, and that a later Update will replace this one.
	Early bool
	// Flushed says that it is the last, but that the input ended or the job drained before time had reached the window's end.
	Flushed bool
}

// EarlyWindow is [Window], and also emits the panes that have changed, at most once in every so long by the clock.
// Those are copies, so A must be plain data, as for [On]. They have the event time of the final pane. It takes no [Session].
func EarlyWindow[K comparable, T, A any](in Keyed[K, T], name string, w Windows, every time.Duration,
	fold func(acc A, v T) A, opts ...Option) Stream[Update[K, A]] {
	out := addWindow(in, name, w, fold, opts, func(clock *stageClock, _ func(A, A) A) timeKeeper[T, Update[K, A]] {
		return &earlyWindows[K, T, A]{
			windows: newGridWindows(clock, w, in.key, fold), every: every, dueAt: message.Never,
			changed: newChangedPanes[K](clock.durable), flushedFrom: message.AfterTime,
		}
	})
	if out.flow != nil {
		out.stage().Revises = true
	}
	switch err := codec.Check(reflect.TypeFor[A]()); {
	case w.gap > 0:
		out.problem("cannot give early results of sessions, whose starts may yet change; use flow.Window, or flow.ProcessTimed")
	case every <= 0:
		out.problem("gives early results every %v; that must be above 0", every)
	case slices.ContainsFunc(opts, func(opt Option) bool { return opt.merge != nil }):
		out.problem("does not take Combine, since an early result needs each value in its window at once")
	case err != nil:
		out.problem("cannot copy its early results: %v", err)
	}
	return out
}

type paneKey[K comparable] struct {
	Span window.Span
	Key  K
}

// changedPanes is the panes that have changed since they were last emitted. It is saved with them,
// or else a sink that had an early result would not hear of a change that came just before a restart.
type changedPanes[K comparable] struct {
	*state.Table[paneKey[K], struct{}]
	book state.Book[K, struct{}]
}

func newChangedPanes[K comparable](durable bool) *changedPanes[K] {
	c := &changedPanes[K]{Table: state.NewTable[paneKey[K], struct{}](false)}
	describe := func(id state.ID, r *state.Record[K, struct{}]) {
		pane := c.Get(id).Key
		r.Key, r.Place = pane.Key, [2]int64{pane.Span.Start, pane.Span.End}
	}
	c.book = state.Book[K, struct{}]{Name: "changed", Durable: durable}
	c.book.All = func(yield func(state.Record[K, struct{}]) bool) {
		for id := range c.All() {
			var r state.Record[K, struct{}]
			describe(id, &r)
			if !yield(r) {
				return
			}
		}
	}
	c.book.Restore = func(r *state.Record[K, struct{}], origin state.Origin) {
		c.Restore(paneKey[K]{window.Span{Start: r.Place[0], End: r.Place[1]}, r.Key}, nil, origin)
	}
	c.Journal = c.book.Journal(describe)
	return c
}

// earlyWindows is one replica of an EarlyWindow.
type earlyWindows[K comparable, T, A any] struct {
	windows     *gridWindows[K, T, A]
	every       time.Duration
	changed     *changedPanes[K]
	dueAt       time.Duration
	flushedFrom int64 // the watermark when the input ended
	out         outlet[Update[K, A]]
}

func (e *earlyWindows[K, T, A]) Value(t *engine.Train, v T, _ func(Update[K, A])) error {
	if err := e.windows.Value(t, v, nil); err != nil {
		return err
	}
	at, watermark := e.windows.clock.read(t)
	key := e.windows.key(v)
	for _, span := range e.windows.grid.Covering(at) {
		if pane := (paneKey[K]{span, key}); span.End > watermark && e.changed.IDOf(pane) == 0 {
			e.changed.Add(pane)
		}
	}
	e.dueAt = min(e.dueAt, after(t.Now, e.every))
	return nil
}

func (e *earlyWindows[K, T, A]) Next() (int64, bool) { return e.windows.Next() }

func (e *earlyWindows[K, T, A]) Release(t *engine.Train, emit func(Update[K, A])) error {
	end, _ := e.windows.Next()
	if t.Progress.Phase == message.Ended {
		e.flushedFrom = min(e.flushedFrom, e.windows.clock.watermark)
	}
	return e.windows.Release(t, func(p Pane[K, A]) {
		if id := e.changed.IDOf(paneKey[K]{window.Span{Start: p.Start.UnixNano(), End: end}, p.Key}); id != 0 {
			e.changed.Remove(id)
		}
		emit(Update[K, A]{Pane: p, Flushed: end > e.flushedFrom})
	})
}

func (e *earlyWindows[K, T, A]) Follow(t *engine.Train, emit func(Update[K, A])) (err error) {
	if t.Now < e.dueAt {
		t.WakeAt = min(t.WakeAt, e.dueAt)
		return nil
	}
	born := e.dueAt
	e.dueAt = message.Never
	for id, entry := range e.changed.All() {
		span, key := entry.Key.Span, entry.Key.Key
		e.changed.Remove(id)
		if span.End <= e.windows.clock.watermark { // its final pane is on its way
			continue
		}
		encoded, failed := codec.Marshal(e.windows.panes.Window(span).Look(key).Value)
		value, _ := codec.Unmarshal[A](encoded) // it fails only if that did
		if err = cmp.Or(err, failed); failed == nil && t.GoesOn() {
			h := message.Header{Born: born, Arrived: t.Now, Time: span.End - 1, Mark: message.BeforeTime}
			sendFor(key, &e.out, t, h, makers{}, emit, Update[K, A]{Pane: Pane[K, A]{key, unixTime(span.Start), unixTime(span.End), value}, Early: true})
		}
	}
	return err
}

func (e *earlyWindows[K, T, A]) State() *state.Kept {
	kept := e.windows.State()
	loadPanes := kept.Loaded
	kept.Books = append(kept.Books, &e.changed.book)
	kept.Loaded = func(now time.Duration) {
		loadPanes(now)
		e.changed.Restored()
		// A checkpoint that does not say which panes had changed, as one of a plain Window does not, leaves all in doubt.
		running := e.windows.clock.running
		if stored := running.Job().Stored(); stored != nil && !stored.HasTable(running.Name, e.changed.book.Name) {
			for r := range e.windows.panes.Book.All {
				e.changed.Open(paneKey[K]{window.Span{Start: r.Place[0], End: r.Place[1]}, r.Key})
			}
		}
		if e.changed.Len() > 0 {
			e.dueAt = after(now, e.every)
		}
	}
	return kept
}
