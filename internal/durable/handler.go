package durable

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/state"
)

// This file is the part of a committing sink that knows the type of its values.

// Opener makes a sink's committer, whose marker is to be stored under the given names.
type Opener[T any] func(flow, stage string) Committer[T]

// Handler returns that of a committing sink. The stage is nil if it is only to be looked at.
// Size is nil unless the user has said how many bytes a value takes.
func Handler[T any](running *engine.Stage, durable bool, open Opener[T], size func(T) int) engine.Handler[T, struct{}] {
	g := &gatherer[T]{open: open, size: size, book: state.Book[struct{}, T]{Name: "pending"}}
	g.book.Restore = func(*state.Record[struct{}, T], state.Origin) {} // a restore only checks that each value can be read
	var handler engine.Handler[T, struct{}]
	if durable {
		handler.State = &state.Kept{Kind: "a committing sink", Books: []state.AnyBook{&g.book}}
	}
	if running == nil {
		return handler
	}
	const bytesOfBirth, depthWeighed = 24, 4
	g.overhead = int(reflect.TypeFor[T]().Size()) + bytesOfBirth
	g.sink = newSink(running, g)
	handler.Value = g.encodeValue
	if !durable { // a durable sink waits for its checkpoint, which has the names
		g.weigh = weigherOf(reflect.TypeFor[T](), depthWeighed)
		g.sink.connect(running.Job().Graph.Name, running.Name)
		handler.Value = g.weighValue
	}
	handler.Advance = func(t *engine.Train, _ func(struct{})) error {
		g.sink.advance(t)
		return nil
	}
	handler.Stop = func(*engine.Replica) { g.sink.stop() }
	return handler
}

// typed is a gatherer without its type. Each any is a []T.
type typed interface {
	// connect opens the sink's committer, and probe another, of which only the marker is wanted.
	connect(flow, stage string) destination
	probe(flow, stage string) destination
	// take returns the values that have been gathered, and starts afresh.
	take() any
	join(slices ...any) any
	// decode returns the values of the records that read visits. There are about so many.
	decode(read func(visit func(*state.Raw) error) error, decoder state.Decoder, count int64) (any, error)
	commit(ctx context.Context, values any, at time.Time, after, next Marker) error
}

// gatherer has the values of a sink's open batch.
type gatherer[T any] struct {
	sink      *Sink
	open      Opener[T]
	committer Committer[T]
	book      state.Book[struct{}, T]

	overhead int                     // the bytes that any value takes in memory
	size     func(T) int             // the rest, by its user's word
	weigh    func(reflect.Value) int // or else by estimate; nil if there is no rest

	values   []T
	lastSize int // of the last batch
}

func (g *gatherer[T]) encodeValue(t *engine.Train, v T, _ func(struct{})) error {
	v, err := g.committer.Prepare(t.Context, v)
	if err != nil {
		return err
	}
	open := &g.sink.open
	block := open.openBlock()
	longer, err := g.book.Append(*block, state.Record[struct{}, T]{Value: v})
	if err != nil {
		return err
	}
	bytes := len(longer) - len(*block)
	*block = longer
	g.append(v)
	open.add(t.Current, bytes, bytes+g.overhead, false)
	if open.fillsBatch() {
		g.sink.sealPart()
	}
	return nil
}

func (g *gatherer[T]) weighValue(t *engine.Train, v T, _ func(struct{})) error {
	v, err := g.committer.Prepare(t.Context, v)
	if err != nil {
		return err
	}
	memory := g.overhead
	if g.size != nil {
		memory += max(g.size(v), 0)
	}
	g.append(v)
	if g.size == nil && g.weigh != nil {
		memory += g.weigh(reflect.ValueOf(&g.values[len(g.values)-1]).Elem())
	}
	// With no checkpoints, a value that came from another node is sent again only if its ticket has not ended.
	g.sink.open.add(t.Current, 0, memory, g.sink.running.Job().Graph.Durable == nil)
	return nil
}

// append grows the values to about the length of the last batch, and then by doubling. Go's own would copy a large one five times over.
func (g *gatherer[T]) append(v T) {
	if n := len(g.values); n == cap(g.values) {
		g.values = slices.Grow(g.values, max(n, min(g.lastSize+g.lastSize/8, 64*n)-n, 1))
	}
	g.values = append(g.values, v)
}

func (g *gatherer[T]) connect(flow, stage string) destination {
	g.committer = g.open(flow, stage)
	return g.committer
}

func (g *gatherer[T]) probe(flow, stage string) destination { return g.open(flow, stage) }

func (g *gatherer[T]) take() any {
	values := g.values
	g.values, g.lastSize = nil, len(values)
	return values
}

func (*gatherer[T]) join(all ...any) any {
	if len(all) == 1 {
		return all[0]
	}
	parts := make([][]T, len(all))
	for i, values := range all {
		parts[i] = values.([]T)
	}
	return slices.Concat(parts...)
}

// decode has a book of its own, since the replica may be writing with the sink's.
func (*gatherer[T]) decode(read func(visit func(*state.Raw) error) error, decoder state.Decoder, count int64) (any, error) {
	values := make([]T, 0, count)
	book := state.Book[struct{}, T]{Restore: func(r *state.Record[struct{}, T], _ state.Origin) { values = append(values, r.Value) }}
	if err := book.Open(0); err != nil {
		return nil, err
	}
	err := read(func(raw *state.Raw) error { return book.Load(raw, state.Origin{}, decoder) })
	return values, err
}

func (g *gatherer[T]) commit(ctx context.Context, values any, at time.Time, after, next Marker) error {
	return g.committer.Commit(ctx, slices.Clip(values.([]T)), at, after, next)
}
