package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// lastCommitWait is how long a source that is losing a partition waits for a broker, or for that partition's messages.
const lastCommitWait = 2 * time.Second

// acks finds the offset before which all of a partition's records have finished. It is safe for concurrent use.
type acks struct {
	mu                  sync.Mutex
	pending             []*ack
	finished, committed int64
}

type ack struct {
	next int64
	done bool
}

// retract follows an expect whose record could not be emitted.
func (a *acks) retract() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = a.pending[:len(a.pending)-1]
}

// expect returns the done function of a record. One that is lost while the source runs was late, shed
// or skipped, as the flow asked. Afterwards it may have been lost because the job has ended.
func (a *acks) expect(running context.Context, next int64) func(error) {
	k := &ack{next: next}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = append(a.pending, k)
	return func(err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		k.done = err == nil || running.Err() == nil
		a.advance()
	}
}

// pass is for an offset that has no record.
func (a *acks) pass(next int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = append(a.pending, &ack{next, true})
	a.advance()
}

func (a *acks) advance() {
	for ; len(a.pending) > 0 && a.pending[0].done; a.pending = a.pending[1:] {
		a.finished = a.pending[0].next
	}
}

func (a *acks) state() (finished, committed int64, pending int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.finished, a.committed, len(a.pending)
}

func (s *source) membership() []kgo.Opt {
	start := kgo.NewOffset().AtStart()
	if s.Start.latest {
		start = start.AtEnd()
	} else if !s.Start.at.IsZero() {
		start = start.AfterMilli(max(s.Start.at.UnixMilli(), 0))
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topics...), kgo.ConsumeStartOffset(start), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			s.mu.Lock()
			defer s.mu.Unlock()
			for topic, partitions := range assigned {
				for _, partition := range partitions {
					s.addFeed(topic, partition)
				}
			}
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) { s.handOver(s.drop(revoked)) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { s.drop(lost) }),
	}
}

func (s *source) drop(partitions map[string][]int32) (dropped []*feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range partitions {
		for _, partition := range partitions {
			if f := s.feeds[nameOf(topic, partition)]; f != nil {
				delete(s.feeds, nameOf(topic, partition))
				f.revoke()
				f.resume()
				dropped = append(dropped, f)
			}
		}
	}
	return dropped
}

// handOver gives the messages of partitions that another member is to have a moment to finish, so that few are repeated.
func (s *source) handOver(feeds []*feed) {
	unfinished := func(f *feed) bool { _, _, pending := f.acks.state(); return pending > 0 }
	for began := time.Now(); slices.ContainsFunc(feeds, unfinished) && !s.closing.Load() && time.Since(began) < lastCommitWait; {
		time.Sleep(10 * time.Millisecond)
	}
	if len(feeds) > 0 {
		s.commitLast(feeds)
	}
}

func (s *source) commitLast(feeds []*feed) {
	ctx, cancel := context.WithTimeout(context.Background(), lastCommitWait)
	defer cancel()
	s.commit(ctx, feeds)
}

// commit commits the offsets of some feeds, or if they are nil of all. If that
// fails, a later one does, or else records are repeated: a checkpoint has its own.
func (s *source) commit(ctx context.Context, feeds []*feed) {
	if feeds == nil {
		s.mu.Lock()
		feeds = slices.Collect(maps.Values(s.feeds))
		s.mu.Unlock()
	}
	offsets := kadm.Offsets{}
	for _, f := range feeds {
		if finished, committed, _ := f.acks.state(); finished > committed {
			offsets.AddOffset(f.topic, f.partition, finished, -1)
		}
	}
	if len(offsets) == 0 {
		return
	}
	var err error
	if s.member {
		var records []*kgo.Record
		offsets.Each(func(o kadm.Offset) {
			records = append(records, &kgo.Record{Topic: o.Topic, Partition: o.Partition, Offset: o.At - 1, LeaderEpoch: -1})
		})
		err = s.client.CommitRecords(ctx, records...)
	} else {
		err = s.admin.CommitAllOffsets(ctx, s.Group, offsets)
	}
	if isLasting(err) && !s.durable {
		s.fail(fmt.Errorf("group %q: %w", s.Group, err))
	}
	for _, f := range feeds {
		if offset, ok := offsets.Lookup(f.topic, f.partition); ok && err == nil {
			f.acks.mu.Lock()
			f.acks.committed = offset.At
			f.acks.mu.Unlock()
		}
	}
}
