package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Position is how far a stream has been read. Checkpoints hold it.
type Position struct {
	// Passed is the last sequence that is of no more interest.
	Passed uint64
	// Last is that of the last message that was read, and LastTime its time, by which a stream that has been made again is known.
	Last     uint64
	LastTime int64
}

// source is the flow.Log of a Config. The server keeps nothing for it, so no message waits for an acknowledgement.
type source struct {
	Config
	to    *connection
	begun bool
	at    Position
	last  uint64 // where to stop

	// While no message comes: where the stream ended at the last look, and how many have found some waiting.
	seenEnd uint64
	stalls  int
}

// Log is what [Source] gives to [flow.FromLog].
func (c Config) Log(flow.Site) flow.Log[Message, Position] {
	return &source{Config: c, last: math.MaxUint64}
}

func (s *source) Partitions(context.Context, map[string]Position) (flow.Listing, error) {
	return flow.Listing{Partitions: []string{s.Subject}}, nil
}

func (s *source) Close() error {
	s.to.close()
	return nil
}

// Read starts again from its position after any trouble, such as a connection that drops or a heartbeat that is missed.
func (s *source) Read(ctx context.Context, p *flow.Partition[Message, Position]) error {
	s.at, _ = p.Position()
	for began := time.Now(); ; {
		err := s.readOn(ctx, p)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, flow.ErrClosed) || errors.Is(err, flow.ErrRefused):
			return cmp.Or(ctx.Err(), err)
		case !s.begun && time.Since(began) > s.timeout():
			return fmt.Errorf("after trying for %v: %w", s.timeout(), err)
		}
		s.to.close()
		wake.Sleep(ctx, 250*time.Millisecond)
	}
}

func (s *source) readOn(ctx context.Context, p *flow.Partition[Message, Position]) (err error) {
	if s.to, err = s.connect(ctx); err != nil {
		return err
	}
	s.seenEnd = 0
	info := s.to.stream.CachedInfo()
	if err := s.checkPosition(ctx, info.State); err != nil {
		return s.to.explain(err)
	}
	if !s.begun && s.StopAtEnd {
		s.last = info.State.LastSeq
	}
	if s.begun = true; info.Config.Retention == jetstream.WorkQueuePolicy {
		return s.to.explain(s.poll(ctx, p))
	}
	return s.to.explain(s.consume(ctx, p, slices.Equal(info.Config.Subjects, []string{s.Subject})))
}

func (s *source) checkPosition(ctx context.Context, state jetstream.StreamState) error {
	remade := s.at.Passed > state.LastSeq
	if !remade && s.at.Last > 0 && s.at.Last >= state.FirstSeq {
		last, err := s.to.stream.GetMsg(ctx, s.at.Last)
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		remade = err == nil && last.Time.UnixNano() != s.at.LastTime
	}
	if remade {
		s.at = Position{}
		return s.lose("its stream has been made again, or has lost messages that were read")
	}
	return s.checkRetention(state.FirstSeq)
}

func (s *source) checkRetention(first uint64) error {
	if s.at.Passed > 0 && first > s.at.Passed+1 {
		return s.lose(fmt.Sprintf("it was to be read from sequence %d, but retention has deleted those before %d", s.at.Passed+1, first))
	}
	return nil
}

func (s *source) lose(what string) error {
	if s.AllowLoss {
		return nil
	}
	return remote.Refuse(errors.New(what + "; to go on from the earliest message that is left, set AllowLoss in nats.Config"))
}

// consume reads through a consumer that the server soon forgets. If the stream has only our subject, it should have no gaps.
func (s *source) consume(ctx context.Context, p *flow.Partition[Message, Position], gapless bool) error {
	consumer, err := s.to.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: s.at.Passed + 1, FilterSubject: s.Subject,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(8<<20, 2*int(s.to.conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	pending, checked := consumer.CachedInfo().NumPending, time.Now()
	for delivered := uint64(0); s.at.Passed < s.last && (pending > 0 || !s.StopAtEnd); {
		p.SetLag(int64(pending))
		message, err := messages.Next(jetstream.NextMaxWait(time.Second))
		if errors.Is(err, nats.ErrTimeout) {
			if pending, err = s.catchUp(ctx, p, consumer, delivered); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		meta, err := message.Metadata()
		if delivered++; err != nil || meta.Sequence.Consumer != delivered {
			return cmp.Or(err, errors.New("a message went astray"))
		}
		if meta.Sequence.Stream > s.at.Passed+1 && (gapless || time.Since(checked) > time.Second) {
			info, err := s.to.stream.Info(ctx)
			if err == nil {
				err = s.checkRetention(min(info.State.FirstSeq, meta.Sequence.Stream))
			}
			if checked = time.Now(); err != nil {
				return err
			}
		}
		if err := s.emit(ctx, p, Message{message.Subject(), message.Data(), message.Headers(), meta.Timestamp, meta.Sequence.Stream}); err != nil {
			return err
		}
		pending = meta.NumPending
	}
	return nil
}

// catchUp is for when no message comes. It passes those of other subjects, lest their deletion be taken for a loss.
func (s *source) catchUp(ctx context.Context, p *flow.Partition[Message, Position], consumer jetstream.Consumer, delivered uint64) (pending uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	stream, err := s.to.stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	info, err := consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	if pending = info.NumPending + info.Delivered.Consumer - delivered; pending > 0 {
		if s.stalls++; s.stalls > 2 {
			s.stalls = 0
			return 0, errors.New("it has messages, and sends none")
		}
		return pending, nil
	}
	if passed := s.seenEnd; passed > s.at.Passed { // as of the look before, since a consumer hears of a message a moment after its stream
		s.at.Passed = passed
		p.Skip(s.at)
	}
	s.seenEnd = stream.State.LastSeq
	return 0, nil
}

// poll asks for one message at a time, since any consumer of a work queue would remove them.
func (s *source) poll(ctx context.Context, p *flow.Partition[Message, Position]) error {
	for s.at.Passed < s.last {
		m, err := s.to.stream.GetMsg(ctx, s.at.Passed+1, jetstream.WithGetMsgSubject(s.Subject))
		switch {
		case err == nil:
			p.SetLag(1)
			err = s.emit(ctx, p, Message{m.Subject, m.Data, m.Header, m.Time, m.Sequence})
		case errors.Is(err, jetstream.ErrMsgNotFound) && s.StopAtEnd:
			return nil
		case errors.Is(err, jetstream.ErrMsgNotFound):
			p.SetLag(0)
			wake.Sleep(ctx, 100*time.Millisecond)
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *source) emit(ctx context.Context, p *flow.Partition[Message, Position], m Message) error {
	if m.Sequence > s.last {
		s.last = 0
		return nil
	}
	var born time.Time
	if s.BornAtMessageTime {
		born = m.Time
	}
	next := Position{m.Sequence, m.Sequence, m.Time.UnixNano()}
	err := p.EmitAck(remote.WithTrace(ctx, m.Header.Get), m, next, born, nil)
	if s.stalls = 0; err == nil {
		s.at = next
	}
	return err
}
