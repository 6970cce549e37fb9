package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/internal/wake"
)

// askEvery is how often a leader is asked where its partitions end, and so how stale a lag can be.
const askEvery = 200 * time.Millisecond

// watchEnds keeps the feeds' ends up to date, whether or not they are being fetched.
// Each leader has a goroutine of its own, so that one which is away leaves the others' partitions as they are.
func (s *source) watchEnds(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watched := map[int32]bool{}
	for wake.Sleep(ctx, askEvery) {
		var leaderless error
		s.eachFeed(func(f *feed) {
			switch broker := f.leader().broker; {
			case f.ended:
			case broker < 0:
				f.loseEnd()
				leaderless = fmt.Errorf("%s has none", nameOf(f.topic, f.partition))
			case !watched[broker]:
				watched[broker] = true
				watchers.Go(func() { s.watchLeader(ctx, broker) })
			}
		})
		s.troubles.set("waiting for a leader", leaderless)
		s.troubles.set("reading at full speed", s.troubles.throttled())
	}
}

func (f *feed) leader() leader { return f.source.layout(f.topic).leaderOf(f.partition) }

func (s *source) watchLeader(ctx context.Context, broker int32) {
	what := fmt.Sprintf("asking broker %d where its partitions end", broker)
	pauses := backoff.Backoff{First: askEvery, Limit: 2 * time.Second}
	for {
		var feeds []*feed
		s.eachFeed(func(f *feed) {
			if !f.ended && f.leader().broker == broker {
				feeds = append(feeds, f)
			}
		})
		slow := func() {
			s.troubles.showSlow(what, slowAfter)
			s.eachFeed(func(f *feed) {
				if f.leader().broker == broker {
					f.loseEnd()
				}
			})
		}
		err := ifSlow(slowAfter, slow, func() error { return s.askEnds(ctx, broker, feeds) })
		if ctx.Err() != nil {
			return
		}
		s.troubles.set(what, err)
		pause := askEvery
		if err == nil {
			pauses.Reset()
		} else {
			pause = pauses.Next()
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
	}
}

// askEnds tells each feed its end, or that it is not known.
func (s *source) askEnds(ctx context.Context, broker int32, feeds []*feed) error {
	if len(feeds) == 0 {
		return nil
	}
	const latest = -1
	partitions := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, f := range feeds {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.CurrentLeaderEpoch, partition.Timestamp = f.partition, f.leader().epoch, latest
		partitions[f.topic] = append(partitions[f.topic], partition)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	for topic, partitions := range partitions {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	asked := time.Now()
	response, err := request.RequestWith(ctx, s.client.Broker(int(broker)))
	if err != nil {
		for _, f := range feeds {
			f.loseEnd()
		}
		return err
	}

	type key struct {
		topic     string
		partition int32
	}
	answers := map[key]kmsg.ListOffsetsResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			answers[key{topic.Topic, answer.Partition}] = answer
		}
	}
	for _, f := range feeds {
		answer, ok := answers[key{f.topic, f.partition}]
		if ok && answer.ErrorCode == 0 && answer.Offset >= 0 {
			f.setEnd(answer.Offset, asked)
			continue
		}
		f.loseEnd()
		err = fmt.Errorf("%s: %w", nameOf(f.topic, f.partition), cmp.Or(kerr.ErrorForCode(answer.ErrorCode), error(kerr.OffsetNotAvailable)))
	}
	return err
}
