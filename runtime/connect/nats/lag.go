package nats

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// measureEvery is how often the lag of a reader that is held back is asked for.
const measureEvery = time.Second

// gauge keeps a partition's lag up to date. Each message says how many were behind it when it was sent,
// but that grows stale while the flow holds the reader back. So watch then asks the server.
type gauge struct {
	partition *flow.Partition[Message, Position]

	mu       sync.Mutex
	consumer string
	emitting bool
	number   uint64 // of the message that is being emitted, in its feed
	sequence uint64 // and in its stream
	total    uint64 // the highest number that the feed is known to have in store
}

// follow starts the count of a new feed.
func (g *gauge) follow(f feed) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.consumer, g.total = f.consumer(), 0
}

// begin precedes the emitting of a message.
func (g *gauge) begin(d delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.emitting, g.number, g.sequence = true, d.number, d.Sequence
	g.total = max(g.total, d.number+d.pending)
	g.partition.SetLag(int64(g.total - g.number + 1))
}

// end follows the emitting of a batch, and returns how many messages are known to be left.
func (g *gauge) end() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.emitting = false
	return g.total - g.number
}

// clear follows the server's word that nothing is left.
func (g *gauge) clear() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.total = 0
}

// watch runs until ctx ends. It has a link of its own, which it opens only if the reader is ever held back.
func (g *gauge) watch(ctx context.Context, l *link) {
	defer l.close()
	defer l.progress()
	for wake.Sleep(ctx, measureEvery) {
		if err := g.measure(ctx, l); err != nil && ctx.Err() == nil {
			l.backOff(ctx, l.explain(err))
		} else {
			l.progress()
		}
	}
}

func (g *gauge) measure(ctx context.Context, l *link) error {
	g.mu.Lock()
	consumer, emitting, number, sequence := g.consumer, g.emitting, g.number, g.sequence
	g.mu.Unlock()
	if !emitting {
		return nil
	}
	total, err := l.totalOf(ctx, consumer, number, sequence)

	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !g.emitting || g.consumer != consumer: // the reader has moved on, and knows better
	case err != nil:
		g.partition.LagUnknown()
	default:
		g.total = max(total, g.number)
		g.partition.SetLag(int64(g.total - g.number + 1))
	}
	return err
}

// totalOf returns the highest number that a feed has in store, given the number and the sequence of one of its
// messages. If it has no consumer, or the server has forgotten that, the stream's other subjects count too.
func (l *link) totalOf(ctx context.Context, consumer string, number, sequence uint64) (uint64, error) {
	if err := l.open(ctx); err != nil {
		return 0, err
	}
	if consumer != "" {
		found, err := ask(ctx, l, func(ctx context.Context) (jetstream.Consumer, error) { return l.stream.Consumer(ctx, consumer) })
		if err == nil {
			return found.CachedInfo().Delivered.Consumer + found.CachedInfo().NumPending, nil
		}
	}
	state, err := l.state(ctx)
	return number + max(state.LastSeq, sequence) - sequence, err
}
