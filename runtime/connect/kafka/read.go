package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Read does not end a partition that the group has taken away until the group has settled. A member that was
// cut off loses all its partitions, and mostly gets them back. Meanwhile they are behind, and must hold time back.
func (s *source) Read(ctx context.Context, p *flow.Partition[Record, Position]) error {
	for {
		f := s.claim(p.Name())
		if f == nil {
			return nil
		}
		err := f.read(ctx, p)
		if f.revoked.Err() == nil {
			return err
		}
		p.LagUnknown()
		if err := s.awaitAssignment(ctx); err != nil {
			return err
		}
	}
}

// claim returns a partition's feed, or nil if it is not this source's to read.
func (s *source) claim(partition string) *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feeds[partition]
	if f == nil || f.revoked.Err() != nil {
		return nil
	}
	f.taken = true
	return f
}

// reader emits the records of a feed.
type reader struct {
	*feed
	out    *flow.Partition[Record, Position]
	at     Position
	last   int64 // where the partition ended when the run began
	loaded bool  // it has come so far
}

func (f *feed) read(ctx context.Context, p *flow.Partition[Record, Position]) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(f.revoked, stop)()
	r := &reader{feed: f, out: p, at: f.from.Position, last: f.from.end}
	if saved, known := p.Position(); !known || saved != r.at {
		p.Skip(r.at)
	}
	f.update(func() { f.reportTo = p })
	defer f.update(func() { f.reportTo = nil })

	r.moved()
	for !r.isDone() {
		next, ok := f.take()
		var err error
		switch {
		case !ok:
			err = r.wait(ctx)
		case next.records == nil:
			r.last = min(r.last, max(next.seek, f.end.Load()))
			r.skipTo(next.seek)
		default:
			err = r.emitAll(ctx, next.records)
		}
		if err != nil {
			return err
		}
	}
	f.finish()
	return nil
}

func (r *reader) isDone() bool { return r.loaded && r.source.StopAtEnd }

// moved follows each change of the position.
func (r *reader) moved() {
	r.next.Store(r.at.Offset)
	if !r.loaded && r.at.Offset >= r.last {
		r.loaded = true
		r.out.Loaded()
	}
}

// skipTo moves to an offset by way of no record, so its epoch is not known.
func (r *reader) skipTo(offset int64) {
	r.at.Offset, r.at.Epoch = offset, 0
	r.out.Skip(r.at)
	r.moved()
}

func (r *reader) emitAll(ctx context.Context, records []*kgo.Record) error {
	for _, record := range records {
		if record.Offset >= r.last && !r.loaded { // the offsets up to there have no records
			r.skipTo(r.last)
		}
		if r.isDone() {
			return nil
		}
		r.out.SetLag(max(r.lag(), 1))
		next := r.at
		next.Offset, next.Epoch = record.Offset+1, record.LeaderEpoch+1
		if record.Attrs.IsControl() {
			r.out.Skip(next)
		} else if err := r.emit(ctx, record, next); err != nil {
			return err
		}
		r.at = next
		r.moved()
	}
	return nil
}

func (r *reader) emit(ctx context.Context, from *kgo.Record, next Position) error {
	record := Record{Topic: from.Topic, Origin: from.Topic, Key: from.Key, Value: from.Value, Time: from.Timestamp, Partition: from.Partition, Offset: from.Offset}
	if len(from.Headers) > 0 {
		record.Headers = make([]Header, len(from.Headers))
		for i, h := range from.Headers {
			record.Headers[i] = Header(h)
		}
		ctx = remote.WithTrace(ctx, record.Header)
	}
	var born time.Time
	if r.source.BornAtRecordTime && from.Timestamp.UnixMilli() > 0 {
		born = from.Timestamp
	}
	return r.out.EmitAck(ctx, record, next, born, nil)
}
