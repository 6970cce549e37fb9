package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/internal/wake"
)

// A feed gives a subject's messages in order, from some sequence on. It passes over deleted ones without a word.
type feed interface {
	// next waits up to a time for a message, and reports whether one came.
	next(ctx context.Context, wait time.Duration) (delivery, bool, error)
	// consumer returns the name of the feed's consumer, or "".
	consumer() string
	close(ctx context.Context)
}

type delivery struct {
	Message
	number  uint64 // among those of its feed, from 1
	pending uint64 // how many were behind it when it was sent
}

// openFeed returns a feed of the messages after a sequence.
func (l *link) openFeed(ctx context.Context, passed uint64) (feed, error) {
	if l.config.Retention == jetstream.WorkQueuePolicy {
		return &poller{link: l, passed: passed}, nil
	}
	config := jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: passed + 1, FilterSubject: l.Subject,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	}
	if l.config.Retention == jetstream.InterestPolicy {
		config.Replicas = 0 // the server insists on as many as the stream has
	}
	consumer, err := ask(ctx, l, func(ctx context.Context) (jetstream.Consumer, error) { return l.stream.CreateConsumer(ctx, config) })
	if err != nil {
		return nil, fmt.Errorf("making a consumer of stream %q: %w", l.config.Name, err)
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(8<<20, 2*int(l.conn.MaxPayload()))))
	if err != nil {
		return nil, err
	}
	return &puller{
		link: l, name: consumer.CachedInfo().Name, messages: messages, passed: passed,
		unwatch: context.AfterFunc(ctx, messages.Stop),
	}, nil
}

// puller reads through a consumer that acknowledges nothing, and that the server soon forgets.
type puller struct {
	link      *link
	name      string
	messages  jetstream.MessagesContext
	unwatch   func() bool
	passed    uint64
	delivered uint64
}

func (f *puller) next(_ context.Context, wait time.Duration) (delivery, bool, error) {
	for {
		m, err := f.messages.Next(jetstream.NextMaxWait(wait))
		if errors.Is(err, nats.ErrTimeout) {
			return delivery{}, false, nil
		}
		if err != nil {
			return delivery{}, false, err
		}
		meta, err := m.Metadata()
		if err != nil {
			return delivery{}, false, err
		}
		f.delivered++
		if meta.Sequence.Consumer != f.delivered {
			return delivery{}, false, errors.New("a message went astray between the server and the source")
		}
		if meta.Sequence.Stream <= f.passed {
			continue // a consumer on a replica that lags may start too early
		}
		f.passed = meta.Sequence.Stream
		message := Message{Subject: m.Subject(), Data: m.Data(), Header: m.Headers(), Time: meta.Timestamp, Sequence: meta.Sequence.Stream}
		return delivery{Message: message, number: f.delivered, pending: meta.NumPending}, true, nil
	}
}

func (f *puller) consumer() string { return f.name }

// close deletes the consumer if it can, since the stream may allow no other until then.
func (f *puller) close(ctx context.Context) {
	f.unwatch()
	f.messages.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shortestWait)
	defer cancel()
	_ = f.link.js.DeleteConsumer(ctx, f.link.config.Name, f.name)
}

// pollEvery is how often an empty work queue is asked again.
const pollEvery = 100 * time.Millisecond

// poller asks for one message at a time, since any consumer of a work queue would remove them.
type poller struct {
	link      *link
	passed    uint64
	delivered uint64
}

func (f *poller) next(ctx context.Context, wait time.Duration) (delivery, bool, error) {
	m, err := f.link.messageFrom(ctx, f.passed+1)
	if err != nil {
		return delivery{}, false, err
	}
	if m == nil {
		wake.Sleep(ctx, min(wait, pollEvery))
		return delivery{}, false, ctx.Err()
	}
	f.passed = m.Sequence
	f.delivered++
	message := Message{Subject: m.Subject, Data: m.Data, Header: m.Header, Time: m.Time, Sequence: m.Sequence}
	return delivery{Message: message, number: f.delivered, pending: 1}, true, nil // there is more, for all that it knows
}

func (f *poller) consumer() string      { return "" }
func (f *poller) close(context.Context) {}
