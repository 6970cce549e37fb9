package engine

import (
	"context"
	"reflect"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// Feed is an edge that is known to yield T.
type Feed[T any] struct{ graph.Edge }

// Output returns the feed of all that a stage emits, which must be of type T.
func Output[T any](from *graph.Stage) Feed[T] { return Feed[T]{graph.Edge{From: from}} }

// Convert returns a feed of the values that convert accepts. It runs as part of
// the upper stage's emit, and must not panic.
func Convert[T, U any](feed Feed[T], port int, convert func(T) (U, bool)) Feed[U] {
	edge := feed.through(func(put any, _ *graph.Mark) func(T) {
		putConverted := put.(func(U))
		return func(v T) {
			if converted, ok := convert(v); ok {
				putConverted(converted)
			}
		}
	})
	edge.Port = port
	return Feed[U]{edge}
}

// Copies returns a feed of several values for each, which put is to give to its second argument.
func Copies[T, U any](feed Feed[T], put func(T, func(U))) Feed[U] {
	return Feed[U]{feed.through(func(next any, _ *graph.Mark) func(T) {
		putCopy := next.(func(U))
		return func(v T) { put(v, putCopy) }
	})}
}

// Marked returns a feed whose values mark is shown. That runs as part of the upper stage's emit. The caller says what it sets.
func (f Feed[T]) Marked(mark func(T, *graph.Mark)) Feed[T] {
	return Feed[T]{f.through(func(put any, m *graph.Mark) func(T) {
		putMarked := put.(func(T))
		return func(v T) {
			mark(v, m)
			putMarked(v)
		}
	})}
}

// through returns the feed's edge with one more step at its end.
func (f Feed[T]) through(step func(put any, mark *graph.Mark) func(T)) graph.Edge {
	edge := f.Edge
	edge.Adapt = func(put any, mark *graph.Mark) any {
		if put = step(put, mark); f.Adapt != nil {
			return f.Adapt(put, mark)
		}
		return put
	}
	return edge
}

// Operator is the code of a stage that has an inbox.
type Operator[T, U any] struct {
	// Hash, on a keyed stage, hashes a value's key. It may panic.
	Hash func(T) uint64
	// Size, on a stage that is bounded in bytes, weighs a value.
	Size func(T) int
	// Open is called once for each job, and what it returns once for each inbox.
	// The stage is nil if the handler is only to be looked at.
	Open func(*Stage) func() Handler[T, U]
}

// operatorCode is an Operator without its types.
type operatorCode interface {
	open(*Stage) func() handler
	newBuffer() message.Buffer
	newShelf() message.Shelf
	keepWaiting(*pool) *waitingKeeper
	// hashAt returns the hash of the key of one message, at a keyed stage.
	hashAt(input message.Load, position int) uint64
	// ignoring returns a function that takes a value, and calls do.
	ignoring(do func()) (put any)
	// relabelling returns put with the label that an edge has marked.
	relabelling(put any, r *relabeller) any
	// openLanes gives an outbox its lanes to the stage, and returns the function that fills them.
	openLanes(from *outbox, to *Stage) (put any)
}

// Takes implements graph.Code.
func (Operator[T, U]) Takes() reflect.Type { return reflect.TypeFor[T]() }

// Keeps implements graph.Code.
func (o Operator[T, U]) Keeps() []reflect.Type {
	if kept := o.Open(nil)().State; kept != nil {
		return kept.Types()
	}
	return nil
}

// StateKind returns what a checkpoint calls the stage, which includes such settings as a window's size. It is "" if it keeps nothing.
func (o Operator[T, U]) StateKind() string {
	if kept := o.Open(nil)().State; kept != nil {
		return kept.Kind
	}
	return ""
}

func (o Operator[T, U]) open(s *Stage) func() handler {
	newHandler := o.Open(s)
	return func() handler { return newHandler() }
}

func (Operator[T, U]) newBuffer() message.Buffer { return message.NewQueue[T]() }

func (Operator[T, U]) newShelf() message.Shelf { return new(message.ShelfOf[T]) }

func (o Operator[T, U]) hashAt(input message.Load, position int) uint64 {
	return o.route(input.(*message.Cargo[T]).Messages[position].Value)
}

func (Operator[T, U]) ignoring(do func()) any { return func(T) { do() } }

func (Operator[T, U]) relabelling(put any, r *relabeller) any {
	putLabelled := put.(func(T))
	return func(v T) {
		defer r.undo(r.apply())
		putLabelled(v)
	}
}

func (o Operator[T, U]) openLanes(from *outbox, to *Stage) any {
	each := (len(to.pools) + maxLanes - 1) / maxLanes
	lanes := make([]laneOf[T], (len(to.pools)+each-1)/each)
	for i := range lanes {
		l := &lanes[i]
		l.outbox, l.to, l.values = from, to.pools[i*each:min((i+1)*each, len(to.pools))], l
		from.lanes = append(from.lanes, &l.lane)
	}
	if len(to.pools) == 1 && o.Size == nil {
		return lanes[0].put
	}
	return func(v T) {
		l, replica := &lanes[0], 0
		if len(to.pools) > 1 {
			if _, replica = to.Groups.Place(o.route(v)); each == 1 {
				l = &lanes[replica]
			} else {
				l = &lanes[replica/each]
			}
		}
		if o.Size != nil {
			l.weigh(o.Size(v))
		}
		if len(l.to) == 1 {
			l.put(v)
		} else {
			l.putFor(replica%each, v)
		}
	}
}

// route sends a value whose key function panics to the first replica. It will
// panic again there, as a failure of the stage that it belongs to.
func (o Operator[T, U]) route(v T) (hash uint64) {
	defer func() { _ = recover() }()
	return o.Hash(v)
}

// Producer is the code of a source or an inlet. It is called when a job is
// prepared, and returns the function that the stage runs.
type Producer[T any] func(*Emitter[T]) func(context.Context) error

// producerCode is a Producer without its type.
type producerCode interface {
	prepare(s *Source, puts []any) func(context.Context) error
}

// Takes implements graph.Code.
func (Producer[T]) Takes() reflect.Type { return nil }

// Keeps implements graph.Code.
func (Producer[T]) Keeps() []reflect.Type { return nil }

func (p Producer[T]) prepare(s *Source, puts []any) func(context.Context) error {
	only, _ := s.outbox.only.(*laneOf[T])
	e := &Emitter[T]{Source: s, put: fanOut[T](puts), only: only}
	if looks := s.screen.open(s.stage); looks != nil && s.stage.Kind == graph.Source {
		e.look, s.screened = fanOut[T](looks), true
	}
	return p(e)
}

// Produce returns the code of a source that needs no preparing.
func Produce[T any](run func(context.Context, *Emitter[T]) error) Producer[T] {
	return func(e *Emitter[T]) func(context.Context) error {
		return func(ctx context.Context) error { return run(ctx, e) }
	}
}

// Spent is the code of a source, of any type, that ends at once.
type Spent struct{ Producer[struct{}] }

func (Spent) prepare(*Source, []any) func(context.Context) error {
	return func(context.Context) error { return nil }
}

// fanOut returns a function that gives a value to each of puts.
func fanOut[T any](puts []any) func(T) {
	typed := make([]func(T), len(puts))
	for i, put := range puts {
		typed[i] = put.(func(T))
	}
	if len(typed) == 1 {
		return typed[0]
	}
	return func(v T) {
		for _, put := range typed {
			put(v)
		}
	}
}
