package model_test

import (
	"context"
	"strconv"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// This file has the types in which a Process or a Window keeps its tally. Upgrades go from one to the next.

// holder is a pointer to such a type.
type holder[S any] interface {
	*S
	load() tally
	store(tally)
}

// firstState is packed as it lies in memory.
type firstState struct{ Count, Sum int64 }

func (s *firstState) load() tally   { return tally(*s) }
func (s *firstState) store(t tally) { *s = firstState(t) }

// widerState adds a field, which needs no migration.
type widerState struct {
	Count, Sum int64
	Note       string
}

func (s *widerState) load() tally   { return tally{s.Count, s.Sum} }
func (s *widerState) store(t tally) { *s = widerState{t.Count, t.Sum, "stored"} }

// textState renames a field and changes its type, which does.
type textState struct {
	Count int64
	Total string
}

func (s *textState) load() tally {
	sum, _ := strconv.ParseInt(s.Total, 10, 64) // a new state has no text, and its sum is 0
	return tally{s.Count, sum}
}

func (s *textState) store(t tally) { *s = textState{t.Count, strconv.FormatInt(t.Sum, 10)} }

func migrateToText[S any, H holder[S]]() flow.Option {
	return flow.Migrate(func(old S) (s textState, _ error) {
		s.store(H(&old).load())
		return s, nil
	})
}

// linkedState is written through one pointer and read through another, so it goes wrong if they are ever parted.
type linkedState struct {
	All     []*tally
	Current *tally
}

func (s *linkedState) load() tally {
	if len(s.All) == 0 {
		return tally{}
	}
	return *s.All[0]
}

func (s *linkedState) store(t tally) {
	if s.Current == nil {
		s.Current = new(tally)
		s.All = append(s.All, s.Current)
	}
	*s.Current = t
}

// layout builds stages that keep one of those types.
type layout interface {
	process(b *builder, s *step, in values) values
	window(b *builder, s *step, in values) values
	query(w *world, s *step, key int) (t tally, found bool, err error)
}

func (w *world) layoutOf(s *step) layout {
	switch {
	case s.has(linked):
		return layoutAs[linkedState, *linkedState]{}
	case w.version == 0, s.operator.name == "window" && s.labelled: // panes that wait in a checkpoint cannot be migrated
		return layoutAs[firstState, *firstState]{}
	case w.version == 1:
		return layoutAs[widerState, *widerState]{}
	}
	return layoutAs[textState, *textState]{[]flow.Option{migrateToText[firstState](), migrateToText[widerState]()}}
}

type layoutAs[S any, H holder[S]] struct{ migrations []flow.Option }

// process has a failing attempt change the state and emit first, if the stage has Retry. Neither may be left.
func (l layoutAs[S, H]) process(b *builder, s *step, in values) values {
	opts := b.renaming(s.name, b.keyedOptions(s, l.migrations...))
	if s.isQueryable() {
		opts = append(opts, flow.Queryable())
	}
	return flow.Process(byKey(in), b.stageName(s.name), func(ctx context.Context, _ int, state *S, v value, emit func(value)) error {
		if s.refuses(v) && !s.has(retrying) {
			return errRefused
		}
		t := H(state).load().then(v)
		H(state).store(t)
		emit(s.result(v, t.digest()))
		return b.attempt(ctx, s, v)
	}, opts...)
}

func (l layoutAs[S, H]) window(b *builder, s *step, in values) values {
	opts := b.options(s, l.migrations...)
	if s.has(combining) {
		opts = append(opts, flow.Combine(func(acc, other S) S {
			H(&acc).store(H(&acc).load().merge(H(&other).load()))
			return acc
		}))
	}
	panes := flow.Window(byKey(in), s.name, s.windows(), func(acc S, v value) S {
		H(&acc).store(H(&acc).load().plus(v))
		return acc
	}, opts...)
	return asValues(b, s, keepLate(b, s, panes), func(p flow.Pane[int, S]) value {
		return s.pane(p.Key, p.Start.UnixNano(), p.End.UnixNano(), H(&p.Value).load())
	})
}

func (layoutAs[S, H]) query(w *world, s *step, key int) (tally, bool, error) {
	state, found, err := runtime.Query[S](w.patience(), w.node, w.flowName(), w.stageName(s.name), key)
	return H(&state).load(), found, err
}

func (s *step) isQueryable() bool { return s.size%2 == 0 }
