package kafka

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// queuedBytes is about the most that all the feeds of a source hold, though each may hold one fetch.
const queuedBytes = 64 << 20

// feed is the records of one partition that have been fetched, and not yet emitted.
type feed struct {
	source    *source
	topic     string
	partition int32
	from      Position // unless a group has assigned it
	last      int64    // where it ended when it was added
	added     chan struct{}
	revoked   context.Context
	revoke    context.CancelFunc
	end       atomic.Int64
	acks      acks

	// Under the source's lock.
	fetches       []fetch
	bytes         int
	paused, taken bool
}

type fetch struct {
	records []*kgo.Record
	bytes   int
}

// addFeed and put are called with the source's lock.
func (s *source) addFeed(topic string, partition int32) *feed {
	f := &feed{source: s, topic: topic, partition: partition, added: make(chan struct{}, 1)}
	f.revoked, f.revoke = context.WithCancel(context.Background())
	if s.feeds[nameOf(topic, partition)] = f; s.StopAtEnd {
		f.last = f.surveyedEnd()
	}
	return f
}

// put pauses a partition that has enough, so that one which is held back does not hold up the others.
func (f *feed) put(records []*kgo.Record, end int64) {
	const overhead = 200
	next := fetch{records, overhead * len(records)}
	for _, r := range records {
		next.bytes += len(r.Key) + len(r.Value)
	}
	f.end.Store(end)
	if f.fetches, f.bytes = append(f.fetches, next), f.bytes+next.bytes; f.bytes >= f.share() && !f.paused {
		f.paused = true
		f.source.client.PauseFetchPartitions(f.only())
	}
	select {
	case f.added <- struct{}{}:
	default:
	}
}

func (f *feed) share() int               { return queuedBytes / max(len(f.source.feeds), 4) }
func (f *feed) only() map[string][]int32 { return map[string][]int32{f.topic: {f.partition}} }

// take returns the oldest fetch, or nil.
func (f *feed) take() []*kgo.Record {
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	if len(f.fetches) == 0 {
		return nil
	}
	first := f.fetches[0]
	f.fetches[0] = fetch{}
	if f.fetches, f.bytes = f.fetches[1:], f.bytes-first.bytes; f.paused && f.bytes <= f.share()/2 {
		f.resume()
	}
	return first.records
}

func (f *feed) resume() {
	f.paused = false
	f.source.client.ResumeFetchPartitions(f.only())
}

func (s *source) Read(ctx context.Context, p *flow.Partition[Record, Position]) error {
	s.mu.Lock()
	f := s.feeds[p.Name()]
	if f != nil {
		f.taken = true
	}
	s.mu.Unlock()
	if f == nil {
		return nil
	}
	emitting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(f.revoked, stop)()
	if err := f.read(ctx, emitting, p); f.revoked.Err() == nil {
		return err
	}
	return nil
}

// read is given the source's context, and one that also ends when the partition is taken away.
func (f *feed) read(running, ctx context.Context, p *flow.Partition[Record, Position]) error {
	s, at, last := f.source, f.from, int64(math.MaxInt64)
	if saved, known := p.Position(); !s.member && (!known || saved != at) {
		p.Skip(at)
	}
	if s.StopAtEnd {
		last = f.last
	}
	quiet, seen := 0, s.surveyed.Load()
	begun := !s.member // a member learns where it is from its first record
	for at.Offset < last {
		records := f.take()
		for i, r := range records {
			if r.Offset >= last {
				return nil
			}
			p.SetLag(max(min(f.end.Load(), last)-r.Offset, 1))
			if at.Offset, begun = r.Offset+1, true; r.Attrs.IsControl() {
				p.Skip(at)
				f.acks.pass(at.Offset)
			} else if err := f.emit(running, ctx, p, r, at, i == len(records)-1 || records[i+1].Attrs.IsControl() || at.Offset == last); err != nil {
				return err
			}
		}
		if records != nil {
			quiet = 0
			continue
		}
		// Compaction can leave offsets at the end that no record has. Brokers that answer, and send none, show that.
		const quietSurveys = 10
		lag := max(f.end.Load(), f.surveyedEnd()) - at.Offset
		if latest := s.surveyed.Load(); lag <= 0 {
			quiet = 0
		} else if latest != seen {
			quiet, seen = quiet+1, latest
		}
		if !begun || quiet > quietSurveys {
			if lag = 0; s.StopAtEnd {
				return nil
			}
		}
		p.SetLag(lag)
		select {
		case <-f.added:
		case <-time.After(surveyEvery):
			if failure := s.failure.Load(); failure != nil {
				return *failure
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (f *feed) surveyedEnd() int64 {
	if ends := f.source.surveyed.Load().topics[f.topic].ends; int(f.partition) < len(ends) {
		return ends[f.partition]
	}
	return 0
}

// emit asks to hear of every record or, since a checkpoint holds all those before one, of the last of a run.
func (f *feed) emit(running, ctx context.Context, p *flow.Partition[Record, Position], r *kgo.Record, next Position, endsRun bool) error {
	record := Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Time: r.Timestamp, Partition: r.Partition, Offset: r.Offset}
	if len(r.Headers) > 0 {
		record.Headers = make([]Header, len(r.Headers))
		for i, h := range r.Headers {
			record.Headers[i] = Header(h)
		}
		ctx = remote.WithTrace(ctx, record.Header)
	}
	var born time.Time
	if f.source.BornAtRecordTime && r.Timestamp.UnixMilli() > 0 {
		born = r.Timestamp
	}
	var done func(error)
	if endsRun || !f.source.durable {
		done = f.acks.expect(running, next.Offset)
	}
	err := p.EmitAck(ctx, record, next, born, done)
	if err != nil && done != nil {
		f.acks.retract()
	}
	return err
}
