package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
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
	// listEvery is how soon a partition that a group has assigned is read.
	listEvery = 100 * time.Millisecond
	// fetchWait is short, since a partition that is resumed has to wait for the fetch that is under way.
	fetchWait = 100 * time.Millisecond
)

const fetching = "fetching records"

// Position is how far a partition has been read. Checkpoints hold it.
type Position struct {
	Offset  int64
	TopicID [16]byte
	// FirstPartitions is how many its topic had when that was first read.
	FirstPartitions int32
	// Epoch is one more than the leader epoch of the record before Offset, or 0 if that is not known.
	// It shows when a log has lost its end, and has then grown past Offset with other records.
	Epoch int32
}

// source is the flow.Log of a Config. It has one client, and a goroutine for each of these:
//   - poll deals records to the partitions' feeds;
//   - keepSurveying follows the topics' partitions and leaders;
//   - watchEnds asks the leaders where the partitions end;
//   - keepCommitting commits offsets to the group.
type source struct {
	Config
	reads    func(partition string) bool
	durable  bool
	member   bool // of its group, which then assigns its partitions
	troubles *troubles

	client     *kgo.Client
	admin      *kadm.Client
	stop       context.CancelFunc
	background sync.WaitGroup
	layouts    atomic.Pointer[map[string]layout]
	grownAt    atomic.Pointer[time.Time] // when a topic was last found to have more partitions
	probing    atomic.Bool
	toCommit   chan struct{}

	// alive ends, with the reason as its cause, when the source fails or closes.
	alive context.Context
	fail  context.CancelCauseFunc

	mu         sync.Mutex
	feeds      map[string]*feed
	finished   map[string]Position // as CommitPositions was last given them
	assignment assignment
}

var _ flow.Resumer[Position] = (*source)(nil)

// Log is what [Source] gives to [flow.FromLog], with [flow.Divisible] and, unless it is to Reread, [flow.Resumes].
func (c Config) Log(site flow.Site) flow.Log[Record, Position] {
	c.Group = cmp.Or(c.Group, remote.Name(site))
	s := &source{
		Config: c, reads: site.Reads, durable: site.Durable, troubles: newTroubles(site),
		toCommit: make(chan struct{}, 1), feeds: map[string]*feed{}, assignment: newAssignment(),
	}
	s.member = s.goesByGroup() && !c.StopAtEnd
	s.alive, s.fail = context.WithCancelCause(context.Background())
	return s
}

// goesByGroup reports whether the group's offsets are all that the next run will know of this one.
func (s *source) goesByGroup() bool { return !s.durable && !s.Reread }

func (s *source) open(ctx context.Context) error {
	if len(s.Topics) == 0 {
		return errors.New("a kafka.Config for a source takes Topics")
	}
	reset := kgo.NoResetOffset()
	if s.AllowLoss {
		reset = kgo.NewOffset().AtStart()
	}
	// Control records are kept so that a position can pass the end of a transaction.
	required := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(reset), kgo.WithHooks(s.troubles)}
	if s.member {
		required = append(required, s.membership()...)
	}
	client, err := s.connect([]kgo.Opt{kgo.FetchMaxWait(fetchWait)}, required...)
	if err != nil {
		return err
	}
	s.client, s.admin = client, kadm.NewClient(client)
	if err := s.firstSurvey(ctx); err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	for _, work := range []func(context.Context){s.poll, s.keepSurveying, s.watchEnds, s.keepCommitting} {
		s.background.Go(func() { work(running) })
	}
	if s.member {
		// A client joins its group once it has topics, and its callbacks need all that is set above.
		s.client.AddConsumeTopics(s.Topics...)
		return s.awaitAssignment(ctx)
	}
	return nil
}

