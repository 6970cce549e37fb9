package engine

import (
	"context"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
)

// Wire is the typed part of cutting the edges into a stage between nodes. The
// stage's input must have passed codec.Check.
type Wire interface {
	// Outlet returns the code of a stage that hands what it gets to exit.
	Outlet(exit Exit) graph.Code
	// Inlet returns the code of a stage that emits what run decodes.
	Inlet(run func(context.Context, Entrance) error) graph.Code
}

// WireOf returns the wire into a stage that has an inbox.
func WireOf(stage *graph.Stage) Wire { return stage.Code.(Wire) }

// Exit is the untyped logic of an outlet, which has one replica.
type Exit interface {
	// Put takes the value whose header is t.Current.
	Put(t *Train, v Outgoing) error
	// Advance follows the messages of each train.
	Advance(t *Train)
	// Saver passes barriers on.
	Saver
}

// Outgoing is a value at an outlet. It is valid during one call of Put.
type Outgoing interface {
	// Hash returns the hash of its key, if the stage below is keyed.
	Hash() uint64
	Append([]byte) ([]byte, error)
}

// Entrance is an inlet's source, with the means to make values for it.
type Entrance struct {
	*Source
	// Decode reads a value from the front of data, and keeps it for Flush.
	Decode func(h message.Header, data []byte) (rest []byte, err error)
	// Flush emits what was decoded. The caller keeps its references to tickets.
	Flush func(ctx context.Context) error
}

// Outlet implements Wire.
func (o Operator[T, U]) Outlet(exit Exit) graph.Code {
	out := &outgoing[T]{hash: o.route}
	out.codec, _ = codec.For[T]()
	h := Handler[T, struct{}]{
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
	return Operator[T, struct{}]{Size: o.Size, Open: func(s *Stage) func() Handler[T, struct{}] {
		if s != nil {
			s.exit = exit
		}
		return func() Handler[T, struct{}] { return h }
	}}
}

type outgoing[T any] struct {
	hash  func(T) uint64
	codec codec.Codec[T]
	value T
}

func (o *outgoing[T]) Hash() uint64                    { return o.hash(o.value) }
func (o *outgoing[T]) Append(b []byte) ([]byte, error) { return o.codec.Append(b, &o.value) }

// Inlet implements Wire.
func (Operator[T, U]) Inlet(run func(context.Context, Entrance) error) graph.Code {
	return Produce(func(ctx context.Context, e *Emitter[T]) error {
		in := &incoming[T]{Emitter: e}
		in.codec, _ = codec.For[T]()
		return run(ctx, Entrance{e.Source, in.decode, in.flush})
	})
}

type incoming[T any] struct {
	*Emitter[T]
	codec    codec.Codec[T]
	messages []message.Message[T]
}

func (in *incoming[T]) decode(h message.Header, data []byte) ([]byte, error) {
	in.messages = append(in.messages, message.Message[T]{Header: h})
	return in.codec.Decode(data, &in.messages[len(in.messages)-1].Value)
}

func (in *incoming[T]) flush(ctx context.Context) (err error) {
	for rest := in.messages; len(rest) > 0 && err == nil; {
		var taken int
		taken, err = in.relay(ctx, rest)
		rest = rest[taken:]
	}
	clear(in.messages)
	in.messages = in.messages[:0]
	return err
}
