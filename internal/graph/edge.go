package graph

import "reflect"

// Edge joins one output of a stage to the stage that lists it among its inputs.
type Edge struct {
	From *Stage
	Port int
	// Adapt turns a put function of the lower stage's input type into one of
	// the upper stage's output type. It is nil if they are the same.
	Adapt func(put any) any
}

// Put returns the function by which the upper stage emits into put.
func (e Edge) Put(put any) any {
	if e.Adapt == nil {
		return put
	}
	return e.Adapt(put)
}

// Feed is an edge that is known to yield T.
type Feed[T any] struct{ Edge }

// Output returns the feed of all that a stage emits, which must be of type T.
func Output[T any](from *Stage) Feed[T] {
	return Feed[T]{Edge{From: from}}
}

// Convert returns a feed of the values that convert accepts. It runs as part of
// the upper stage's emit, and must not panic.
func Convert[T, U any](feed Feed[T], port int, convert func(T) (U, bool)) Feed[U] {
	return Feed[U]{Edge{From: feed.From, Port: port, Adapt: func(put any) any {
		putConverted := put.(func(U))
		return feed.Put(func(v T) {
			if converted, ok := convert(v); ok {
				putConverted(converted)
			}
		})
	}}}
}

// Input is all that a stage takes in.
type Input[T any] struct {
	Feeds []Feed[T]
	// Hash, on a keyed stage, hashes a value's key. It may panic.
	Hash func(T) uint64
}

// Payload makes the typed parts of a stage's input.
type Payload interface {
	// Keyed reports whether each replica has a queue of its own.
	Keyed() bool
	NewBuffer() Buffer
	// Open returns a lane of out for each of a stage's queues, and a function
	// that puts a value in the right one.
	Open(out *Outbox, queues int) (put any, lanes []Lane)
}

type payload[T any] struct{ hash func(T) uint64 }

func (p payload[T]) Keyed() bool { return p.hash != nil }

func (payload[T]) NewBuffer() Buffer { return new(ring[T]) }

func (p payload[T]) Open(out *Outbox, queues int) (any, []Lane) {
	typed, lanes := make([]lane[T], queues), make([]Lane, queues)
	pointers := holdsPointers(reflect.TypeFor[T]())
	for i := range typed {
		typed[i].out = out
		typed[i].pointers = pointers
		lanes[i] = &typed[i]
	}
	if queues == 1 {
		return typed[0].put, lanes
	}
	return func(v T) { typed[p.route(v)%uint64(queues)].put(v) }, lanes
}

// route sends a value whose key function panics to the first replica. It will
// panic again there, as a failure of the stage that it belongs to.
func (p payload[T]) route(v T) (hash uint64) {
	defer func() { _ = recover() }()
	return p.hash(v)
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
