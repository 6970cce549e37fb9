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
			changed: state.NewTable[paneKey[K], struct{}](false), flushedFrom: message.AfterTime,
		}
	})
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

// earlyWindows is one replica of an EarlyWindow.
type earlyWindows[K comparable, T, A any] struct {
	windows     *gridWindows[K, T, A]
	every       time.Duration
	changed     *state.Table[paneKey[K], struct{}] // since they were last emitted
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
		if span.End > watermark {
			e.changed.Open(paneKey[K]{span, key})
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
	changed, born := e.changed, e.dueAt
	e.changed, e.dueAt = changed.Sibling(1), message.Never
	for _, entry := range changed.All() {
		span, key := entry.Key.Span, entry.Key.Key
		if span.End <= e.windows.clock.watermark { // its final pane is on its way
			continue
		}
		encoded, failed := codec.Marshal(e.windows.panes.Window(span).Look(key).Value)
		value, _ := codec.Unmarshal[A](encoded) // it fails only if that did
		if err = cmp.Or(err, failed); failed == nil && t.GoesOn() {
			h := message.Header{Born: born, Arrived: t.Now, Time: span.End - 1, Mark: message.BeforeTime}
			e.out.send(t, h, makers{}, emit, Update[K, A]{Pane: Pane[K, A]{key, unixTime(span.Start), unixTime(span.End), value}, Early: true})
		}
	}
	return err
}

func (e *earlyWindows[K, T, A]) State() *state.Kept { return e.windows.State() }
