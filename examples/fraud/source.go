package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/flow"
)

// source returns a flow's source of a subject's messages. Unless it is to
// follow, it ends after those that were there when it began.
func (b *broker) source(subject string, follow bool) func(context.Context, *flow.Emitter[[]byte]) error {
	return func(ctx context.Context, e *flow.Emitter[[]byte]) error {
		consumer, err := b.freshConsumer(ctx, subject)
		if err != nil {
			return err
		}
		messages, err := consumer.Messages()
		if err != nil {
			return err
		}
		defer messages.Stop()
		for read, waiting := uint64(0), consumer.CachedInfo().NumPending; follow || read < waiting; read++ {
			message, err := messages.Next(jetstream.NextContext(ctx))
			if err != nil {
				return err
			}
			if err := e.EmitAck(ctx, message.Data(), time.Time{}, func(err error) { b.settle(ctx, message, err) }); err != nil {
				return err
			}
		}
		return e.Close(ctx) // so that ctx lasts until every message is settled
	}
}

// settle is the only place where a message is acknowledged. One that is not
// stays in its stream for the next run.
func (b *broker) settle(ctx context.Context, message jetstream.Msg, err error) {
	// Nothing in this flow sheds or overflows, so while the job runs, dropped means late.
	if errors.Is(err, flow.ErrDropped) && ctx.Err() == nil {
		err = b.bury(ctx, flow.Failure[[]byte]{Value: message.Data(), Stage: message.Subject(), Err: "it came too late"})
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second) // a drain must not stop it
		defer cancel()
		_ = message.DoubleAck(ctx) // if this is lost, the message is only scored twice
	}
}

// freshConsumer replaces the last run's consumer. That one would deliver new
// messages before it redelivered old ones, which would then be late. The stream
// is a work queue, so it holds just what has not been acknowledged, in order.
func (b *broker) freshConsumer(ctx context.Context, subject string) (jetstream.Consumer, error) {
	const name = "fraud"
	stream := streamOf(subject)
	if err := b.js.DeleteConsumer(ctx, stream, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, err
	}
	// Windows hold messages until later ones close them, so the broker must not wait for acknowledgements.
	return b.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable: name, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1, AckWait: 24 * time.Hour,
	})
}