func (s *source) Partitions(ctx context.Context, positions map[string]Position) (listing flow.Listing, err error) {
	if s.client == nil {
		err = s.open(ctx)
	}
	err = cmp.Or(err, context.Cause(s.alive))
	if err == nil && !s.member {
		err = s.assignNew(ctx, positions)
	}
	if err != nil {
		return listing, fmt.Errorf("%v: %w", s.Config, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, f := range s.feeds {
		if !f.taken && f.revoked.Err() == nil {
			listing.Partitions = append(listing.Partitions, name)
		}
	}
	switch {
	case s.member:
		listing.Again = listEvery
	case !s.StopAtEnd:
		listing.Again = surveyEvery
	}
	return listing, nil
}

// assignNew starts to fetch each partition that has no feed.
func (s *source) assignNew(ctx context.Context, positions map[string]Position) error {
	for _, topic := range s.Topics {
		s.mu.Lock()
		added := slices.DeleteFunc(s.layout(topic).partitions(), func(partition int32) bool {
			name := nameOf(topic, partition)
			return s.feeds[name] != nil || !s.reads(name)
		})
		s.mu.Unlock()
		if len(added) == 0 {
			continue
		}
		offsets, err := s.addFeeds(ctx, topic, added, positions)
		if err != nil {
			return err
		}
		s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets})
	}
	return nil
}

// addFeeds gives some partitions of a topic their feeds, and returns where the client is to fetch them from.
func (s *source) addFeeds(ctx context.Context, topic string, partitions []int32, positions map[string]Position) (map[int32]kgo.Offset, error) {
	var starts map[int32]start
	err := s.insist(ctx, fmt.Sprintf("finding where to start in topic %q", topic), func(ctx context.Context) (err error) {
		starts, err = s.startsOf(ctx, topic, partitions, positions)
		return err
	})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	offsets := map[int32]kgo.Offset{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for partition, at := range starts {
		s.feeds[nameOf(topic, partition)] = newFeed(s, topic, partition, at)
		offsets[partition] = kgo.NewOffset().At(at.Offset).WithEpoch(at.Epoch - 1)
	}
	s.noteFinished()
	return offsets, nil
}

func (s *source) poll(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := s.client.PollFetches(ctx)
		s.mu.Lock()
		fetches.EachPartition(s.deal)
		s.mu.Unlock()
		s.client.AllowRebalance()
	}
}

// deal is called with the lock.
func (s *source) deal(p kgo.FetchTopicPartition) {
	name := nameOf(p.Topic, p.Partition)
	f := s.feeds[name]
	if f != nil && f.ended || isAny(p.Err, context.Canceled, kgo.ErrClientClosed) {
		return
	}
	if f != nil && len(p.Records) > 0 {
		f.put(p.Records, p.HighWatermark)
	}
	loss, isLoss := errors.AsType[*kgo.ErrDataLoss](p.Err)
	_, ofGroup := errors.AsType[*kgo.ErrGroupSession](p.Err)
	switch {
	case p.Err == nil:
	case isLoss && f != nil && s.AllowLoss:
		s.noteLoss(name, p.Err)
		f.putSeek(loss.ResetTo)
	case isLoss:
		s.fail(lossError(name, cutAt(loss.ConsumedTo, loss.ResetTo)))
	case errors.Is(p.Err, kerr.OffsetOutOfRange):
		s.fail(lossError(name, errOutOfRange))
	case ofGroup && !isLasting(p.Err):
		s.troubles.set(s.joining(), p.Err)
	case isPassing(p.Err):
		s.troubles.set(fetching, p.Err)
	case p.Topic == "":
		s.fail(p.Err)
	default:
		s.fail(fmt.Errorf("%s: %w", name, p.Err))
	}
}

// isPassing reports whether the client will get over the error of a fetch.
func isPassing(err error) bool {
	_, ofKafka := errors.AsType[*kerr.Error](err)
	_, ofNetwork := errors.AsType[net.Error](err)
	isRetriable := ofKafka && kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage)
	return !isLasting(err) && (ofNetwork || errors.Is(err, io.EOF) || isRetriable)
}

// eachFeed calls visit with the lock.
func (s *source) eachFeed(visit func(*feed)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.feeds {
		visit(f)
	}
}

func (s *source) Close() (err error) {
	defer s.troubles.clear()
	s.fail(errors.New("the source is closed"))
	if s.stop != nil {
		s.stop()
		s.background.Wait()
		s.client.AllowRebalance()
		err = s.commitLast()
	}
	if s.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
	defer cancel()
	_ = s.client.LeaveGroupContext(ctx) // or else the group finds out by itself
	s.client.Close()
	return err
}
