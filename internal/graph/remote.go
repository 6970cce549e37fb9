package graph

import (
	"context"
	"reflect"

	"github.com/actord/actord/internal/codec"
)

// Wire is the typed part of cutting the edges into a stage between nodes.
type Wire interface {
	// Check returns why the stage's input would not survive the trip.
	Check() error
	// Shape describes the type of the stage's input.
	Shape() string
	// SetOutlet makes outlet the end of edge, handing what it gets to exit.
	SetOutlet(outlet *Stage, edge Edge, exit Exit)
	// SetInlet has inlet run a function that emits the stage's input, and
	// returns the edge that leads from it.
	SetInlet(inlet *Stage, run func(context.Context, Entrance) error) Edge
}

// WireOf returns the wire into a stage that has a queue.
func WireOf(stage *Stage) Wire { return stage.Payload.(Wire) }

// Exit is the untyped logic of an outlet, which has one replica.
type Exit interface {
	// Put takes the value whose header is t.Current.
	Put(t *Train, v Outgoing) error
	// Advance follows the messages of each train.
	Advance(t *Train)
}

// Outgoing is a value at an outlet. It is valid during one call of Put.
type Outgoing interface {
	// Hash returns the hash of its key, if the stage below is keyed.
	Hash() uint64
	Append([]byte) ([]byte, error)
}

// Entrance is an inlet's intake, with the means to make values for it.
type Entrance interface {
	Intake
	// Decode reads a value from the front of data, and keeps it for Flush.
	Decode(h Header, data []byte) (rest []byte, err error)
	// Flush emits what was decoded. The caller keeps its references to tickets.
	Flush(ctx context.Context) error
}

func (payload[T]) Check() error {
	_, err := codec.For[T]()
	return err
}

func (payload[T]) Shape() string { return codec.Shape(reflect.TypeFor[T]()) }

func (p payload[T]) SetOutlet(outlet *Stage, edge Edge, exit Exit) {
	out := &outgoing[T]{payload: p}
	out.codec, _ = codec.For[T]() // Check has passed
	SetOperator(outlet, Input[T]{Feeds: []Feed[T]{{edge}}}, func() Handler[T, struct{}] {
		return Handler[T, struct{}]{
			Value: func(t *Train, v T, _ func(struct{})) error {
				out.value = v
				return exit.Put(t, out)
			},
			Advance: func(t *Train, _ func(struct{})) error {
				out.value = *new(T)
				exit.Advance(t)
				return nil
			},
		}
	})
}

type outgoing[T any] struct {
	payload payload[T]
	codec   codec.Codec[T]
	value   T
}

func (o *outgoing[T]) Hash() uint64 { return o.payload.route(o.value) }

func (o *outgoing[T]) Append(b []byte) ([]byte, error) { return o.codec.Append(b, &o.value) }

func (payload[T]) SetInlet(inlet *Stage, run func(context.Context, Entrance) error) Edge {
	SetProducer(inlet, func(ctx context.Context, emitter *Emitter[T]) error {
		decoder, _ := codec.For[T]() // Check has passed
		return run(ctx, &entrance[T]{Emitter: emitter, codec: decoder})
	})
	return Output[T](inlet).Edge
}

type entrance[T any] struct {
	*Emitter[T]
	codec    codec.Codec[T]
	messages []Message[T]
}

func (e *entrance[T]) Decode(h Header, data []byte) ([]byte, error) {
	e.messages = append(e.messages, Message[T]{Header: h})
	return e.codec.Decode(data, &e.messages[len(e.messages)-1].Value)
}

func (e *entrance[T]) Flush(ctx context.Context) (err error) {
	for rest := e.messages; len(rest) > 0 && err == nil; {
		var taken int
		taken, err = e.Relay(ctx, rest)
		rest = rest[taken:]
	}
	clear(e.messages)
	e.messages = e.messages[:0]
	return err
}

// Err returns the first error released so far.
func (t *Ticket) Err() error {
	if first := t.err.Load(); first != nil {
		return *first
	}
	return nil
}

// Callers is the Caller of a ticket that was made of several.
type Callers []any
