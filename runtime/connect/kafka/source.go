package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

const (
	// listEvery is how soon a partition that a group has assigned is read, and surveyEvery one that has been added.
	listEvery, surveyEvery = 100 * time.Millisecond, 2 * time.Second
	// fetchWait is short, since a partition that is resumed has to wait for the fetch that is under way.
	fetchWait = 100 * time.Millisecond
)

// Position is how far a partition has been read. Checkpoints hold it.
type Position struct {
	Offset  int64
	TopicID [16]byte
	// FirstPartitions is how many its topic had when that was first read.
	FirstPartitions int32
}

// source is the flow.Log of a Config. A goroutine polls its one client, and deals records to the partitions' feeds.
type source struct {
	Config
	reads   func(partition string) bool
	durable bool
	member  bool // of its group, which then assigns its partitions

	client     *kgo.Client
	admin      *kadm.Client
	stop       context.CancelFunc
	background sync.WaitGroup
	surveyed   atomic.Pointer[survey]
	closing    atomic.Bool
	failure    atomic.Pointer[error]

	mu    sync.Mutex
	feeds map[string]*feed
}

// Log is what [Source] gives to [flow.FromLog].
func (c Config) Log(site flow.Site) flow.Log[Record, Position] {
	c.Group = cmp.Or(c.Group, remote.Name(site))
	return &source{Config: c, reads: site.Reads, durable: site.Durable, member: !site.Durable && !c.StopAtEnd && !c.Reread, feeds: map[string]*feed{}}
}

func nameOf(topic string, partition int32) string { return topic + "/" + strconv.Itoa(int(partition)) }

func (s *source) open(ctx context.Context) (err error) {
	if len(s.Topics) == 0 {
		return errors.New("a kafka.Config for a source takes Topics")
	}
	reset := kgo.NoResetOffset()
	if s.AllowLoss {
		reset = kgo.NewOffset().AtStart()
	}
	// Control records are kept so that a position can pass the end of a transaction.
	required := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(reset)}
	if s.member {
		required = append(required, s.membership()...)
	}
	if s.client, err = s.connect([]kgo.Opt{kgo.FetchMaxWait(fetchWait)}, required...); err != nil {
		return err
	}
	s.admin = kadm.NewClient(s.client)
	if err := s.insist(ctx, s.survey); err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.background.Go(func() { s.poll(ctx) })
	s.background.Go(func() { s.keepSurveying(ctx) })
	return nil
}

func (s *source) fail(err error) { s.failure.CompareAndSwap(nil, &err) }

func (s *source) Partitions(ctx context.Context, positions map[string]Position) (listing flow.Listing, err error) {
	if s.client == nil {
		err = s.open(ctx)
	}
	if failure := s.failure.Load(); failure != nil {
		err = *failure
	}
	if err == nil && !s.member {
		err = s.assignNew(ctx, positions)
	}
	if err != nil {
		return listing, fmt.Errorf("%v: %w", s.Config, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, f := range s.feeds {
		if !f.taken {
			listing.Partitions = append(listing.Partitions, name)
		}
	}
	switch {
	case s.member:
		listing.Again = listEvery
	case !s.StopAtEnd:
		listing.Again = surveyEvery / 2
	}
	return listing, nil
}

// assignNew starts to fetch each partition that has no feed.
func (s *source) assignNew(ctx context.Context, positions map[string]Position) error {
	for topic, partitions := range s.surveyed.Load().topics {
		s.mu.Lock()
		var added []int32
		for partition := range int32(len(partitions.ends)) {
			if name := nameOf(topic, partition); s.feeds[name] == nil && s.reads(name) {
				added = append(added, partition)
			}
		}
		s.mu.Unlock()
		if len(added) == 0 {
			continue
		}
		var from map[int32]Position
		err := s.insist(ctx, func(ctx context.Context) (err error) {
			from, err = s.startsOf(ctx, topic, added, positions)
			return err
		})
		if err != nil {
			return err
		}
		offsets := map[int32]kgo.Offset{}
		s.mu.Lock()
		for partition, at := range from {
			s.addFeed(topic, partition).from, offsets[partition] = at, kgo.NewOffset().At(at.Offset)
		}
		s.mu.Unlock()
		s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets})
	}
	return nil
}

func (s *source) poll(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := s.client.PollFetches(ctx)
		s.mu.Lock()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if err := s.explain(p); err != nil {
				s.fail(err)
			} else if f := s.feeds[nameOf(p.Topic, p.Partition)]; f != nil && len(p.Records) > 0 {
				f.put(p.Records, p.LastStableOffset)
			}
		})
		s.mu.Unlock()
		s.client.AllowRebalance()
	}
}

// explain returns a fetch's error, unless the client will get over it.
func (s *source) explain(p kgo.FetchTopicPartition) error {
	_, lost := errors.AsType[*kgo.ErrDataLoss](p.Err)
	_, ofGroup := errors.AsType[*kgo.ErrGroupSession](p.Err)
	_, ofKafka := errors.AsType[*kerr.Error](p.Err)
	_, ofNetwork := errors.AsType[net.Error](p.Err)
	switch {
	case p.Err == nil || lost && s.AllowLoss || isAny(p.Err, context.Canceled, kgo.ErrClientClosed):
		return nil
	case lost || errors.Is(p.Err, kerr.OffsetOutOfRange):
		return fmt.Errorf("%s has lost records that were yet to be read, as to retention: %w; %s", nameOf(p.Topic, p.Partition), p.Err, allowLoss)
	case !isLasting(p.Err) && (ofGroup || ofNetwork || errors.Is(p.Err, io.EOF) || ofKafka && kerr.IsRetriable(p.Err) && !errors.Is(p.Err, kerr.CorruptMessage)):
		return nil
	case p.Topic == "":
		return p.Err
	}
	return fmt.Errorf("%s: %w", nameOf(p.Topic, p.Partition), p.Err)
}

const allowLoss = "to go on from the earliest that is left, set AllowLoss in kafka.Config"

func (s *source) Close() error {
	if s.closing.Store(true); s.stop != nil {
		s.stop()
		s.background.Wait()
		s.commitLast(nil)
	}
	if s.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastCommitWait)
	defer cancel()
	s.client.AllowRebalance()
	_ = s.client.LeaveGroupContext(ctx) // or else the group finds out by itself
	s.client.Close()
	return nil
}
