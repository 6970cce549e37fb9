package flow

import (
	"reflect"
	"sync"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// Queryable lets runtime.Query read a key's state from outside the flow, on any node. It is for [Process], [ProcessTimed],
// [Aggregate] and [Top]. Keys and state must be plain data, as for [On].
//
// A query waits only for the call that is running. What a call emits is kept in memory until it
// returns, so a full queue never leaves an update half made.
func Queryable() Option {
	return Option{name: "Queryable()", needs: stateful, meantFor: "stages with keyed state", apply: func(s *graph.Settings) { s.Queryable = true }}
}

// guard keeps queries out of a replica while its state changes. A nil one does nothing.
type guard[U any] struct {
	sync.Mutex
	held []U
	hold func(U)
}

func newGuard[U any](stage *graph.Stage) *guard[U] {
	if !stage.Queryable {
		return nil
	}
	g := new(guard[U])
	g.hold = func(v U) { g.held = append(g.held, v) }
	return g
}

// holdBack returns what a user's function is to emit through.
func (g *guard[U]) holdBack(emit func(U)) func(U) {
	if g == nil {
		return emit
	}
	return g.hold
}

// release emits what has been held back, and lets queries in meanwhile.
func (g *guard[U]) release(emit func(U)) {
	if g == nil || len(g.held) == 0 {
		return
	}
	held := g.held
	g.held = held[:0]
	g.Unlock()
	defer g.Lock()
	defer clear(held)
	for _, v := range held {
		emit(v)
	}
}

// guarding has a handler run under its guard, and lets its state be read through look. That
// returns nil for a key that has none, and must move nothing that a call may hold.
func guarding[K comparable, S, T, U any](g *guard[U], look func(K) *S, h engine.Handler[T, U]) engine.Handler[T, U] {
	if g == nil {
		return h
	}
	value, advance := h.Value, h.Advance
	h.Value = func(t *engine.Train, v T, emit func(U)) error {
		g.Lock()
		defer g.Unlock()
		defer g.release(emit)
		return value(t, v, emit)
	}
	h.Advance = func(t *engine.Train, emit func(U)) error {
		g.Lock()
		defer g.Unlock()
		return advance(t, emit)
	}
	h.State.Guard = &g.Mutex
	h.State.Reader = &state.Reader{Key: reflect.TypeFor[K](), Value: reflect.TypeFor[S](), Read: func(encoded []byte) ([]byte, bool, error) {
		key, err := codec.Unmarshal[K](encoded)
		if err != nil {
			return nil, false, err
		}
		kept := look(key)
		if kept == nil {
			return nil, false, nil
		}
		encoded, err = codec.Marshal(*kept)
		return encoded, true, err
	}}
	return h
}
