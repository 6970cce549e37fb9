package flow

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/state/window"
)

// Combine has a [Window] of [Sliding] windows fold each value once, into a result for its slice of time, and then merge
// each slice into the windows that it is part of. Merging a and b must give what folding b's values onto a would.
// The function may change a, which starts as the zero A, and must neither change nor keep b.
func Combine[A any](merge func(a, b A) A) Option {
	return Option{
		name: fmt.Sprintf("a Combine for %v", reflect.TypeFor[A]()), needs: windowing, meantFor: "Window", merge: merge, apply: func(*graph.Settings) {},
	}.require(merge != nil, "it takes a function")
}

// slicedWindows is one replica of a sliding window that has Combine.
type slicedWindows[K comparable, T, A any] struct {
	windows, slices *gridWindows[K, T, A]
	merge           func(A, A) A
}

func newSlicedWindows[K comparable, T, A any](windows *gridWindows[K, T, A], merge func(A, A) A) *slicedWindows[K, T, A] {
	length, rest := windows.grid.Size, windows.grid.Step
	for rest != 0 {
		length, rest = rest, length%rest
	}
	slices := newGridWindows(windows.clock, Tumbling(length).Offset(windows.grid.Offset), windows.key, windows.fold)
	slices.panes.Book.Name = "slices"
	return &slicedWindows[K, T, A]{windows, slices, merge}
}

func (s *slicedWindows[K, T, A]) Value(t *engine.Train, v T, emit func(Pane[K, A])) error {
	if at, watermark := s.windows.clock.read(t); s.slices.grid.Covering(at)[0].End <= watermark {
		return s.windows.Value(t, v, emit) // some of which may still be open
	}
	return s.slices.Value(t, v, emit)
}

func (s *slicedWindows[K, T, A]) Absorb(h *message.Header, v T) bool { return s.slices.Absorb(h, v) }

func (s *slicedWindows[K, T, A]) first() (due int64, isSlice, ok bool) {
	end, hasWindow := s.windows.Next()
	if sliceEnd, hasSlice := s.slices.Next(); hasSlice && (!hasWindow || sliceEnd <= end) {
		return sliceEnd, true, true
	}
	return end, false, hasWindow
}

func (s *slicedWindows[K, T, A]) Next() (int64, bool) {
	due, _, ok := s.first()
	return due, ok
}

func (s *slicedWindows[K, T, A]) Release(t *engine.Train, emit func(Pane[K, A])) error {
	if _, isSlice, _ := s.first(); !isSlice {
		return s.windows.Release(t, emit)
	}
	slice := s.slices.pop()
	inputs := slice.Note.orNone()
	err := guarded(func() {
		for _, span := range s.windows.grid.Covering(slice.Span.Start) {
			w, id := s.mergeInto(span, slice.Key, slice.Value)
			if slice.Note == nil {
				continue
			}
			note := w.Notes.At(id)
			*note = cmp.Or(*note, new(makers))
			(*note).share(inputs)
		}
	})
	inputs.letGo(err)
	return err
}

func (s *slicedWindows[K, T, A]) mergeInto(span window.Span, key K, slice A) (*window.Window[K, A, *makers], state.ID) {
	if w := s.windows.panes.Window(span); w != nil {
		if id, acc := w.Find(key); acc != nil {
			*acc = s.merge(*acc, slice)
			return w, id
		}
	}
	if s.windows.panes.Len() >= maxHeld {
		panic(errTooMuchHeld)
	}
	return s.windows.panes.Add(span, key, s.merge(*new(A), slice))
}

func (s *slicedWindows[K, T, A]) State() *state.Kept {
	kept := s.windows.State()
	kept.Books, kept.Loaded = append(kept.Books, &s.slices.panes.Book), func(time.Duration) {
		s.windows.panes.Restored()
		s.slices.panes.Restored()
	}
	return kept
}
